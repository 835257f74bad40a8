"""Which stored activity each of a file's is, when the file's ids are missing or not unique.

Rows are matched by what they say and never by where they stand, so their order does not matter.
"""

import hashlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from timetabler_bridge.states import ActivityState

MAX_STEM_LENGTH = 90  # With a source and a suffix, an id stays within its 200 characters.


class Traits(NamedTuple):
    name: str
    days: tuple[object, ...]
    times: tuple[object, ...]
    locations: tuple[str, ...]
    staff: tuple[str, ...]
    share_key: str


Likeness = Callable[[Traits], Hashable]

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
    rows: Sequence[tuple[str | None, ActivityState]], stored: Mapping[str, ActivityState]
) -> list[str]:
    """Return an id for each row, given its own id if any. Ids here lack the source's prefix."""
    traits = [_traits(state) for _, state in rows]
    stems = [_stem(id or state.name) for id, state in rows]
    stated = {stem for stem, (id, _) in zip(stems, rows, strict=True) if id}
    free = {id: _traits(state) for id, state in stored.items()}
    free = dict(sorted(free.items(), key=lambda item: (item[1], item[0])))
    stem_of = {id: id if id in stated else re.sub(r"~\d+$", "", id) for id in free}
    order = sorted(range(len(rows)), key=lambda index: (traits[index], stems[index]))
    ids: dict[int, str] = {}

    def match(likeness: Likeness, *, by_id: bool) -> None:
        if not free:
            return
        waiting: dict[Hashable, deque[str]] = defaultdict(deque)
        for id, known in free.items():
            waiting[by_id and stem_of[id], likeness(known)].append(id)
        for index in order:
            if index not in ids and bool(rows[index][0]) == by_id:
                alike = likeness(traits[index])
                if alike is not None and (candidates := waiting.get((by_id and stems[index], alike))):
                    ids[index] = candidates.popleft()
                    del free[ids[index]]

    for likeness in LIKENESSES:
        match(likeness, by_id=True)
    for likeness in LIKENESSES:
        match(_named(likeness), by_id=False)
    match(_same_slot, by_id=False)

    taken, counts = {*stored, *stated}, Counter[str]()
    unclaimed = stated - stored.keys()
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


def _same_slot(traits: Traits) -> Hashable:
    """A class in the very room and time of one that has gone has been renamed."""
    return (traits.days, traits.times, traits.locations) if traits.days and traits.locations else None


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
