"""Which room each row of a list is about. A stored room is never given a second id."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from apps.core.errors import Invalid
from apps.core.imports.drafts import Draft
from apps.timetable.imports.known_names import named_room
from apps.timetable.imports.newcomers import quoted
from apps.timetable.imports.rooms.rows import RoomRow
from timetabler_bridge.resolver import AmbiguousName, Named, Resolver, in_building, normalised
from timetabler_bridge.states import LocationState
from timetabler_bridge.words import first_few


class Directory:
    """Rooms by name, where one name in two buildings is two rooms."""

    def __init__(self, rooms: Mapping[str, LocationState]) -> None:
        self.names = Resolver()
        self.buildings: dict[str, str] = {}
        self._by_building: dict[str, Resolver] = defaultdict(Resolver)  # Hundreds may each have a 101.
        for id, room in rooms.items():
            self._learn(named_room(id, room))

    def add(self, id: str, row: RoomRow) -> None:
        self._learn(Named(id, row.name or id, [row.key, *row.aliases], row.building))

    def _learn(self, room: Named) -> None:
        self.buildings[room.id] = normalised(room.building)
        self.names.add(room)
        self._by_building[self.buildings[room.id]].add(room)

    def namesakes_in(self, text: str, building: str) -> list[Named]:
        return self._by_building[normalised(building)].namesakes(text)

    def are_apart(self, one: str, other: str) -> bool:
        return len({self.buildings[one], self.buildings[other]} - {""}) > 1

    def is_told_by_building(self, text: str) -> bool:
        """Say whether all the rooms with a name are in buildings of their own, and none has it as its id."""
        buildings = [self.buildings[each.id] for each in self.names.namesakes(text)]
        return text not in self.buildings and len(set(buildings) - {""}) == len(buildings)

    def find(self, text: str, building: str) -> list[Named]:
        """Look in the building, then for the name in full, and last among the rooms that have no building."""
        if not building:
            return self.names.candidates(text)
        found = (
            self.namesakes_in(text, building)
            or self.names.candidates(in_building(building, text))
            or self.namesakes_in(text, "")
        )
        return [each for each in found if each.id == text] or found


def match_rows(
    draft: Draft, rows: Sequence[RoomRow], stored: Mapping[str, LocationState]
) -> dict[str, RoomRow]:
    """Give each row by the id of its room, stored or new."""
    matcher = Matcher(rows, stored)
    # Rows with an id go first, so that a row with only a name can be seen to repeat one of them.
    ordered = sorted(rows, key=lambda row: not row.id)
    by_key = [matcher.by_key(row) for row in ordered]
    claimed = {found[0].id for found in by_key if len(found) == 1}
    matched: dict[str, RoomRow] = {}
    repeats, renumbered = [], []
    for row, found in zip(ordered, by_key, strict=True):
        with draft.checking(row.place):
            id = _only(row, found)
            if not id and (id := matcher.by_other_names(row, claimed)):
                renumbered.append(
                    f"{quoted(row.key)} in {row.place} as {quoted(matcher.stored.names.known[id])}"
                )
            id = id or matcher.by_earlier_rows(row) or matcher.new_id(row)
            if (first := matched.setdefault(id, row)) is row:
                matcher.listed.add(id, row)
            elif _content(first) == _content(row):
                repeats.append(row.place)
            else:
                keeper = f", and {quoted(id)} to the one that is known" if id in stored else ""
                advice = f"Keep one row or, if they are two rooms, give each its own id{keeper}"
                raise Invalid(_field(row), f"{first.place} is about {quoted(id)} too. {advice}")
    draft.warn(repeats, "Rows left out, as they repeat another")
    draft.warn(renumbered, "New ids or names that become aliases, as their rows name a room that is known")
    return matched


class Matcher:
    def __init__(self, rows: Iterable[RoomRow], stored: Mapping[str, LocationState]) -> None:
        self.stored, self.listed = Directory(stored), Directory({})
        self.buildings: dict[tuple[bool, str], set[str]] = defaultdict(set)
        for row in rows:
            # An id need differ only from the other ids, and a name from the ids and the names.
            for is_id, text in [(True, row.id), (False, row.id), (False, row.name)] if row.building else ():
                self.buildings[is_id, normalised(text)].add(normalised(row.building))

    def is_in_several_buildings(self, row: RoomRow) -> bool:
        return len(self.buildings[bool(row.id), normalised(row.key)]) > 1

    def by_key(self, row: RoomRow) -> list[Named]:
        """An id that is a room's own finds it in any building, so that a list can correct the building."""
        found = self.stored.find(row.key, row.building)
        if row.id and not self.is_in_several_buildings(row):
            same = [
                each
                for each in self.stored.names.candidates(row.id)
                if normalised(each.id) == normalised(row.id)
            ]
            return found or same
        return found

    def by_other_names(self, row: RoomRow, claimed: set[str]) -> str | None:
        """A room that another row has by its id is not this row's, though the two share a name."""
        texts = [text for text in (row.name, *row.aliases) if text]
        found = {each.id: each for text in texts for each in self.stored.find(text, row.building)}
        free = [each for id, each in found.items() if id not in claimed]
        if row.id and len(free) > 1:
            advice = "Write the id of one or, if it is another room, give those rooms rows of their own too"
            rooms = first_few(list(map(quoted, free))).replace("', '", "' or '")
            raise Invalid("id", f"{quoted(row.id)} is new, and could be {rooms}. {advice}")
        return _only(row, free)

    def by_earlier_rows(self, row: RoomRow) -> str | None:
        if row.building and (not row.id or self.is_in_several_buildings(row)):
            found = self.listed.namesakes_in(row.key, row.building) + self.listed.namesakes_in(row.key, "")
        else:
            found = self.listed.names.namesakes(row.key)
        if row.id:
            ids = {normalised(row.id), normalised(in_building(row.building, row.id))}
            found = [each for each in found if normalised(each.id) in ids]
        return _only(row, found)

    def new_id(self, row: RoomRow) -> str:
        """The row's id or name serves, unless a room of another building has it too."""
        is_shared = self.is_in_several_buildings(row) or self.stored.names.candidates(row.key)
        return in_building(row.building, row.key) if is_shared else row.key


def _only(row: RoomRow, found: Sequence[Named]) -> str | None:
    if len(found) > 1:
        raise AmbiguousName(_field(row), row.key, found)
    return found[0].id if found else None


def _field(row: RoomRow) -> str:
    return "id" if row.id else "name"


def _content(row: RoomRow) -> list[str]:
    return [normalised(str(value)) for value in row._replace(place="")]
