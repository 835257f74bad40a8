from datetime import datetime, timedelta

from django.db.models import QuerySet

from apps.booking.models import Allocation
from apps.core.models import Scope
from timetabler_bridge.states import MAX_OCCURRENCE_DAYS


def allocations_between(scope: Scope, start: datetime, end: datetime) -> QuerySet[Allocation]:
    """Select what overlaps a half-open window, in order of start."""
    # No occurrence is longer than this, which lets the index skip all older history.
    earliest = start - timedelta(days=MAX_OCCURRENCE_DAYS)
    overlapping = Allocation.objects.filter(scope=scope, start__gte=earliest, start__lt=end, end__gt=start)
    return overlapping.order_by("start", "pk")
