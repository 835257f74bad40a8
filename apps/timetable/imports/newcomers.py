"""The rooms and staff that a file would create, and what somebody should know before it does."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from msgspec import Struct

from apps.core.imports.drafts import Draft
from timetabler_bridge.parsers import printable
from timetabler_bridge.resolver import Resolver
from timetabler_bridge.words import first_few

MAX_PAIRS_WARNED = 50
NOUNS = {"location": "room", "staff": "person"}


class Newcomer(Struct):
    """`place` is where the file first has it, and `near` holds the others that it may be a slip for."""

    kind: str
    id: str
    place: str
    near: list[str]
    exclusive: bool = True

    def __str__(self) -> str:
        remarks = [f"close to {', '.join(self.near)}"] if self.near else []
        remarks += [] if self.exclusive else ["non-exclusive"]
        return f"{self.id}: {'; '.join(remarks)}" if remarks else self.id


def introduce(
    draft: Draft,
    kind: str,
    places: dict[str, str],
    names: Resolver,
    non_exclusive: Iterable[str] = (),
    are_apart: Callable[[str, str], bool] = lambda one, other: False,
) -> list[Newcomer]:
    """List new ids, given with their places, and warn of each near pair once. `names` knows them too."""
    newcomers, open_to_all, pairs = [], set(non_exclusive), dict[frozenset[str], str]()
    near_to = cache(names.near)  # Thousands of rooms may have one name.
    for id, place in sorted(places.items()):
        own = names.known[id]
        close = {each.id: each for text in dict.fromkeys((id, own.name)) for each in near_to(text)}
        near = [
            each
            for each in close.values()
            if not (each.id == id or id in open_to_all or are_apart(id, each.id))
        ]
        newcomers.append(Newcomer(kind, id, place, list(map(str, near)), id not in open_to_all))
        for other in near:
            which = f"also new ({places[other.id]})" if other.id in places else "known already"
            pairs.setdefault(
                frozenset((id, other.id)),
                f"The new {NOUNS[kind]} {quoted(own)} ({place}) is close to {quoted(other)}, "
                f"which is {which}. If they are one {NOUNS[kind]}, write it one way",
            )
    draft.warnings += list(pairs.values())[:MAX_PAIRS_WARNED]
    rest = [" with ".join(map(quoted, sorted(pair))) for pair in list(pairs)[MAX_PAIRS_WARNED:]]
    draft.warn(rest, "More pairs of names that are close")
    draft.warn(
        (quoted(each.id) for each in newcomers if not each.exclusive),
        "New places that are taken to be no real room, and are made non-exclusive so that they never clash",
    )
    return newcomers


def ids_of(newcomers: Sequence[Newcomer], kind: str) -> list[str]:
    return [each.id for each in newcomers if each.kind == kind]


def warn_of_namesakes(draft: Draft, kind: str, texts: Iterable[str], names: Resolver) -> None:
    """An exact id always wins, so nothing else tells of a second room that answers to the same name."""
    groups = {tuple(map(quoted, found)) for text in texts if len(found := names.namesakes(text)) > 1}
    draft.warn(
        sorted(first_few(group).replace("', '", "' and '") for group in groups),
        f"Names that fit more than one {NOUNS[kind]}. If they are the same {NOUNS[kind]}, merge them",
    )


def quoted(name: object) -> str:
    return repr(printable(str(name)))
