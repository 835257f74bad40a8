"""Timetabler's catalogue as it is stored, or as it would be once some states were written."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

import msgspec

from apps.core.db.sql import run_prepared
from apps.core.models import Scope
from apps.timetable.storage import MODELS
from timetabler_bridge.closures import ClosedTime, Closures
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.references import LocationRef, StaffRef
from timetabler_bridge.resolver import Named, Resolver
from timetabler_bridge.states import RESOURCE_TYPES, Closure, Key, LocationState, ResourceState, State

UNCHANGED: Mapping[Key, State | None] = MappingProxyType({})
FLOOR_PLAN = f"""
    SELECT '{LocationRef.prefix}' || key, parts, exclusive FROM timetable_location
    WHERE scope_id = %s AND (parts <> '{{}}'::varchar(200)[] OR NOT exclusive)
"""
CLOSURES = " UNION ALL ".join(
    f"""
    SELECT '{kind}:' || key, name, closures::text FROM timetable_{kind}
    WHERE scope_id = %(scope)s AND key = ANY(%({kind})s::text[]) AND closures <> '[]'
    """
    for kind in RESOURCE_TYPES
)


def floor_plan(scope: Scope, changed: Mapping[Key, State | None] = UNCHANGED) -> FloorPlan:
    rooms = run_prepared(FLOOR_PLAN, [scope.pk])
    for key, state in changed.items():
        if isinstance(state, LocationState):
            rooms.append((str(key), state.parts or (), state.exclusive))
        elif key.type == "location":
            rooms.append((str(key), (), True))
    return FloorPlan.of(rooms)


def closures_of(
    scope: Scope, keys: Iterable[str], changed: Mapping[Key, State | None] = UNCHANGED
) -> Closures:
    """Load the closures that bear on some resources."""
    plan = floor_plan(scope, changed)
    nearby = plan.overlapping(*keys)
    staff = [person.id for person in map(StaffRef.parse, nearby) if person]
    rows = run_prepared(CLOSURES, {"scope": scope.pk, "location": location_ids(nearby), "staff": staff})
    found = {key: (name, msgspec.json.decode(text, type=list[Closure])) for key, name, text in rows}
    for key, state in changed.items():
        if isinstance(state, ResourceState):
            found[str(key)] = (state.name, state.closures or [])
    return Closures(
        plan, (ClosedTime.of(key, name, each) for key, (name, own) in found.items() for each in own)
    )


def resolver(scope: Scope, kind: str) -> Resolver:
    """Know a scope's `location`s or its `staff`, archived ones too."""
    columns = ("key", "name", "aliases", *(["building"] if kind == "location" else []))
    rows = MODELS[kind].objects.filter(scope=scope).order_by("key").values_list(*columns)
    return Resolver(Named.of(*row) for row in rows)


def location_ids(keys: Iterable[str]) -> list[str]:
    return sorted(room.id for room in map(LocationRef.parse, keys) if room)
