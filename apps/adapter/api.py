"""Workflows, and the reservation routes that need bookings. A hold ends only on Timetabler's receipt."""

from functools import partial

from django.conf import settings
from django.urls import path

from apps.adapter.hold_recovery import settle_hold
from apps.adapter.workflows import WorkflowStatus, find_workflow, workflow_status
from apps.booking.catalogue.queries import floor_plan
from apps.booking.conflicts import counting_conflicts, periods_of
from apps.core.api.views import ApiView, endpoint
from apps.core.errors import NotAllowedNow, or_not_found
from apps.core.models import Right
from apps.core.restore_check import after_restore_check
from apps.core.stale_claims import past_stale_claims
from apps.ledger.api import ReservationLookupView, ReserveBody, TokenBody, checked_request
from apps.ledger.models import Reservation
from apps.ledger.queries import known_reservation
from apps.ledger.reservations import get_reservation, reserve
from apps.outbox.capture import check_member_count
from timetabler_bridge.reservations import ReservationStatus

NO_WRITE = "It never will. To keep the slot, write the hold's class or booking, and then release it."


class ReservationView(ReservationLookupView):
    @endpoint(Right.RESERVATIONS_WRITE, body=ReserveBody, reply=ReservationStatus)
    def put(self, id: str, body: ReserveBody) -> ReservationStatus:
        """Hold all that the owners want, or nothing. A repeat gets the same reservation.

        The hold can be renewed and released, and never confirmed. Its owners' own writes pass it.
        """
        check_member_count(len(body.wishes))
        plan = floor_plan(self.scope)
        wanted = {owner: checked_request(owner, each, plan) for owner, each in body.wishes.items()}
        origin, seconds = Reservation.Origin.API, body.lease_seconds or settings.BRIDGE_LEASE_SECONDS
        scope = self.scope
        hold = partial(reserve, scope=scope, key=id, wishes=wanted, origin=origin, lease_seconds=seconds)
        with counting_conflicts(scope, origin, periods_of(wanted)):
            after_restore_check(scope, lambda: past_stale_claims(scope, hold))
        return known_reservation(self.scope, id)


class ConfirmView(ApiView):
    @endpoint(Right.RESERVATIONS_WRITE, body=TokenBody, reply=ReservationStatus)
    def post(self, id: str, body: TokenBody) -> ReservationStatus:
        """Make the hold of a write permanent, if Timetabler has committed it. However late, that succeeds.

        A hold that `PUT reservations/ID` made belongs to no write, so it is never confirmed.
        """
        reservation = get_reservation(self.scope, id, token=body.fencing_token)
        receipt = settle_hold(self.scope, id)
        if receipt is None or receipt.outcome != "applied":
            advice = f" {NO_WRITE}" if reservation.origin == Reservation.Origin.API else ""
            raise NotAllowedNow(f"Timetabler has not committed this reservation.{advice}")
        return known_reservation(self.scope, id)


class ReleaseView(ApiView):
    @endpoint(Right.RESERVATIONS_WRITE, body=TokenBody, reply=ReservationStatus)
    def post(self, id: str, body: TokenBody) -> ReservationStatus:
        """Have Timetabler void a hold, and then free it. One that it has committed is confirmed instead."""
        get_reservation(self.scope, id, token=body.fencing_token)
        receipt = settle_hold(self.scope, id, void_reason="released")
        if receipt and receipt.outcome == "applied":
            raise NotAllowedNow("Timetabler has committed this reservation, so it is confirmed.")
        return known_reservation(self.scope, id)


class WorkflowView(ApiView):
    @endpoint(Right.BOOKINGS_READ, reply=WorkflowStatus)
    def get(self, id: str) -> WorkflowStatus:
        """Look up a workflow by its id, or by that of its command, booking, occurrence or correlation."""
        return workflow_status(or_not_found(find_workflow(self.scope, id)))


urlpatterns = [
    path("reservations/<str:id>", ReservationView.as_view()),
    path("reservations/<str:id>/confirm", ConfirmView.as_view()),
    path("reservations/<str:id>/release", ReleaseView.as_view()),
    path("workflows/<path:id>", WorkflowView.as_view()),
]
