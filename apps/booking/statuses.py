"""Read-only descriptions of a booking and its dates."""

from datetime import date, datetime

from django.db import transaction
from msgspec import Struct

from apps.booking.aggregate import BookingAggregate, lock_bookings
from apps.booking.models import Status
from apps.core.errors import or_not_found
from apps.core.models import Scope
from timetabler_bridge.references import occurrence_owner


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
    # The lock keeps a writer from committing between our reads, which would mix two versions.
    with transaction.atomic():
        booking = or_not_found(lock_bookings(scope, [key]).get(key))
        columns = ("version", "action", "outcome", "reason", "workflow__reservation__key")
        requests = booking.requests.values_list(*columns)
        version, action, outcome, reason, workflow_id = requests.latest("version")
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
            occurrences=occurrence_statuses(BookingAggregate(booking)),
        )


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
