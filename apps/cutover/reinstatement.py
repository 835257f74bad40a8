"""Keeping the bookings that Resource Booking has accepted, when a restore has broken their round trip."""

from collections.abc import Iterator

import msgspec
from django.db import transaction
from django.db.models.functions import Now
from msgspec.structs import replace

from apps.adapter.hold_recovery import apply_outcome, holds, settle_hold
from apps.adapter.workflows import open_workflows
from apps.booking.aggregate import BookingAggregate, slot_held_by, wanted_by
from apps.booking.commands import activity_of
from apps.booking.models import BookingRequest, Workflow
from apps.booking.notices.outcomes import changes_to, note_applied
from apps.booking.notices.recording import NewNotices
from apps.booking.occurrences import timetabled_occurrences
from apps.booking.storage import lock_bookings
from apps.core.alerts import raise_alert
from apps.core.audit import Operator, audit
from apps.core.errors import Invalid, ResourceConflict
from apps.core.models import Scope, Side
from apps.core.ports import PortRefused, timetabler
from apps.cutover.models import Recovery
from apps.ledger.closure import close_reservations
from apps.ledger.models import Reservation
from apps.reconciliation.owners import slot_in
from timetabler_bridge.claims import OccupancyRow
from timetabler_bridge.inspection import MAX_INSPECTED
from timetabler_bridge.references import occurrence_owner
from timetabler_bridge.reservations import ReservationOutcome
from timetabler_bridge.restores import Reinstatement

RESTORED = "restored"
DISPLACED_ALERT = "booking_displaced"


def end_open_work(scope: Scope, by: Operator) -> None:
    """End every hold, as a seed needs. An accepted request that has no receipt is granted, not voided."""
    workflows = open_workflows(scope).exclude(reservation__state=Reservation.State.RELEASED)
    for workflow in workflows.select_related("reservation", "request__booking").order_by("pk"):
        key = workflow.reservation.key
        if receipt := timetabler().verdict(scope.key, reservation_id=key):
            apply_outcome(scope, receipt)
        else:
            _grant(scope, workflow, by)
            timetabler().void(scope.key, reservation_id=key, reason=RESTORED)  # Its command may yet arrive.
    for key in holds(scope).values_list("key", flat=True):
        settle_hold(scope, key, void_reason=RESTORED)


def reinstate_bookings(recovery: Recovery, by: Operator) -> None:
    """Give Timetabler each date of which this side has the later word. One that clashes loses its place."""
    scope = recovery.scope

    def write(occurrence: Reinstatement) -> None:
        timetabler().reinstate(scope.key, occurrence=occurrence, operator=by.name, reason=by.reason)

    owed = list(_owed(scope))
    recovery.note("reinstated", (each.id for each in owed))  # First, so that a crash cannot lose the list.
    # All leave their old places first, since one may have moved into another's. They stay owed meanwhile.
    for occurrence in owed:
        write(replace(occurrence, state=None, fencing_token=0))
    for occurrence in owed:
        try:
            write(occurrence)
        except PortRefused as refusal:
            if refusal.code not in (ResourceConflict.code, Invalid.code):
                raise
            rows = msgspec.convert(refusal.details.get("conflicts", []), list[OccupancyRow])
            in_the_way = sorted({row.owner for row in rows})
            why = f"It clashes with {', '.join(in_the_way)}" if in_the_way else "Its room or person is gone"
            raise_alert(scope, Side.BOOKING, DISPLACED_ALERT, occurrence.id, explanation=f"{why}.")
            recovery.report["reinstated"].remove(occurrence.id)
            recovery.note("displaced", [f"{occurrence.id}: {why}."])
            write(replace(occurrence, state=None, is_displaced=True))


def _grant(scope: Scope, workflow: Workflow, by: Operator) -> None:
    """Close a request as applied. Its dates now have a later token here, so they will be reinstated."""
    request, reservation = workflow.request, workflow.reservation
    with transaction.atomic(durable=True):
        if reservation.state == Reservation.State.HELD:
            close_reservations(scope, [ReservationOutcome(reservation.key, "voided", RESTORED, None)])
        [booking] = lock_bookings(scope, [request.booking.key]).values()
        if not open_workflows(scope).filter(pk=workflow.pk).update(closed_at=Now()):
            return
        BookingRequest.objects.filter(pk=request.pk).update(outcome=BookingRequest.Outcome.APPLIED)
        aggregate = BookingAggregate(booking)
        token, stored = reservation.fencing_token, aggregate.occurrences
        owed = {day: slot for day, slot in wanted_by(request).items() if stored[day].fencing_token < token}
        dates, notices = changes_to(aggregate, owed), NewNotices(scope)
        for day, slot in owed.items():
            aggregate.acknowledge(day, slot, token)
        aggregate.save()
        if owed:  # Otherwise its echo has come, and brought its notice.
            note_applied(notices, aggregate, request, dates)
            notices.save()
        audit(scope, Side.BOOKING, "booking.reinstate", booking.key, by=by, version=request.version)


def _owed(scope: Scope) -> Iterator[Reinstatement]:
    rows = timetabled_occurrences(scope).select_related("booking").order_by("pk")
    after = 0
    while page := list(rows.filter(pk__gt=after)[:MAX_INSPECTED]):
        named = {occurrence_owner(each.booking.key, each.day): each for each in page}
        records = timetabler().inspect(scope.key, ids=list(named)).activities
        for id, occurrence in named.items():
            slot, token = slot_held_by(occurrence), occurrence.fencing_token
            if token > records[id].fencing_token and slot != slot_in(records[id]):
                yield Reinstatement(id, activity_of(slot), occurrence.booking.version, token)
        after = page[-1].pk
