"""Which rooms are parts of which, and which never have a conflict: all that a claim depends on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from timetabler_bridge.errors import Invalid
from timetabler_bridge.states import MAX_PARTS


class FloorPlan:
    """Resources go by their keys, such as `location:hall`. One that is not mentioned is a plain room."""

    def __init__(
        self, parts: Mapping[str, Collection[str]] | None = None, non_exclusive: Iterable[str] = ()
    ) -> None:
        self.parts = {room: own for room, own in (parts or {}).items() if own}
        self.non_exclusive = frozenset(non_exclusive)

    @classmethod
    def of(cls, rooms: Iterable[tuple[str, Iterable[str], bool]]) -> "FloorPlan":
        """Make a plan from each room's key, its parts' ids, and if it is exclusive. The last row wins."""
        rows = {key: (ids, exclusive) for key, ids, exclusive in rooms}
        parts = {key: [sibling(key, id) for id in ids] for key, (ids, _) in rows.items()}
        return cls(parts, (key for key, (_, exclusive) in rows.items() if not exclusive))

    @cached_property
    def wholes(self) -> Mapping[str, Collection[str]]:
        """The rooms that list each part."""
        wholes = defaultdict(list)
        for room, parts in self.parts.items():
            for part in parts:
                wholes[part].append(room)
        return dict(wholes)

    @cached_property
    def nested(self) -> frozenset[str]:
        """The rooms that have parts, or are parts."""
        return frozenset({*self.parts, *self.wholes})

    def footprint(self, *keys: str) -> set[str]:
        """Give these resources and every part beneath them, which is what using them claims."""
        return _reachable(keys, self.parts)

    def containing(self, *keys: str) -> set[str]:
        """Give these resources and every room above them."""
        return _reachable(keys, self.wholes)

    def overlapping(self, *keys: str) -> set[str]:
        """Give the resources that share some floor with these. Closing any of them blocks these."""
        return self.containing(*self.footprint(*keys))

    def rivals(self, *keys: str) -> set[str]:
        """Give the resources whose use conflicts with the use of these, themselves included if exclusive."""
        return self.containing(*(self.footprint(*keys) - self.non_exclusive))

    def redivided(self, earlier: "FloorPlan") -> set[str]:
        """Give the rooms whose footprint is not what it was in an earlier plan."""
        rooms = self.parts.keys() | earlier.parts.keys()
        edited = [key for key in rooms if set(self.parts.get(key, ())) != set(earlier.parts.get(key, ()))]
        return {key for key in self.containing(*edited) if self.footprint(key) != earlier.footprint(key)}

    def check(self, fields: Mapping[str, str]) -> None:
        """Refuse a cycle, or a room with too much beneath it. `fields` says where each edit was asked for."""
        checked: set[str] = set()
        for key, field in fields.items():
            if key in self.footprint(*self.parts.get(key, ())):
                raise Invalid(field, f"{key} would be a part of itself")
            for room in sorted(self.containing(key) - checked):
                checked.add(room)
                if len(self.footprint(room)) - 1 > MAX_PARTS:
                    raise Invalid(field, f"{room} would have over {MAX_PARTS} parts beneath it")


def sibling(key: str, id: str) -> str:
    """Give the key of another resource of the same kind, as a room's part is."""
    return f"{key.partition(':')[0]}:{id}"


def _reachable(start: Iterable[str], edges: Mapping[str, Collection[str]]) -> set[str]:
    found = set(start)
    unvisited = list(found)
    while unvisited:
        fresh = set(edges.get(unvisited.pop(), ())) - found
        found |= fresh
        unvisited += fresh
    return found
