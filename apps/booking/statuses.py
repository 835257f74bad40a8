"""Read-only descriptions of a booking and its dates."""

from datetime import date, datetime

import msgspec
from msgspec import Struct

from apps.booking.aggregate import BookingAggregate
from apps.booking.models import Booking, Status
from apps.booking.storage import PARTS, Parts
from apps.core.db.sql import run_prepared
from apps.core.errors import or_not_found
from apps.core.models import Scope
from timetabler_bridge.references import occurrence_owner

# One statement has one snapshot, so it cannot mix two versions, and it waits for no writer.
STATUS = f"""
    SELECT to_json(booking), {PARTS}::text, (
        SELECT to_json(latest) FROM (
            SELECT version, action, outcome, nullif(reason, '') AS reason, (
                SELECT (SELECT key FROM ledger_reservation WHERE id = reservation_id) FROM adapter_workflow
                WHERE request_id = request.id
            ) AS workflow_id
            FROM booking_bookingrequest request WHERE booking_id = booking.id ORDER BY version DESC LIMIT 1
        ) latest
    ) FROM booking_booking booking WHERE scope_id = %s AND key = %s
"""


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


def booking_status(scope: Scope, key: str) -> BookingStatus:
    [(stored, parts, last_request)] = or_not_found(run_prepared(STATUS, [scope.pk, key]) or None)
    aggregate = BookingAggregate(Booking(key=key), msgspec.json.decode(parts, type=Parts))
    parts = {"last_request": last_request, "occurrences": occurrence_statuses(aggregate)}
    return msgspec.convert({**stored, "id": key, "rrule": stored["rrule"] or None, **parts}, BookingStatus)


def occurrence_statuses(aggregate: BookingAggregate) -> list[OccurrenceStatus]:
    """Describe the series' dates, and any other that still holds something."""
    pending, series, statuses = aggregate.pending(), aggregate.series, []
    for day in sorted(series.periods.keys() | aggregate.expected().keys()):
        slot = pending.get(day) or aggregate.acknowledged(day)
        occurrence = aggregate.occurrences.get(day)
        status = Status.PENDING if day in pending else occurrence.status if occurrence else Status.CANCELLED
        slot = slot or series.slot(day)
        owner = occurrence_owner(aggregate.booking.key, day)
        statuses.append(
            OccurrenceStatus(day, owner, str(status), slot.title, slot.resources, slot.start, slot.end)
        )
    return statuses
