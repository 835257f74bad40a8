"""Looking up and renewing reservations over HTTP. `apps.adapter.api` makes and ends them."""

from datetime import UTC, timedelta
from typing import Annotated

from django.conf import settings
from django.urls import path
from msgspec import Meta

from apps.core.api.views import ApiView, endpoint
from apps.core.errors import Invalid
from apps.core.models import Right
from apps.ledger.queries import known_reservation
from apps.ledger.reservations import renew
from timetabler_bridge.claims import ClaimRequest, OwnerName, claim_request
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.parsers import check_year
from timetabler_bridge.references import TIMETABLER_RESOURCES, ActivityRef, OccurrenceRef, resource_kind
from timetabler_bridge.reservations import ReservationStatus
from timetabler_bridge.states import LONGEST_OCCURRENCE, MAX_OCCURRENCE_DAYS, Period, Strict
from timetabler_bridge.wire import Ordinal

LeaseSeconds = Annotated[int, Meta(ge=1, le=3600)]


class Wish(ClaimRequest):  # The name that API v1's schema gives it.
    __doc__ = ClaimRequest.__doc__


class ReserveBody(Strict):
    """The complete claims that each owner (`activity:ID` or `booking:ID/DATE`) wants."""

    wishes: Annotated[dict[OwnerName, Wish], Meta(min_length=1)]
    lease_seconds: LeaseSeconds | None = None


class TokenBody(Strict):
    fencing_token: Ordinal


class RenewBody(TokenBody):
    lease_seconds: LeaseSeconds | None = None


class ReservationLookupView(ApiView):
    @endpoint(Right.RESERVATIONS_READ, reply=ReservationStatus)
    def get(self, id: str) -> ReservationStatus:
        """Look up a reservation. This changes nothing, even if its lease has run out."""
        return known_reservation(self.scope, id)


class RenewView(ApiView):
    @endpoint(Right.RESERVATIONS_WRITE, body=RenewBody, reply=ReservationStatus)
    def post(self, id: str, body: RenewBody) -> ReservationStatus:
        """Extend a hold's lease, counting from now."""
        seconds = body.lease_seconds or settings.BRIDGE_LEASE_SECONDS
        renew(scope=self.scope, key=id, token=body.fencing_token, lease_seconds=seconds)
        return known_reservation(self.scope, id)


def checked_request(owner: str, request: ClaimRequest, plan: FloorPlan) -> ClaimRequest:
    """Normalise a request. Parts and non-exclusive places are the timetable's to say, not the caller's."""
    field = f"wishes[{owner}]"
    if not (ActivityRef.matches(owner) or OccurrenceRef.matches(owner)):
        raise Invalid(field, "An owner is activity:ID or booking:ID/DATE")
    if any(resource_kind(resource) not in TIMETABLER_RESOURCES for resource in request.resources):
        raise Invalid(f"{field}.resources", "Only location:ID and staff:ID can be reserved")
    if request.displaced:
        raise Invalid(f"{field}.displaced", "Only a change to the timetable displaces a booking")
    if exclusive := set(request.non_exclusive) - plan.non_exclusive:
        raise Invalid(f"{field}.non_exclusive", f"{min(exclusive)} is exclusive")
    if strangers := request.claimed - plan.footprint(*request.resources):
        raise Invalid(f"{field}.parts", f"{min(strangers)} is no part of these resources")
    for period in request.periods:
        check_year(period.start, f"{field}.periods")
        if not timedelta(0) < period.end - period.start <= LONGEST_OCCURRENCE:
            message = f"Must end after its start, and within {MAX_OCCURRENCE_DAYS} days"
            raise Invalid(f"{field}.periods", message)
    periods = [Period(period.start.astimezone(UTC), period.end.astimezone(UTC)) for period in request.periods]
    return claim_request(request.resources, sorted(periods), request.share_key, plan)


urlpatterns = [path("reservations/<str:id>/renew", RenewView.as_view())]
