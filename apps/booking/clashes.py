"""The clash list: the owners whose mirrored allocations could not both be claimed."""

from collections.abc import Iterator

from django.db.models import CharField, Func

from apps.booking.mirrors import ALLOCATION_FIELDS, mirrored_allocations
from apps.booking.occurrences import OCCURRENCE_AS_OWNER, unmirrored_occurrences
from apps.booking.queries import non_exclusive_keys
from apps.core.models import Scope
from timetabler_bridge.claims import Clash, Demand, clashes_in, clashing_owners, holder_of


def mirrored_demands(scope: Scope) -> Iterator[Demand]:
    """Stream the claims that reserving the mirrored timetable would give, by resource and start.

    A confirmed booking that the mirror lacks is among them. Its user still counts on the room.
    """
    shared = set(non_exclusive_keys(scope))
    resources = Func("resources", function="unnest", output_field=CharField())
    forgotten = unmirrored_occurrences(scope).values_list(
        OCCURRENCE_AS_OWNER, resources, "start", "end", "share_key"
    )
    rows = mirrored_allocations(scope).order_by().values_list(*ALLOCATION_FIELDS).union(forgotten, all=True)
    for owner, resource, start, end, share_key in rows.order_by("resource", "start").iterator():
        yield Demand(
            resource, start, end, owner, holder_of(owner, share_key, exclusive=resource not in shared)
        )


def find_clashes(scope: Scope) -> list[Clash]:
    """List each pair of owners that clash once, in order of their first overlap. Any mode will do."""
    clashes = clashing_owners(clashes_in(mirrored_demands(scope)))
    return sorted(clashes, key=lambda clash: (clash.start, clash.resource, clash.owners))
