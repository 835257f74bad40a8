"""What a scope's rooms and staff are called, for a file to be read against."""

from collections.abc import Mapping

from django.db.models import Q

from apps.core.imports.drafts import Draft, Options
from apps.core.imports.formats import read_file
from apps.core.models import Scope
from apps.timetable.catalogue.queries import resolver
from apps.timetable.storage import states_where
from timetabler_bridge.files.cells import IsKnown
from timetabler_bridge.files.content import Progress, unheard
from timetabler_bridge.resolver import Named, Resolver
from timetabler_bridge.states import LocationState


def stored_rooms(scope: Scope) -> dict[str, LocationState]:
    return {key.id: state for key, state in sorted(states_where(scope, "location", Q()).items())}


def named_room(id: str, room: LocationState) -> Named:
    return Named.of(id, room.name, room.aliases or (), room.building or "")


def room_resolver(rooms: Mapping[str, LocationState]) -> Resolver:
    return Resolver(named_room(id, room) for id, room in rooms.items())


def read_in_scope(scope: Scope, content: bytes, options: Options, progress: Progress = unheard) -> Draft:
    rooms, people = _known_name_test(scope, "location"), _known_name_test(scope, "staff")
    return read_file(content, options, scope.zone, progress, rooms, people)


def _known_name_test(scope: Scope, kind: str) -> IsKnown:
    """A name that fits two of a kind counts as known, so that it is refused whole and not split."""
    names = resolver(scope, kind)
    return lambda text: bool(names.candidates(text))
