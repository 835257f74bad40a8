"""The clash list: the owners whose mirrored allocations could not both be claimed."""

from collections.abc import Iterator

from django.db.models import CharField, Func

from apps.booking.occurrences import OCCURRENCE_AS_OWNER, unmirrored_occurrences
from apps.booking.queries import ALLOCATION_FIELDS, mirrored_allocations, non_exclusive_keys
from apps.core.models import Scope
from timetabler_bridge.claims import ClaimSpec, Clash, allocation_claims, clashes_in, clashing_owners


def mirrored_claims(scope: Scope) -> Iterator[ClaimSpec]:
    """Stream the claims that reserving the mirrored timetable would give, by resource and start.

    A confirmed booking that the mirror lacks is among them. Its user still counts on the room.
    """
    resources = Func("resources", function="unnest", output_field=CharField())
    unmirrored = unmirrored_occurrences(scope)
    forgotten = unmirrored.values_list(OCCURRENCE_AS_OWNER, resources, "start", "end", "share_key")
    rows = mirrored_allocations(scope).order_by().values_list(*ALLOCATION_FIELDS).union(forgotten, all=True)
    return allocation_claims(rows.order_by("resource", "start").iterator(), set(non_exclusive_keys(scope)))


def find_clashes(scope: Scope) -> list[Clash]:
    """List each pair of owners that clash once, in order of their first overlap. Any mode will do."""
    clashes = clashing_owners(clashes_in(mirrored_claims(scope)))
    return sorted(clashes, key=lambda clash: (clash.start, clash.resource, clash.owners))
