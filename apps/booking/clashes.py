"""The clash list: the owners whose mirrored allocations could not both be claimed."""

from collections.abc import Iterator
from typing import Any

from django.db.models import CharField, Func, QuerySet

from apps.booking.occurrences import OCCURRENCE_AS_OWNER, unmirrored_occurrences
from apps.booking.queries import ALLOCATION_FIELDS, mirrored_allocations, non_exclusive_keys
from apps.core.db.sql import run_sql
from apps.core.models import Scope
from timetabler_bridge.claims import ClaimSpec, Clash, allocation_claims, clashes_in, clashing_owners

# One pass keeps the few rows that overlap another. Whether they may is for `clashes_in` to say.
OVERLAPPING = """
    SELECT owner, resource, start, finish, share_key FROM (
        SELECT *, max(finish) OVER earlier > start OR lead(start) OVER earlier < finish AS overlaps_another
        FROM ({rows}) allocation (owner, resource, start, finish, share_key)
        WHERE resource <> ALL(%s::text[])
        WINDOW earlier AS (
            PARTITION BY resource COLLATE "C" ORDER BY start ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        )
    ) judged
    WHERE overlaps_another ORDER BY resource COLLATE "C", start
"""


def mirrored_claims(scope: Scope) -> Iterator[ClaimSpec]:
    """Stream the claims that reserving the mirrored timetable would give, by resource and start."""
    rows = _rows(scope).order_by("resource", "start")
    return allocation_claims(rows.iterator(), set(non_exclusive_keys(scope)))


def find_clashes(scope: Scope) -> list[Clash]:
    """List each pair of owners that clash once, in order of their first overlap. Any mode will do."""
    rows, parameters = _rows(scope).query.sql_with_params()
    overlapping = run_sql(OVERLAPPING.format(rows=rows), [*parameters, list(non_exclusive_keys(scope))])
    clashes = clashing_owners(clashes_in(allocation_claims(overlapping, non_exclusive=())))
    return sorted(clashes, key=lambda clash: (clash.start, clash.resource, clash.owners))


def _rows(scope: Scope) -> QuerySet[Any, Any]:
    """A confirmed booking that the mirror lacks is among them. Its user still counts on the room."""
    resources = Func("resources", function="unnest", output_field=CharField())
    unmirrored = unmirrored_occurrences(scope)
    forgotten = unmirrored.values_list(OCCURRENCE_AS_OWNER, resources, "start", "end", "share_key")
    return mirrored_allocations(scope).order_by().values_list(*ALLOCATION_FIELDS).union(forgotten, all=True)
