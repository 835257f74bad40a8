"""Buildings in the names of rooms: given in a column of their own, or perhaps before a comma."""

from collections import defaultdict
from collections.abc import Set
from itertools import cycle

from apps.core.imports.drafts import Draft
from timetabler_bridge.files.cells import LIST_SIGN, Unreadable, list_rooms
from timetabler_bridge.parsers import printable
from timetabler_bridge.resolver import in_building
from timetabler_bridge.words import first_few


def in_buildings(text: str, rooms: list[str], separator: str | None) -> list[str]:
    """Put before each room the building that is listed in its place, or else the only one."""
    if not (text and rooms):
        return rooms
    buildings = list_rooms(text, separator)
    if len(buildings) > 1 and len(buildings) != len(rooms):
        if separator or LIST_SIGN.search(text.strip()):
            raise Unreadable("Give one building, or one for each room")
        buildings = [text.strip()]  # The comma is part of its name.
    return list(map(in_building, cycle(buildings), rooms)) or rooms


def warn_of_buildings(draft: Draft, split_at_commas: Set[str]) -> None:
    """Warn of a piece that two of these rows or events share at one time, while their others differ."""
    uses: dict[str, list[tuple[str, str, str, list[str], str]]] = defaultdict(list)
    for place, _, state in draft.activities:
        if place in split_at_commas and len(rooms := state["locations"]) > 1:
            periods = list(draft.times_of(state))
            for room in rooms:
                uses[room] += [(*period, place, rooms, state.get("share_key") or place) for period in periods]
    shared: dict[str, None] = {}
    places: dict[str, None] = {}
    for room, its_uses in uses.items():
        busy_until, holder = "", ("", list[str](), "")
        for start, end, place, rooms, share_key in sorted(its_uses):
            if start < busy_until and rooms != holder[1] and share_key != holder[2]:
                shared[repr(printable(room[:60]))] = places[holder[0]] = places[place] = None
            if end > busy_until:
                busy_until, holder = end, (place, rooms, share_key)
    if shared:
        draft.separator_advice = (
            f"A name that was read as a room looks like a building: {first_few(list(shared))}. If commas are "
            "part of your rooms' names, give another sign as --separator."
        )
        draft.warn(places, f"{draft.separator_advice} Classes that share it at one time")
