"""A room list against what is stored: every check, and what would change."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import filterfalse

from django.db.models import Q
from msgspec.structs import replace

from apps.core.errors import BridgeError, Invalid, ResourceConflict
from apps.core.flags import read_flags
from apps.core.imports.drafts import Draft, Options
from apps.core.imports.virtual_places import is_virtual
from apps.core.models import Mode, Scope, Side
from apps.timetable.catalogue.queries import floor_plan, location_ids
from apps.timetable.imports.clashes import Clashes, find_clashes
from apps.timetable.imports.comparison import Summary
from apps.timetable.imports.known_names import named_room, room_resolver, stored_rooms
from apps.timetable.imports.newcomers import Newcomer, ids_of, introduce, quoted, warn_of_namesakes
from apps.timetable.imports.rooms.matches import Directory, match_rows
from apps.timetable.imports.rooms.rows import RoomRow, read_room_rows
from apps.timetable.storage import states_where
from timetabler_bridge.files.cells import Unreadable, list_rooms
from timetabler_bridge.files.content import Progress, unheard
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.references import LocationRef
from timetabler_bridge.resolver import AmbiguousName, Named, in_building, normalised
from timetabler_bridge.resource_states import read_resource, within_limits
from timetabler_bridge.states import Id, Key, LocationState
from timetabler_bridge.wire import digest
from timetabler_bridge.words import first_few

Rooms = Mapping[str, LocationState]


@dataclass(frozen=True)
class RoomsPlan:
    """`changed` has the rooms that would differ, and `before` all that are stored, by id."""

    scope: Scope
    summary: Summary
    headings: dict[str, str]
    before: Rooms
    changed: Rooms
    newcomers: list[Newcomer]
    clashes: Clashes  # Those that new parts would expose.
    enforcing: bool

    def fingerprint(self) -> str:
        writes = [(id, self.before.get(id), room) for id, room in sorted(self.changed.items())]
        return digest([writes, self.clashes.pairs, self.enforcing])

    def refusals(self) -> Iterator[BridgeError]:
        if self.enforcing and self.clashes.pairs:
            pairs = first_few(list(map(self.clashes.described, self.clashes.pairs)))
            yield ResourceConflict(
                "The scope enforces, and with these parts a room is booked twice, so nothing is stored. "
                f"Move one of each pair first: {pairs}."
            )


def plan_rooms(scope: Scope, content: bytes, options: Options, progress: Progress = unheard) -> RoomsPlan:
    """Check the whole list, and store nothing."""
    draft, before = Draft(progress=progress), stored_rooms(scope)
    rows = match_rows(draft, read_room_rows(content, options, draft), before)
    after = dict(before)
    for id, row in rows.items():
        with draft.checking(row.place):
            after[parse_value(id, Id, "name")] = _described(id, row, before.get(id))
    draft.refuse_faults()
    after |= _with_old_names(before, after)
    directory = Directory(after)
    for id, row in rows.items():
        with draft.checking(row.place):
            parts = _parts(row, directory, options.separator) or after[id].parts
            after[id] = within_limits(read_resource(replace(after[id], parts=parts), scope.zone))
    draft.refuse_faults()
    _check_floor_plan(draft, rows, after)
    changed = {id: after[id] for id in rows if after[id] != before.get(id)}
    new = {id: row.place for id, row in rows.items() if id not in before}
    virtual = (id for id in new if not after[id].exclusive)
    newcomers = introduce(draft, "location", new, directory.names, virtual, directory.are_apart)
    _warn(draft, rows, before, after, directory)
    clashes = _exposed_clashes(scope, changed)
    if clashes.pairs:
        pairs = first_few(list(map(clashes.described, clashes.pairs)))
        draft.warnings.append(f"Pairs of activities that clash with these parts: {clashes.amount} ({pairs})")
    summary = Summary(
        0, 0, len(new), len(changed) - len(new), 0, draft.warnings, ids_of(newcomers, "location")
    )
    enforcing = read_flags(scope, Side.TIMETABLER).mode == Mode.ENFORCING
    return RoomsPlan(scope, summary, draft.headings, before, changed, newcomers, clashes, enforcing)


def _described(id: str, row: RoomRow, stored: LocationState | None) -> LocationState:
    """Aliases are only added to, since a name that a room loses would come back as a second room."""
    name = row.name or row.id
    is_real = bool(row.parts) or not is_virtual(in_building(row.building, name))
    room = stored or LocationState(name, exclusive=is_real)
    room = replace(
        room,
        name=row.name if row.id and row.name else room.name,  # With no id, the name only finds the room.
        capacity=room.capacity if row.capacity is None else row.capacity,
        building=row.building or room.building,
        features=row.features or room.features,
    )
    aliases = {normalised(text): text for text in row.aliases}
    if normalised(in_building(row.building, row.key)) not in named_room(id, room).spellings:
        aliases.setdefault(normalised(row.key), row.key)
    known = set(map(normalised, room.aliases or ()))
    return replace(
        room, aliases=[*(room.aliases or ()), *(aliases[each] for each in sorted(aliases.keys() - known))]
    )


def _with_old_names(before: Rooms, after: Rooms) -> dict[str, LocationState]:
    """A renamed room keeps its old name as an alias, unless a room still answers to that."""
    if not (renamed := [id for id, room in before.items() if room.name != after[id].name]):
        return {}
    names = room_resolver(after)
    return {
        id: replace(after[id], aliases=[*(after[id].aliases or ()), before[id].name])
        for id in renamed
        if not names.namesakes(before[id].name)
    }


def _parts(row: RoomRow, directory: Directory, separator: str | None) -> list[str]:
    def find(text: str) -> list[Named]:
        return directory.find(text, row.building) or directory.names.candidates(text)

    try:
        texts = list_rooms(row.parts, separator, lambda text: bool(find(text)))
    except Unreadable as error:
        raise Invalid("parts", f"{quoted(row.parts)}: {error}") from None
    ids = []
    for text in texts:
        if len(found := find(text)) > 1:
            raise AmbiguousName("parts", text, found)
        if not found:
            near = " or ".join(map(quoted, directory.names.near(text)))
            advice = f"Is it {near}?" if near else "Give it a row of its own"
            raise Invalid("parts", f"{quoted(text)} is no room in the list or in the scope. {advice}")
        ids.append(found[0].id)
    return ids


def _check_floor_plan(draft: Draft, rows: Mapping[str, RoomRow], after: Rooms) -> None:
    plan = FloorPlan.of((str(LocationRef(id)), room.parts or (), True) for id, room in after.items())
    try:
        plan.check({str(LocationRef(id)): row.place for id, row in rows.items() if row.parts})
    except Invalid as error:
        with draft.checking(error.field):
            raise Invalid("parts", error.message.removeprefix(LocationRef.prefix)) from None
    draft.refuse_faults()


def _warn(
    draft: Draft, rows: Mapping[str, RoomRow], before: Rooms, after: Rooms, directory: Directory
) -> None:
    if not rows:
        draft.warnings.append("The file has no rooms")
    texts = {text for id, row in rows.items() for text in (id, row.key, after[id].name, *row.aliases)}
    warn_of_namesakes(draft, "location", filterfalse(directory.is_told_by_building, texts), directory.names)
    known = [(f"{quoted(before[id].name)} in {row.place}", id) for id, row in rows.items() if id in before]
    draft.warn((place for place, id in known if before[id].archived), "Rooms that are archived, and stay so")
    draft.warn(
        (
            place
            for place, id in known
            if normalised(before[id].name) not in directory.names.known[id].spellings
        ),
        "Rooms that no longer answer to their old name, which now means another room",
    )
    if any(row.building for row in rows.values()):
        unplaced = (row.place for id, row in rows.items() if after[id].exclusive and not after[id].building)
        draft.warn(unplaced, "Rows with no building. An empty cell does not take the one above it")
    draft.warn(
        (place for place, id in known if before[id].building and before[id].building != after[id].building),
        "Rooms that move to another building. If one is another room with the same id, give it its own",
    )


def _exposed_clashes(scope: Scope, changed: Rooms) -> Clashes:
    states = {Key("location", id): room for id, room in changed.items()}
    if not (ids := location_ids(floor_plan(scope, states).redivided(floor_plan(scope)))):
        return Clashes([], complete=True)
    inside = {
        key.id: each for key, each in states_where(scope, "activity", Q(locations__overlap=ids)).items()
    }
    already = {clash.owners for clash in find_clashes(scope, None, inside, {}).pairs}
    found = find_clashes(scope, None, inside, states)
    return found._replace(pairs=[clash for clash in found.pairs if clash.owners not in already])
