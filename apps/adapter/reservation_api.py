"""The reservation authority over HTTP. No caller's word ends a hold: Timetabler is always asked."""

from datetime import UTC, timedelta
from typing import Annotated

from django.conf import settings
from django.urls import path
from msgspec import Meta

from apps.adapter.conflicts import counting_conflicts
from apps.adapter.settling import settle
from apps.booking.queries import non_exclusive_keys
from apps.core.api.views import ApiView, endpoint
from apps.core.errors import Invalid, NotAllowedNow
from apps.core.models import Right
from apps.core.parsing import check_year
from apps.ledger.models import Reservation
from apps.ledger.queries import known_reservation
from apps.ledger.reservations import get_reservation, renew, reserve
from apps.outbox.capture import check_member_count
from timetabler_bridge.claims import BOOKING_PREFIX, OwnerName, Wish
from timetabler_bridge.reservations import ReservationStatus
from timetabler_bridge.states import LONGEST_OCCURRENCE, MAX_OCCURRENCE_DAYS, RESOURCE_TYPES, Period, Strict
from timetabler_bridge.wire import Ordinal

LeaseSeconds = Annotated[int, Meta(ge=1, le=3600)]


class ReserveBody(Strict):
    """The complete claims that each owner (`activity:ID` or `booking:ID/DATE`) wants."""

    wishes: Annotated[dict[OwnerName, Wish], Meta(min_length=1)]
    lease_seconds: LeaseSeconds | None = None


class TokenBody(Strict):
    fencing_token: Ordinal


class RenewBody(TokenBody):
    lease_seconds: LeaseSeconds | None = None


class ReservationView(ApiView):
    @endpoint(Right.RESERVATIONS_READ, reply=ReservationStatus)
    def get(self, id: str) -> ReservationStatus:
        """Look up a reservation. This changes nothing, even if its lease has run out."""
        return known_reservation(self.scope, id)

    @endpoint(Right.RESERVATIONS_WRITE, body=ReserveBody, reply=ReservationStatus)
    def put(self, id: str, body: ReserveBody) -> ReservationStatus:
        """Hold all that the owners want, or nothing. A repeat gets the reservation that stands."""
        check_member_count(len(body.wishes))
        shared = set(non_exclusive_keys(self.scope))
        wishes = {owner: _checked(owner, wish, shared) for owner, wish in body.wishes.items()}
        seconds = body.lease_seconds or settings.BRIDGE_LEASE_SECONDS
        with counting_conflicts(self.scope, Reservation.Origin.API):
            reserve(
                scope=self.scope, key=id, wishes=wishes, origin=Reservation.Origin.API, lease_seconds=seconds
            )
        return known_reservation(self.scope, id)


class RenewView(ApiView):
    @endpoint(Right.RESERVATIONS_WRITE, body=RenewBody, reply=ReservationStatus)
    def post(self, id: str, body: RenewBody) -> ReservationStatus:
        """Extend a hold's lease, counting from now."""
        seconds = body.lease_seconds or settings.BRIDGE_LEASE_SECONDS
        renew(scope=self.scope, key=id, token=body.fencing_token, lease_seconds=seconds)
        return known_reservation(self.scope, id)


class ConfirmView(ApiView):
    @endpoint(Right.RESERVATIONS_WRITE, body=TokenBody, reply=ReservationStatus)
    def post(self, id: str, body: TokenBody) -> ReservationStatus:
        """Make a hold permanent, if Timetabler has committed it. However late, that succeeds."""
        get_reservation(self.scope, id, token=body.fencing_token)
        verdict = settle(self.scope, id)
        if verdict is None or verdict.outcome != "applied":
            raise NotAllowedNow("Timetabler has not committed this reservation.")
        return known_reservation(self.scope, id)


class ReleaseView(ApiView):
    @endpoint(Right.RESERVATIONS_WRITE, body=TokenBody, reply=ReservationStatus)
    def post(self, id: str, body: TokenBody) -> ReservationStatus:
        """Have Timetabler void a hold, and then free it. One that it has committed is confirmed instead."""
        get_reservation(self.scope, id, token=body.fencing_token)
        verdict = settle(self.scope, id, void_reason="released")
        if verdict and verdict.outcome == "applied":
            raise NotAllowedNow("Timetabler has committed this reservation, so it is confirmed.")
        return known_reservation(self.scope, id)


def _checked(owner: str, wish: Wish, shared: set[str]) -> Wish:
    """Normalise a wish. Which places are shared is the timetable's to say, and not the caller's."""
    field = f"wishes[{owner}]"
    if not owner.startswith(("activity:", BOOKING_PREFIX)):
        raise Invalid(field, "An owner is activity:ID or booking:ID/DATE")
    if any(resource.partition(":")[0] not in RESOURCE_TYPES for resource in wish.resources):
        raise Invalid(f"{field}.resources", "Only location:ID and staff:ID can be reserved")
    for resource in sorted(set(wish.non_exclusive) - shared):
        raise Invalid(f"{field}.non_exclusive", f"{resource} is exclusive")
    for period in wish.periods:
        check_year(period.start, f"{field}.periods")
        if not timedelta(0) < period.end - period.start <= LONGEST_OCCURRENCE:
            raise Invalid(
                f"{field}.periods", f"Must end after its start, and within {MAX_OCCURRENCE_DAYS} days"
            )
    periods = [Period(period.start.astimezone(UTC), period.end.astimezone(UTC)) for period in wish.periods]
    resources = set(wish.resources)
    return Wish(sorted(resources), sorted(periods), wish.share_key, sorted(resources & shared))


urlpatterns = [
    path("reservations/<str:id>", ReservationView.as_view()),
    path("reservations/<str:id>/renew", RenewView.as_view()),
    path("reservations/<str:id>/confirm", ConfirmView.as_view()),
    path("reservations/<str:id>/release", ReleaseView.as_view()),
]
