"""Read-only descriptions of a booking and its dates."""

from datetime import date, datetime
from typing import Any

import msgspec
from msgspec import Struct

from apps.booking.aggregate import BookingAggregate
from apps.booking.bodies import OrganiserBody
from apps.booking.models import Booking, Status
from apps.booking.storage import PARTS, Parts, StoredOccurrence
from apps.core.db.sql import run_prepared
from apps.core.errors import or_not_found
from apps.core.models import Scope
from timetabler_bridge.claims import OccupancyRow
from timetabler_bridge.references import occurrence_owner

# One statement has one snapshot, so it cannot mix two versions, and it waits for no writer.
STATUSES = f"""
    SELECT to_json(booking), {PARTS}::text, (
        SELECT json_build_object('name', name, 'email', email) FROM booking_organiser
        WHERE id = booking.organiser_id
    ), (
        SELECT to_json(latest) FROM (
            SELECT version, action, outcome, nullif(reason, '') AS reason, (
                SELECT (SELECT key FROM ledger_reservation WHERE id = reservation_id) FROM adapter_workflow
                WHERE request_id = request.id
            ) AS workflow_id
            FROM booking_bookingrequest request WHERE booking_id = booking.id ORDER BY version DESC LIMIT 1
        ) latest
    ) FROM booking_booking booking WHERE scope_id = %s
"""
STATUS = f"{STATUSES} AND key = %s"


class OccurrenceStatus(Struct, omit_defaults=True):
    """`start` and `end` are the event's own. With set-up or clear-down minutes, a longer time is claimed.

    `reason` is `displaced`, with the owner that it was `taken_by`, or `room_lost`.
    """

    id: date
    owner: str
    status: str
    title: str
    resources: list[str]
    start: datetime
    end: datetime
    claimed_start: datetime | None = None
    claimed_end: datetime | None = None
    setup_minutes: int = 0
    clear_minutes: int = 0
    reason: str | None = None
    taken_by: str | None = None


class ClosureRow(Struct):
    resource: str
    start: datetime
    end: datetime


class SkippedDate(Struct):
    """`reason` is `asked`, `resource_conflict` or `resource_closed`. If `kept`, it holds what it held."""

    date: date
    reason: str
    conflicts: list[OccupancyRow]
    closures: list[ClosureRow]
    kept: bool


class RequestStatus(Struct):
    """`workflow_id` is also the id of the reservation, and of Timetabler's receipt."""

    version: int
    action: str
    outcome: str
    reason: str | None
    workflow_id: str | None


class BookingStatus(Struct, omit_defaults=True):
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
    skipped: list[SkippedDate] = []
    organiser: OrganiserBody | None = None
    setup_minutes: int = 0
    clear_minutes: int = 0


def booking_status(scope: Scope, key: str) -> BookingStatus:
    [row] = or_not_found(run_prepared(STATUS, [scope.pk, key]) or None)
    return status_of(*row)


def status_of(stored: dict[str, Any], parts: str, organiser: object, last_request: object) -> BookingStatus:
    """Describe a row of `STATUSES`."""
    aggregate = BookingAggregate(Booking(key=stored["key"]), msgspec.json.decode(parts, type=Parts))
    described = {
        "id": stored["key"],
        "rrule": stored["rrule"] or None,
        "last_request": last_request,
        "occurrences": occurrence_statuses(aggregate),
        "skipped": skipped_dates(aggregate),
        "organiser": organiser,
        "setup_minutes": aggregate.series.setup_minutes,
        "clear_minutes": aggregate.series.clear_minutes,
    }
    return msgspec.convert(stored | described, BookingStatus)


def occurrence_statuses(aggregate: BookingAggregate) -> list[OccurrenceStatus]:
    """Describe the series' dates, and any other that holds something. One that was only skipped is none."""
    pending, series, statuses = aggregate.pending(), aggregate.series, []
    for day in sorted(series.periods.keys() | aggregate.expected().keys()):
        stored = aggregate.occurrences.get(day) or StoredOccurrence(day, Status.CANCELLED)
        has_held = day in aggregate.occurrences and stored.status != Status.REJECTED
        if day in series.skipped and not (has_held or pending.get(day)):
            continue
        slot = pending.get(day) or aggregate.acknowledged(day) or aggregate.unheld(day)
        margins = series.margins_on(day).within(slot.period)
        event = margins.inside(slot.period)
        owner = occurrence_owner(aggregate.booking.key, day)
        status = OccurrenceStatus(
            day, owner, str(stored.status), slot.title, slot.resources, event.start, event.end
        )
        if event != slot.period:
            status.claimed_start, status.claimed_end = slot.start, slot.end
            status.setup_minutes, status.clear_minutes = margins.setup_minutes, margins.clear_minutes
        if day in pending:
            status.status = Status.PENDING.value
        else:
            status.reason, status.taken_by = stored.reason or None, stored.taken_by or None
        statuses.append(status)
    return statuses


def skipped_dates(aggregate: BookingAggregate) -> list[SkippedDate]:
    """List the dates that were left out, but for those that have been booked or changed since."""
    held = aggregate.expected() if aggregate.series.skipped else {}
    return [
        SkippedDate(
            day,
            each.reason,
            each.conflicts,
            [ClosureRow(closure.resource, closure.start, closure.end) for closure in each.closures],
            kept=each.kept is not None,
        )
        for day, each in sorted(aggregate.series.skipped.items())
        if held.get(day) in (None, each.kept)
    ]
