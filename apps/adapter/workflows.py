"""Following a booking request's trip to Timetabler, and closing it. `apps.booking.commands` opens it."""

import uuid
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime

from django.db import transaction
from django.db.models import QuerySet
from msgspec import Struct

from apps.adapter import queries
from apps.adapter.rejections import report_rejections, resolve_rejections
from apps.booking.aggregate import BookingAggregate, wanted_by
from apps.booking.models import BookingRequest, Workflow
from apps.booking.notices.handovers import record_returns
from apps.booking.notices.outcomes import record_rejections
from apps.booking.organisers import restore_organisers
from apps.booking.storage import lock_bookings
from apps.core.db.sql import run_prepared
from apps.core.models import Scope
from apps.ledger.models import Reservation
from apps.outbox.models import ChangeSet
from timetabler_bridge.references import occurrence_of

DUE = """
    SELECT workflow.id, (
        SELECT (SELECT key FROM booking_booking WHERE id = booking_id) FROM booking_bookingrequest
        WHERE id = request_id
    ) FROM adapter_workflow workflow JOIN ledger_reservation hold ON hold.id = reservation_id
    WHERE workflow.scope_id = %(scope)s AND workflow.closed_at IS NULL
      AND (hold.state = 'released' OR hold.source_sequence <= %(sequence)s)
"""
DUE_AMONG = f"{DUE} AND hold.key = ANY(%(ids)s::text[])"
CLOSE = """
    WITH closed AS (
        UPDATE adapter_workflow SET closed_at = statement_timestamp()
        WHERE id = ANY(%s::bigint[]) AND closed_at IS NULL RETURNING request_id, reservation_id
    )
    UPDATE booking_bookingrequest request
    SET (outcome, reason) = (SELECT outcome, reason FROM ledger_reservation WHERE id = reservation_id)
    FROM closed WHERE request.id = request_id RETURNING request.id, outcome
"""


def open_workflows(scope: Scope) -> QuerySet[Workflow]:
    return Workflow.objects.filter(scope=scope, closed_at=None)


def close_workflows(
    scope: Scope, applied_sequence: int, *, reservation_ids: Collection[str] | None = None
) -> None:
    """Close those that were turned down, and those applied at a sequence that the mirror has passed.

    Closing restores and deletes nothing. It only takes the request's pending state off its occurrences.
    One that was turned down opens an alert and gets a notice, in this same transaction.
    """
    limits = {"scope": scope.pk, "sequence": applied_sequence, "ids": list(reservation_ids or ())}
    due = run_prepared(DUE if reservation_ids is None else DUE_AMONG, limits)
    if not due:
        return
    bookings = lock_bookings(scope, {key for _, key in due})
    # Another process may have closed some while we waited for their bookings.
    closed = run_prepared(CLOSE, [[pk for pk, _ in due]])
    applied = [request for request, outcome in closed if outcome == BookingRequest.Outcome.APPLIED]
    if turned_down := {request for request, _ in closed}.difference(applied):
        report_rejections(scope, turned_down)
    aggregates = BookingAggregate.of_all(bookings.values())
    for aggregate in aggregates:
        aggregate.note_applied(applied)
    BookingAggregate.save_all(aggregates)
    if turned_down:
        earlier = restore_organisers(bookings.values(), turned_down)
        record_returns(scope, aggregates, earlier)
        record_rejections(scope, aggregates, turned_down)
    resolve_rejections(scope, bookings, applied)


def close_due_workflows(scope: Scope, *, reservation_ids: Collection[str] | None = None) -> None:
    """Close what is due as far as the mirror has come, in a transaction of its own."""
    with transaction.atomic(durable=True):
        close_workflows(scope, queries.applied_sequence(scope), reservation_ids=reservation_ids)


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
