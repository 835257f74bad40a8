"""Read-only descriptions of bookings and workflows."""

import uuid
from contextlib import suppress
from datetime import date, datetime

from django.db import transaction
from msgspec import Struct

from apps.adapter.models import Workflow
from apps.booking.models import Status
from apps.booking.standing import Standing, lock_bookings, wanted_by
from apps.core.errors import NotFound
from apps.core.models import Scope
from apps.ledger.models import Reservation
from apps.outbox.models import ChangeSet
from timetabler_bridge.claims import occurrence_of, occurrence_owner


class OccurrenceStatus(Struct):
    id: date
    owner: str
    status: str
    title: str
    resources: list[str]
    start: datetime
    end: datetime


class RequestStatus(Struct):
    """`workflow_id` is also the id of the reservation, and of Timetabler's receipt."""

    version: int
    action: str
    outcome: str
    reason: str | None
    workflow_id: str | None


class BookingStatus(Struct):
    id: str
    version: int
    status: str
    title: str
    resources: list[str]
    start: datetime | None
    end: datetime | None
    rrule: str | None
    last_request: RequestStatus
    occurrences: list[OccurrenceStatus]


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


def booking_status(scope: Scope, key: str) -> BookingStatus:
    # The lock keeps a writer from committing between our reads, which would mix two versions.
    with transaction.atomic():
        booking = lock_bookings(scope, [key]).get(key)
        if booking is None:
            raise NotFound()
        fields = ("version", "action", "outcome", "reason", "workflow__reservation__key")
        version, action, outcome, reason, workflow_id = booking.requests.values_list(*fields).latest(
            "version"
        )
        return BookingStatus(
            id=booking.key,
            version=booking.version,
            status=booking.status,
            title=booking.title,
            resources=booking.resources,
            start=booking.start,
            end=booking.end,
            rrule=booking.rrule or None,
            last_request=RequestStatus(version, action, outcome, reason or None, workflow_id),
            occurrences=occurrence_statuses(Standing(booking)),
        )


def occurrence_statuses(standing: Standing) -> list[OccurrenceStatus]:
    """Describe the series' dates, and any other that still holds something."""
    pending, series, statuses = standing.pending(), standing.series, []
    for day in sorted(series.periods.keys() | standing.expected().keys()):
        slot = pending.get(day) or standing.acknowledged(day)
        occurrence = standing.occurrences.get(day)
        status = Status.PENDING if day in pending else occurrence.status if occurrence else Status.CANCELLED
        slot = slot or series.slot(day)
        owner = occurrence_owner(standing.booking.key, day)
        statuses.append(
            OccurrenceStatus(day, owner, str(status), slot.title, slot.resources, slot.start, slot.end)
        )
    return statuses


def find_workflow(scope: Scope, id: str) -> Workflow | None:
    """Find a workflow by its or its command's id, or the newest of an occurrence, booking or correlation."""
    conditions: list[dict[str, object]] = [{"reservation__key": id}]
    with suppress(ValueError):
        conditions.append({"command__transaction_id": uuid.UUID(id)})
    if found := occurrence_of(id):
        conditions.append({"request__booking__key": found[0], "request__wanted__has_key": str(found[1])})
    conditions += [{"request__booking__key": id}, {"reservation__correlation_id": id}]
    workflows = Workflow.objects.select_related("request__booking", "reservation", "command").defer(
        "command__payload"
    )
    newest = workflows.filter(scope=scope, request__booking__scope=scope).order_by("-pk")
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
