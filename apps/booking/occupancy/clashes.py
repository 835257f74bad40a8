"""The clash list: the owners whose allocations, mirrored or waiting, could not both be claimed."""

from collections.abc import Iterator
from typing import Any

from django.db.models import CharField, Func, QuerySet

from apps.booking.catalogue.queries import floor_plan
from apps.booking.imports.waiting import WaitingAllocation, waiting_allocations
from apps.booking.occurrences import OCCURRENCE_AS_OWNER, unmirrored_occurrences
from apps.booking.queries import ALLOCATION_FIELDS, mirrored_allocations
from apps.core.db.sql import run_sql
from apps.core.models import Scope
from timetabler_bridge.claims import (
    ClaimSpec,
    Clash,
    allocation_claims,
    clashes_in,
    clashing_owners,
    outermost,
)
from timetabler_bridge.floor_plans import FloorPlan

# One pass keeps the few rows that overlap another. Whether they may is for `clashes_in` to say.
OVERLAPPING = """
    SELECT owner, resource, start, finish, share_key FROM (
        SELECT *, max(finish) OVER earlier > start OR lead(start) OVER earlier < finish AS overlaps_another
        FROM (
            SELECT owner, coalesce(part, named) AS resource, start, finish, share_key
            FROM (
                ({rows}) UNION ALL
                SELECT *, '' FROM unnest(%s::text[], %s::text[], %s::timestamptz[], %s::timestamptz[])
            ) allocation (owner, named, start, finish, share_key)
            LEFT JOIN unnest(%s::text[], %s::text[]) AS footprint (room, part) ON room = named
        ) claim
        WHERE resource <> ALL(%s::text[])
        WINDOW earlier AS (
            PARTITION BY resource COLLATE "C" ORDER BY start ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        )
    ) judged
    WHERE overlaps_another ORDER BY resource COLLATE "C", start
"""


def mirrored_claims(scope: Scope) -> Iterator[ClaimSpec]:
    """Stream the claims that reserving the mirrored timetable would give, each resource's by start."""
    plan, nested = floor_plan(scope), []
    for claim in allocation_claims(_rows(scope).order_by("resource", "start").iterator(), plan):
        if claim.resource in plan.nested:
            nested.append(claim)
        else:
            yield claim
    yield from sorted(nested)


def find_clashes(scope: Scope, *, with_waiting: bool = True) -> list[Clash]:
    """List each pair of owners that clash once, in order of their first overlap. Any mode will do.

    A date of an imported booking that waits is an owner too.
    """
    waiting = waiting_allocations(scope, shared_only=True) if with_waiting else []
    columns = [[row[index] for row in waiting] for index in range(len(WaitingAllocation._fields))]
    rows, parameters = _rows(scope).query.sql_with_params()
    plan = floor_plan(scope)
    footprints = [(room, part) for room in plan.parts for part in plan.footprint(room)]
    rooms, parts = [room for room, _ in footprints], [part for _, part in footprints]
    overlapping = run_sql(
        OVERLAPPING.format(rows=rows), [*parameters, *columns, rooms, parts, list(plan.non_exclusive)]
    )
    clashes = clashing_owners(outermost(clashes_in(allocation_claims(overlapping, FloorPlan())), plan))
    return sorted(clashes, key=lambda clash: (clash.start, clash.resource, clash.owners))


def _rows(scope: Scope) -> QuerySet[Any, Any]:
    """A confirmed booking that the mirror lacks is among them. Its user still counts on the room."""
    resources = Func("resources", function="unnest", output_field=CharField())
    unmirrored = unmirrored_occurrences(scope)
    forgotten = unmirrored.values_list(OCCURRENCE_AS_OWNER, resources, "start", "end", "share_key")
    return mirrored_allocations(scope).order_by().values_list(*ALLOCATION_FIELDS).union(forgotten, all=True)
