"""A row's parts, the rooms that it is a part of, and the closures that bear on it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from django.db.models import Q

from apps.core.admin.catalogue.base import Catalogue
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.states import Closure


class Surroundings(NamedTuple):
    parts: list[Any]
    wholes: list[Any]
    closures: list[tuple[Closure, Any]]  # In order of start, each with the row that has it.


def add_surroundings(catalogue: Catalogue, rows: Sequence[Any]) -> None:
    """Give each of a page's rows its `surroundings`, in two queries whatever their scopes."""
    if not rows:
        return
    model, divided = type(rows[0]), defaultdict(list)
    if hasattr(model, "parts"):
        wholes = model.objects.filter(~Q(parts=[]), scope__in={row.scope_id for row in rows})
        for scope_id, key, parts in wholes.values_list("scope", "key", "parts"):
            divided[scope_id].append((catalogue.reference(key), parts, True))
    plans = {scope_id: FloorPlan.of(divided[scope_id]) for scope_id in {row.scope_id for row in rows}}
    nearby = Q()
    for scope_id, plan in plans.items():
        own = (catalogue.reference(row.key) for row in rows if row.scope_id == scope_id)
        nearby |= Q(scope=scope_id, key__in=list(map(catalogue.key_of, plan.overlapping(*own))))
    found: dict[int, dict[str, Any]] = defaultdict(dict)
    for other in model.objects.filter(nearby):
        found[other.scope_id][catalogue.reference(other.key)] = other
    for row in rows:
        row.surroundings = _around(catalogue.reference(row.key), plans[row.scope_id], found[row.scope_id])


def _around(reference: str, plan: FloorPlan, rows: dict[str, Any]) -> Surroundings:
    parts, wholes, overlapping = (
        [rows[each] for each in sorted(references) if each in rows]
        for references in (
            plan.parts.get(reference, ()),
            plan.wholes.get(reference, ()),
            plan.overlapping(reference),
        )
    )
    closures = [(each, row) for row in overlapping for each in msgspec.convert(row.closures, list[Closure])]
    return Surroundings(parts, wholes, sorted(closures, key=lambda pair: pair[0]))
