"""Following a booking request's trip to Timetabler, and closing it. `apps.booking.commands` opens it."""

import uuid
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime

from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from msgspec import Struct

from apps.adapter.rejections import report_rejections, resolve_rejections
from apps.booking.aggregate import BookingAggregate, lock_bookings, wanted_by
from apps.booking.models import BookingRequest, Workflow
from apps.core.models import Scope
from apps.ledger.models import Reservation
from apps.outbox.models import ChangeSet
from timetabler_bridge.references import occurrence_of


def open_workflows(scope: Scope) -> QuerySet[Workflow]:
    return Workflow.objects.filter(scope=scope, closed_at=None)


def close_workflows(
    scope: Scope, applied_sequence: int, *, reservation_ids: Collection[str] | None = None
) -> None:
    """Close those that were turned down, and those applied at a sequence that the mirror has passed.

    Closing restores and deletes nothing. It only takes the request's pending state off its occurrences.
    One that was turned down opens an alert, in this same transaction.
    """
    released = Q(reservation__state=Reservation.State.RELEASED)
    due = open_workflows(scope).filter(released | Q(reservation__source_sequence__lte=applied_sequence))
    if reservation_ids is not None:
        due = due.filter(reservation__key__in=reservation_ids)
    columns = ("pk", "request", "request__booking__key", "reservation__outcome", "reservation__reason")
    found = list(due.values_list(*columns))
    bookings = lock_bookings(scope, {key for _, _, key, _, _ in found})
    # Another process may have closed some while we waited for their bookings.
    still_open = set(
        open_workflows(scope).filter(pk__in=[pk for pk, *_ in found]).values_list("pk", flat=True)
    )
    found = [row for row in found if row[0] in still_open]
    for _, request, _, outcome, reason in found:
        BookingRequest.objects.filter(pk=request).update(outcome=outcome, reason=reason)
    open_workflows(scope).filter(pk__in=still_open).update(closed_at=Now())
    applied = [request for _, request, _, outcome, _ in found if outcome == BookingRequest.Outcome.APPLIED]
    report_rejections(scope, {request for _, request, *_ in found}.difference(applied))
    for booking in bookings.values():
        aggregate = BookingAggregate(booking)
        aggregate.note_applied(applied)
        aggregate.save()
        resolve_rejections(scope, booking.key, applied)


class WorkflowStatus(Struct):
    """`stage` is `awaiting_publication`, `awaiting_timetabler`, `awaiting_echo` or `closed`."""

    id: str
    booking_id: str
    version: int
    action: str
    stage: str
    outcome: str
    reason: str | None
    occurrences: list[date]
    reservation_id: str
    fencing_token: int
    command_id: str
    command_sequence: int
    source_sequence: int | None
    correlation_id: str
    created_at: datetime
    closed_at: datetime | None


def find_workflow(scope: Scope, id: str) -> Workflow | None:
    """Find a workflow by its or its command's id, or the newest of an occurrence, booking or correlation."""
    conditions: list[dict[str, object]] = [{"reservation__key": id}]
    with suppress(ValueError):
        conditions.append({"command__transaction_id": uuid.UUID(id)})
    if found := occurrence_of(id):
        conditions.append({"request__booking__key": found[0], "request__wanted__has_key": str(found[1])})
    conditions += [{"request__booking__key": id}, {"reservation__correlation_id": id}]
    workflows = Workflow.objects.select_related("request__booking", "reservation", "command")
    ours = workflows.filter(scope=scope, request__booking__scope=scope)
    newest = ours.defer("command__payload").order_by("-pk")
    return next(filter(None, (newest.filter(**condition).first() for condition in conditions)), None)


def workflow_status(workflow: Workflow) -> WorkflowStatus:
    request, reservation, command = workflow.request, workflow.reservation, workflow.command
    return WorkflowStatus(
        id=reservation.key,
        booking_id=request.booking.key,
        version=request.version,
        action=request.action,
        stage=stage_of(workflow),
        outcome=request.outcome,
        reason=request.reason or None,
        occurrences=sorted(wanted_by(request)),
        reservation_id=reservation.key,
        fencing_token=reservation.fencing_token,
        command_id=str(command.transaction_id),
        command_sequence=command.sequence,
        source_sequence=reservation.source_sequence,
        correlation_id=reservation.correlation_id,
        created_at=request.created_at,
        closed_at=workflow.closed_at,
    )


def stage_of(workflow: Workflow) -> str:
    if workflow.closed_at:
        return "closed"
    if workflow.reservation.state == Reservation.State.CONFIRMED:
        return "awaiting_echo"
    published = workflow.command.status == ChangeSet.Status.PUBLISHED
    return "awaiting_timetabler" if published else "awaiting_publication"
