from collections.abc import Iterable
from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.booking.models import Allocation, Status
from apps.core.db.sql import run_prepared
from apps.core.models import Scope
from timetabler_bridge.references import RESOURCES, LocalRef, OccurrenceRef
from timetabler_bridge.states import LONGEST_OCCURRENCE

ALLOCATION_FIELDS = ("owner", "resource", "start", "end", "share_key")
ALLOCATION_TYPES = ("text", "text", "timestamptz", "timestamptz", "text")
OPENINGS = "SELECT pattern FROM booking_opening WHERE scope_id = %s AND pattern = ANY(%s::text[])"
ARCHIVED = "SELECT key, archived FROM booking_resource WHERE scope_id = %s AND key = ANY(%s::text[])"


def allocations_between(scope: Scope, start: datetime, end: datetime) -> QuerySet[Allocation]:
    """Select what overlaps a half-open window, in order of start."""
    # No occurrence is longer than this, which lets the index skip all older history.
    earliest = start - LONGEST_OCCURRENCE
    overlapping = Allocation.objects.filter(scope=scope, start__gte=earliest, start__lt=end, end__gt=start)
    return overlapping.order_by("start", "pk")


def occupancy_between(scope: Scope, start: datetime, end: datetime) -> QuerySet[Allocation]:
    """The same, but an occurrence with a request open shows that request alone."""
    pending = Allocation.objects.filter(status=Status.PENDING)
    requested = pending.filter(scope=OuterRef("scope"), owner=OuterRef("owner"))
    return allocations_between(scope, start, end).filter(Q(status=Status.PENDING) | ~Exists(requested))


def archived_flags(scope: Scope, keys: Iterable[str]) -> dict[str, bool]:
    """Say of each of these resources that exists whether it is archived."""
    return dict(run_prepared(ARCHIVED, [scope.pk, list(keys)]))


def unopened_resources(scope: Scope, keys: Iterable[str]) -> list[str]:
    """List those of Timetabler's resources that have not been opened to bookings."""
    patterns = {key: {key, "*", *(str(kind("*")) for kind in RESOURCES if kind.matches(key))} for key in keys}
    opened = {each for (each,) in run_prepared(OPENINGS, [scope.pk, list(set().union(*patterns.values()))])}
    return sorted(key for key, matching in patterns.items() if not matching & opened)


def mirrored_allocations(scope: Scope) -> QuerySet[Allocation]:
    """Select the rows that stand for Timetabler's activities: not our own, nor those pending."""
    ours = Q(resource__startswith=LocalRef.prefix) | Q(status=Status.PENDING)
    return Allocation.objects.filter(scope=scope).exclude(ours, owner__startswith=OccurrenceRef.prefix)
