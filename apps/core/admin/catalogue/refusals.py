"""A use case's refusal, with names where it has ids."""

import re
from collections.abc import Callable, Collection, Iterator
from zoneinfo import ZoneInfo

import msgspec

from apps.core.admin.forms import span
from apps.core.errors import BridgeError, ResourceConflict
from timetabler_bridge.claims import OccupancyRow
from timetabler_bridge.closures import ResourceClosed
from timetabler_bridge.references import OccurrenceRef

Names = Callable[[Collection[str]], dict[str, str]]

MAX_OBSTACLES_SHOWN = 5
REFERENCE_START = re.compile(r"\b(?=(?:location|staff|local|term|activity|booking):)")
WORD_END = re.compile(r"[ ,.]|$")


def with_names(message: str, names: Names) -> str:
    """An id may hold spaces, so a reference is the longest run of words that is known."""

    def named(piece: str) -> str:
        known = names([piece[: end.start()] for end in WORD_END.finditer(piece)])
        longest = max(known, key=len, default="")
        return known.get(longest, "") + piece.removeprefix(longest)

    before, *pieces = REFERENCE_START.split(message.replace("`", ""))
    return before + "".join(map(named, pieces))


def obstacles_of(error: BridgeError, zone: ZoneInfo, names: Names) -> Iterator[str]:
    """Say what was in the way, beyond what the refusal's own message says."""
    if isinstance(error, ResourceClosed):
        yield from (f"{each.in_words(zone)}." for each in error.closures[1:MAX_OBSTACLES_SHOWN])
        count = len(error.closures)
    elif isinstance(error, ResourceConflict):
        rows = msgspec.convert(error.details["conflicts"], list[OccupancyRow])
        shown, count = rows[:MAX_OBSTACLES_SHOWN], len(rows)
        known = names({name for row in shown for name in (row.owner, row.resource)})
        for row in shown:
            unknown = "A booking" if OccurrenceRef.matches(row.owner) else "An activity"
            owner = known.get(row.owner) or f"{unknown} that is being written ({row.owner})"
            yield f"{owner} has {known.get(row.resource, row.resource)}, {span(row.start, row.end, zone)}."
    else:
        return
    if count > MAX_OBSTACLES_SHOWN:
        yield "There is more."
