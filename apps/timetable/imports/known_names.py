"""What a scope's rooms and staff are called, for a file to be read against."""

from collections.abc import Mapping

from django.db.models import Q

from apps.core.models import Scope
from apps.timetable.catalogue.queries import resolver
from apps.timetable.storage import states_where
from timetabler_bridge.files.cells import IsKnown
from timetabler_bridge.resolver import Named, Resolver, in_building
from timetabler_bridge.states import LocationState


def stored_rooms(scope: Scope) -> dict[str, LocationState]:
    return {key.id: state for key, state in sorted(states_where(scope, "location", Q()).items())}


def named_room(id: str, room: LocationState) -> Named:
    """A timetable with a column of buildings puts the building first, so a room answers to that too."""
    own = (id, room.name, *(room.aliases or ()))
    in_full = [in_building(room.building, name) for name in own] if room.building else []
    return Named(id, room.name, [*own[2:], *in_full])


def room_resolver(rooms: Mapping[str, LocationState]) -> Resolver:
    return Resolver(named_room(id, room) for id, room in rooms.items())


def known_names(scope: Scope, kind: str) -> Resolver:
    return room_resolver(stored_rooms(scope)) if kind == "location" else resolver(scope, kind)


def known_room_test(scope: Scope) -> IsKnown:
    """A name that fits two rooms counts as known, so that it is refused whole and not split."""
    rooms = known_names(scope, "location")
    return lambda text: bool(rooms.candidates(text))
