"""Which stored activity each of a file's is, when the file's ids are missing or not unique.

Rows are matched by what they say and never by where they stand, so their order does not matter.
"""

import hashlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from timetabler_bridge.resolver import normalised
from timetabler_bridge.states import ActivityState

MAX_STEM_LENGTH = 90  # With a source and a suffix, an id stays within its 200 characters.
MAX_CANDIDATES = 100  # Tried for one row. Any number of classes may be online at one time.


class Traits(NamedTuple):
    name: str
    days: tuple[object, ...]
    times: tuple[object, ...]
    locations: tuple[str, ...]
    staff: tuple[str, ...]
    share_key: str


Likeness = Callable[[Traits], Hashable]
Fit = Callable[[Traits, Traits], bool]

# Among namesakes, from the surest match to the last resort.
LIKENESSES: tuple[Likeness, ...] = (
    lambda traits: traits,
    lambda traits: (traits.days, traits.times, traits.locations),
    lambda traits: (traits.days, traits.times, traits.staff),
    lambda traits: (traits.days, traits.times),
    lambda traits: (traits.days, traits.locations),
    lambda traits: traits.days,
    lambda traits: (traits.locations, traits.staff),
    lambda traits: True,
)


def assign_ids(
    rows: Sequence[tuple[str | None, ActivityState]],
    stored: Mapping[str, ActivityState],
    imported: Mapping[str, ActivityState] = {},
) -> list[str]:
    """Return an id for each row, given its own id if any. Ids here lack the source's prefix.

    A class that was edited or deleted here is also known by the row that it was last `imported` from.
    """
    traits = [_traits(state) for _, state in rows]
    stems = [_stem(id or state.name) for id, state in rows]
    stated = {stem for stem, (id, _) in zip(stems, rows, strict=True) if id}
    known = [
        *sorted((_traits(state), id) for id, state in {**stored, **imported}.items()),
        *sorted((_traits(state), id) for id, state in stored.items() if imported.get(id, state) != state),
    ]
    free = {id for _, id in known}
    stem_of = {id: id if id in stated else re.sub(r"~\d+$", "", id) for id in free}
    order = sorted(range(len(rows)), key=lambda index: (traits[index], stems[index]))
    ids: dict[int, str] = {}

    def match(likeness: Likeness, *, by_id: bool, fits: Fit = lambda old, new: True) -> None:
        if not free:
            return
        waiting: dict[Hashable, deque[tuple[Traits, str]]] = defaultdict(deque)
        for old, id in known:
            if id in free:
                waiting[by_id and stem_of[id], likeness(old)].append((old, id))
        for index in order:
            if index in ids or bool(rows[index][0]) != by_id or (alike := likeness(traits[index])) is None:
                continue
            candidates = waiting[by_id and stems[index], alike]
            while candidates and candidates[0][1] not in free:
                candidates.popleft()
            for old, id in islice(candidates, MAX_CANDIDATES):
                if id in free and fits(old, traits[index]):
                    ids[index] = id
                    free.remove(id)
                    break

    for likeness in LIKENESSES:
        match(likeness, by_id=True)
    for likeness in LIKENESSES:
        match(_named(likeness), by_id=False)
    match(_slot, by_id=False, fits=_is_renamed)

    taken, counts = {*stem_of, *stated}, Counter[str]()
    unclaimed = stated - stem_of.keys()
    for index in order:
        if index in ids:
            continue
        id = stem = stems[index]
        if rows[index][0] and stem in unclaimed:
            unclaimed.remove(stem)
        else:
            while id in taken:
                counts[stem] += 1
                id = f"{stem}~{counts[stem] + 1}"
        taken.add(id)
        ids[index] = id
    return [ids[index] for index in range(len(rows))]


def _named(likeness: Likeness) -> Likeness:
    return lambda traits: (traits.name, likeness(traits))


def count_succeeded(removed: Iterable[ActivityState], created: Iterable[ActivityState]) -> int:
    """Count the removed classes whose very room and time a created one takes."""
    left, taken = (Counter(filter(None, map(_slot, map(_traits, each)))) for each in (removed, created))
    return (left & taken).total()


def _slot(traits: Traits) -> Hashable:
    return (traits.days, traits.times, traits.locations) if traits.days and traits.locations else None


def _is_renamed(old: Traits, new: Traits) -> bool:
    """A class in the slot of one that has gone is that one, unless all else that tells them apart differs."""
    shorter, longer = sorted((set(re.findall(r"\w+", normalised(each.name))) for each in (old, new)), key=len)
    if set(old.staff) & set(new.staff) or shorter <= longer:
        return True
    if old.share_key and new.share_key:
        return old.share_key == new.share_key
    return not (old.staff or new.staff)


def _traits(state: ActivityState) -> Traits:
    if pattern := state.pattern:
        days: tuple[object, ...] = (*pattern.days, *map(str, pattern.weeks))
        times: tuple[object, ...] = (pattern.start, str(pattern.minutes))
    else:
        days = tuple(period.start.date().isoformat() for period in state.occurrences)
        times = tuple(f"{period.start.time()}/{period.end - period.start}" for period in state.occurrences)
    return Traits(state.name, days, times, tuple(state.locations), tuple(state.staff), state.share_key or "")


def _stem(text: str) -> str:
    stem = re.sub(r"[\x00-\x1f\x7f]+", " ", text)
    if len(stem) <= MAX_STEM_LENGTH:
        return stem
    return f"{stem[: MAX_STEM_LENGTH - 13]}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
