"""What both sides do to the state of a room or a person: normalise it, close it, and join two into one."""

from collections.abc import Collection, Iterable
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from timetabler_bridge.closures import read_closure
from timetabler_bridge.errors import Invalid
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.resolver import in_building, normalised
from timetabler_bridge.states import MAX_CLOSURES, Closure, LocationState, ResourceState, as_json

R = TypeVar("R", bound=ResourceState)

LISTS = ("features", "aliases", "parts", "closures")


def read_resource(state: R, zone: ZoneInfo, prefix: str = "") -> R:
    """Give a state as it is stored: its closures in UTC, and its lists in order with nothing twice."""
    lists: dict[str, Any] = {name: getattr(state, name, None) or () for name in LISTS}
    lists["closures"] = [
        read_closure(each, zone, f"{prefix}closures[{index}].")
        for index, each in enumerate(lists["closures"])
    ]
    return replace(state, **{name: sorted(set(values)) for name, values in lists.items() if values})


def with_closure(state: R, closure: Closure, *, present: bool) -> R:
    closures = set(state.closures or ()) - {closure} | ({closure} if present else set())
    if len(closures) > MAX_CLOSURES:
        raise Invalid("start", f"{state.name} has {MAX_CLOSURES} closures already. Remove some that are over")
    return within_limits(replace(state, closures=sorted(closures)))


def swapped(ids: Iterable[str], old: str, new: str) -> list[str]:
    return sorted({new if id == old else id for id in ids})


def merged(kept: R, kept_id: str, dropped: R, dropped_id: str) -> R:
    """Give what is known of one resource that had two ids. Where the two differ, the kept one is right."""
    if kept.archived and not dropped.archived:
        raise Invalid("kept", f"{kept.name} is archived. Bring it back first")
    joined: dict[str, Any] = {
        name: {*(getattr(kept, name) or ()), *(getattr(dropped, name) or ())}
        for name in LISTS
        if hasattr(kept, name)
    }
    joined["aliases"] |= {dropped_id, dropped.name} - {kept_id}
    if isinstance(kept, LocationState) and isinstance(dropped, LocationState):
        if dropped.exclusive and not kept.exclusive:
            raise Invalid(
                "kept", f"{kept.name} is not exclusive, so {dropped.name} could be booked twice in it"
            )
        if kept.building and dropped.building and normalised(kept.building) != normalised(dropped.building):
            # Files name it after its own building, which the kept one does not answer to.
            names = (dropped_id, dropped.name, *(dropped.aliases or ()))
            joined["aliases"] |= {in_building(dropped.building, name) for name in names}
        joined["parts"] -= {kept_id, dropped_id}
        capacity = dropped.capacity if kept.capacity is None else kept.capacity
        kept = replace(kept, capacity=capacity, building=kept.building or dropped.building)
    return within_limits(replace(kept, **{name: sorted(values) for name, values in joined.items()}))


def within_limits(state: R) -> R:
    """Check a state that was worked out here, as one that came from outside has been checked."""
    checked: R = parse_value(as_json(state), type(state))
    return checked


def parts_without(plan: FloorPlan, room: str, lost: Collection[str]) -> set[str]:
    """Give a room's parts once some rooms are deleted. Their own parts remain, and take their place."""
    only_lost = FloorPlan({key: parts for key, parts in plan.parts.items() if key == room or key in lost})
    return only_lost.footprint(room) - {room, *lost}
