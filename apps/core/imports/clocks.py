"""A row's start and end, read as one range, whichever columns they and their am or pm are in."""

import re
from typing import NamedTuple

from apps.core.errors import Invalid
from apps.core.imports.lines import Line
from timetabler_bridge.files.cells import (
    HALF_DAY,
    MINUTES_A_DAY,
    TWELVE_HOUR,
    read_clock,
    same_day,
    split_range,
)
from timetabler_bridge.parsers import printable

SAYS_ITS_HALF = re.compile("[apmn]", re.IGNORECASE)  # As am, pm, noon and midnight do.


class Clocks(NamedTuple):
    start: int
    end: int | None
    is_doubtful: bool = False  # They are far apart, and only one says whether it is am or pm.


def read_clocks(line: Line, start_text: str, end_text: str, *, within_a_day: bool) -> Clocks:
    first, last = line.read("start", split_range, text=start_text)
    if last and end_text:
        ends = line.read("start", read_clock, text=last), line.read("end", read_clock, text=end_text)
        if (ends[0] - ends[1]) % HALF_DAY:  # Either may lack its pm.
            raise Invalid("end", f"{printable(end_text[:60])!r}: The start's range gives another end")
    field = "end" if end_text and not SAYS_ITS_HALF.search(last) else "start"
    last = end_text if field == "end" else last

    def read(start_half: str, end_half: str) -> Clocks:
        texts = _with_half(first, start_half), _with_half(last, end_half)
        start = line.read("start", read_clock, text=texts[0])
        if not last:
            return Clocks(start, None)
        end = line.read(field, read_clock, text=texts[1])
        if within_a_day:
            start, end = same_day(texts[0], start, texts[1], end)
        one_is_bare = any(map(TWELVE_HOUR.fullmatch, texts)) and any(map(SAYS_ITS_HALF.search, texts))
        return Clocks(start, end, one_is_bare and (end - start) % MINUTES_A_DAY > HALF_DAY)

    found = read(line["start_half"], line["end_half"])
    runs_backwards = found.end is not None and (found.end or MINUTES_A_DAY) <= found.start
    if runs_backwards and within_a_day and line["start_half"] and "end_half" not in line.columns:
        return read("", line["start_half"])  # One column serves both, and in "11, 1, pm" it is the end's.
    return found


def _with_half(text: str, half: str) -> str:
    return f"{text} {half}" if half and TWELVE_HOUR.fullmatch(text) else text
