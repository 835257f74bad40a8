"""Notices for the dates that a change to the catalogue leaves in a closure."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

from msgspec.structs import replace

from apps.booking.aggregate import BookingAggregate
from apps.booking.catalogue.queries import closures_of, floor_plan
from apps.booking.models import Allocation, Booking, Status
from apps.booking.notices.models import Asker, Notice
from apps.booking.notices.outcomes import change_to
from apps.booking.notices.recording import NewNotices
from apps.booking.occupancy.affected import affected_among
from apps.core.models import Scope
from timetabler_bridge.closures import Closures
from timetabler_bridge.references import OccurrenceRef, occurrence_of


@contextmanager
def noticing_closures(scope: Scope, asker: Asker) -> Iterator[None]:
    """Compare before and after, since new parts or a merge can catch a date just as a new closure does."""
    earlier = _caught(scope, closures_of(scope, floor_plan(scope)))
    yield
    closures = closures_of(scope, floor_plan(scope))
    days: dict[str, list[date]] = defaultdict(list)
    for key, day in filter(None, map(occurrence_of, _caught(scope, closures) - earlier)):
        days[key].append(day)
    if not days:
        return
    notices = NewNotices(scope)
    bookings = Booking.objects.filter(scope=scope, key__in=days).order_by("pk")
    for aggregate in BookingAggregate.of_all(filter(notices.is_followed, bookings)):
        booking = aggregate.booking
        dates = [
            replace(change_to(aggregate, day, slot), closures=sorted(closures.entered(slot.use)))
            for day in days[booking.key]
            if (slot := aggregate.acknowledged(day))
        ]
        if dates := [each for each in dates if each.closures]:
            notices.add(aggregate, booking.version, Notice.Kind.CLOSED, asker, dates)
    notices.save()


def _caught(scope: Scope, closures: Closures) -> set[str]:
    coming = Allocation.objects.filter(
        scope=scope, owner__startswith=OccurrenceRef.prefix, status=Status.CONFIRMED, end__gt=scope.now()
    )
    return set(affected_among(scope, coming, closures).values_list("owner", flat=True))
