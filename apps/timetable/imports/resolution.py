"""From the names of rooms and staff in a draft to their ids."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from apps.core.imports.drafts import Draft, DraftActivity
from apps.core.imports.virtual_places import is_virtual
from apps.core.models import Scope
from apps.timetable.catalogue.queries import resolver
from apps.timetable.imports.known_names import stored_rooms
from apps.timetable.imports.newcomers import Newcomer, introduce, quoted, warn_of_namesakes
from timetabler_bridge.resolver import AmbiguousName, Named, Resolver
from timetabler_bridge.states import ActivityState

FIELDS = {"location": "locations", "staff": "staff"}
MAX_BUILDING = 200


class Resolution(NamedTuple):
    """The draft has ids for names. `readings` has each name that is no id, with what it was taken for."""

    draft: Draft
    newcomers: list[Newcomer]
    readings: list[tuple[str, str]]


def resolve_names(scope: Scope, draft: Draft, before: Mapping[str, ActivityState]) -> Resolution:
    """A name that fits nothing is new, and its first spelling in the file becomes its id.

    `before` has the stored activities of the file's source.
    """
    ids: dict[str, dict[str, str]] = {}
    newcomers, readings = [], []
    for kind, field in FIELDS.items():
        names = resolver(scope, kind)
        kept = _stored_without_buildings(scope, draft, before, names) if kind == "location" else {}
        ids[field], new = _resolve(draft, field, names, kept)
        virtual = filter(is_virtual, new) if kind == "location" else ()
        newcomers += introduce(draft, kind, new, names, virtual)
        warn_of_namesakes(draft, kind, ids[field], names)
        readings += [(text, str(names.known[id])) for text, id in ids[field].items() if text != id]
    if not readings:
        return Resolution(draft, newcomers, readings)
    locations: dict[str, int | None] = {}
    for text, capacity in draft.locations.items():
        if locations.get(id := ids["locations"][text]) is None:
            locations[id] = capacity
    staff, activities = set(ids["staff"].values()), list(_with_ids(draft, ids))
    return Resolution(
        replace(draft, locations=locations, staff=staff, activities=activities), newcomers, readings
    )


def _stored_without_buildings(
    scope: Scope, draft: Draft, before: Mapping[str, ActivityState], names: Resolver
) -> dict[str, str]:
    """Keep a class in the room that it was given when its column of buildings went unread.

    Under its full name that room would be new, and the bookings of the old one would no longer guard it.
    """
    if not (before and "building" in draft.headings):
        return {}
    bare = {id for id, room in stored_rooms(scope).items() if not room.building}
    held = {(state.name, id) for state in before.values() for id in state.locations if id in bare}
    kept: dict[str, str] = {}
    for _, _, state in draft.activities:
        for text in state["locations"]:
            endings = (text[index + 1 :] for index, letter in enumerate(text[:MAX_BUILDING]) if letter == " ")
            id = next((ending for ending in endings if (state["name"], ending) in held), None)
            if id and not names.candidates(text):
                kept.setdefault(text, id)
    draft.warn(
        (f"{quoted(text)} as {quoted(id)}" for text, id in kept.items()),
        "Rooms that keep the name which this source gave them before. Give each its building to settle it",
    )
    return kept


def _resolve(
    draft: Draft, field: str, names: Resolver, kept: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Give each name's id, and the place of each that is new. `names` learns those."""
    places: dict[str, str] = {}
    for place, _, state in draft.activities:
        for text in state.get(field, ()):
            places.setdefault(text, place)
    for text in draft.locations if field == "locations" else sorted(draft.staff):
        places.setdefault(text, f"the list of {'rooms' if field == 'locations' else 'staff'}")
    ids, new = {}, {}
    for text, place in places.items():
        found = names.candidates(kept.get(text, text))
        ids[text] = found[0].id if found else text
        if not found:
            names.add(Named(text, text))
            new[text] = place
        elif len(found) > 1:
            with draft.checking(place):  # The comparison refuses it, with the file's other errors.
                raise AmbiguousName(field, text, found)
    return ids, new


def _with_ids(draft: Draft, ids: dict[str, dict[str, str]]) -> Iterator[DraftActivity]:
    """A reader leaves out a row that repeats another. One that does so in other spellings shows only now."""
    spelt: dict[str, list[list[str]]] = {}
    repeats = []
    for place, id, state in draft.activities:
        written = [state.get(field, []) for field in ids]
        resolved = state | {
            field: sorted({ids[field][text] for text in state.get(field, ())}) for field in ids
        }
        if spelt.setdefault(repr((id, resolved)), written) == written:
            yield DraftActivity(place, id, resolved)
        else:
            repeats.append(place)
    draft.warn(repeats, "Rows left out, as they repeat another but for the spelling of a name")
