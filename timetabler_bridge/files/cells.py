"""What people and timetabling systems write in one cell: weeks, days, times, lengths and lists."""

import re
from collections.abc import Callable, Iterable

from timetabler_bridge.batches import consecutive_runs
from timetabler_bridge.states import MAX_WEEKS

MINUTES_A_DAY = 24 * 60
LONGEST_BARE_HOURS = 12  # A length up to this, with no unit, could be hours, minutes or periods.
PLACEHOLDERS = frozenset({"-", "--", "n/a", "tba", "tbc", "tbd", "none", "unassigned", "arr hrs"})

TO = r"\s*(?:[-\u2010-\u2015\u2212]|\.\.|\bto\b)\s*"
DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAY_WORDS = {
    spelling: index
    for index, name in enumerate(DAY_NAMES)
    for spelling in (f"{name}s", *(name[:length] for length in range(2, len(name) + 1)))
} | {"weds": 2}
DAY_LETTERS = {"m": 0, "t": 1, "w": 2, "r": 3, "h": 3, "f": 4, "s": 5, "u": 6}
DAY_CODE = "mo|tu|we|th|fr|sa|su|[mtwrhfsu]"
# After single letters, SU is two more of them. Alone, or as Su, it is Sunday.
WEEKEND_LETTERS = re.compile(r"\b((?i:(?=[mtwrf])m?t?w?r?f?))(?:SU|su)\b")
CLOCK = re.compile(r"(\d{1,2})(?:[:.h]?(\d\d)(?::00(?:\.0+)?)?|h)?\s*(?:([ap])\.?(?:\s?m\.?)?)?")
LENGTH = re.compile(
    r"(?:(\d{1,2}(?:[.,]\d{1,4})?)\s*(?:h|hrs?|hours?))?\s*(?:(\d{1,4})\s*(?:m|mins?|minutes?)?)?"
)

IsKnown = Callable[[str], bool]


class Unreadable(ValueError):
    """Says what the cell should have held. The caller knows its row and column."""


def read_weeks(text: str) -> list[int]:
    if re.fullmatch(r"[01]{5,}", text):  # A digit for each week of the year.
        ranges = [(number, number) for number, bit in enumerate(text, 1) if bit == "1"]
    else:
        bare = re.sub(r"\b(?:weeks?|wks?|w)\.?\s*(?=\d)", "", re.sub(r"^(\d+)\.0$", r"\1", text.lower()))
        parts = re.split(r"[,;&\s]+", re.sub(TO, "-", bare).strip(",; "))
        matches = [re.fullmatch(r"(\d{1,3})(?:-(\d{1,3}))?", part) for part in parts]
        if not all(matches):
            advice = "If a spreadsheet made a date of it, keep it as text"
            raise Unreadable(f"Write weeks such as 1-5, 7. {advice}")
        ranges = [(int(match[1]), int(match[2] or match[1])) for match in matches if match]
    if not all(1 <= first <= last <= MAX_WEEKS for first, last in ranges):
        raise Unreadable(f"Weeks run upwards, from 1 to {MAX_WEEKS}")
    return sorted({week for first, last in set(ranges) for week in range(first, last + 1)})


def write_weeks(weeks: list[int]) -> str:
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in consecutive_runs(weeks))


def read_days(text: str) -> list[int]:
    """Return days with Monday as 0, from names, ranges such as Mon-Thu, or letters such as MTWR and TTh."""
    days: set[int] = set()
    text = WEEKEND_LETTERS.sub(r"\1 sat sun", text)
    for part in re.split(r"(?:[,;/&+|.\s]|\band\b)+", re.sub(rf"\.?{TO}", "-", text.lower())):
        ends = [DAY_WORDS.get(end, DAY_LETTERS.get(end)) for end in part.split("-")]
        first, last = ends[0], ends[-1]
        if first is not None and last is not None and len(ends) <= 2:
            days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
        elif part:
            days.update(_lettered_days(part))
    if not days:
        raise Unreadable("Names no day")
    return sorted(days)


def _lettered_days(letters: str) -> list[int]:
    spelt = re.sub("^mtwtf", "mtwrf", letters).replace("fss", "fsasu")
    codes = re.findall(DAY_CODE, spelt)
    days = [(DAY_WORDS | DAY_LETTERS)[code] for code in codes]
    if "".join(codes) != spelt or len(set(days)) < len(days):
        raise Unreadable("Write days such as Monday, Mon-Wed or MTWRFSU, where R is Thursday")
    return days


def read_clock(text: str) -> int:
    """Return the minutes since midnight, which as 24:00 is a whole day."""
    spelt = text.lower().strip()
    if word := re.fullmatch(r"(?:12(?::00)? ?)?(noon|midday|midnight)", spelt):
        return 0 if word[1] == "midnight" else MINUTES_A_DAY // 2
    if match := CLOCK.fullmatch(spelt):
        hour, minute, half = int(match[1]), int(match[2] or 0), match[3]
        minutes = (hour % 12 + 12 * (half == "p") if half else hour) * 60 + minute
        if minute < 60 and minutes <= MINUTES_A_DAY and (not half or 1 <= hour <= 12):
            return minutes
    raise Unreadable("Write a time such as 14:30 or 2:30 pm")


def read_clock_range(text: str) -> tuple[int, int | None]:
    """Read a start, or a start and an end. In "1-3 pm" both are in the afternoon."""
    first, *rest = re.split(TO, text.lower(), maxsplit=1)
    start, end = read_clock(first), read_clock(rest[0]) if rest else None
    if end and "p" in rest[0] and not re.search("[a-z]|^0", first) and start + MINUTES_A_DAY // 2 < end:
        start += MINUTES_A_DAY // 2
    return start, end


def read_minutes(text: str, heading: str) -> int:
    """Read a length. A bare number takes its unit from the heading."""
    spelt = text.lower()
    if re.fullmatch(r"\d+(?:[.,]\d+)?", spelt):
        if re.search(r"\b(?:h|hrs?|hours?)\b", heading.lower()):
            spelt += "h"
        elif "min" not in heading.lower() and float(spelt.replace(",", ".")) <= LONGEST_BARE_HOURS:
            raise Unreadable("Could be hours or minutes. Write it such as 1:30, 2h or 90 min")
    match = re.fullmatch(r"(\d{1,2}):([0-5]\d)(?::00)?", spelt) or LENGTH.fullmatch(spelt)
    minutes = round(float((match[1] or "0").replace(",", ".")) * 60) + int(match[2] or 0) if match else 0
    if not 0 < minutes <= MINUTES_A_DAY:
        raise Unreadable("Write a length of up to a day, such as 1:30, 2h or 90 min")
    return minutes


def nothing_is_known(name: str) -> bool:
    return False


def read_rooms(text: str, separator: str | None, is_known: IsKnown = nothing_is_known) -> list[str]:
    if is_known(text):
        return [text]
    return _distinct(re.split(re.escape(separator) if separator else r"[,;|\r\n]", text))


def read_staff(text: str, separator: str | None) -> list[str]:
    """As rooms, but a comma is part of a name if initials follow it, or if another sign separates."""
    if separator or re.search(r"[;|\r\n]", text):
        return _distinct(re.split(re.escape(separator) if separator else r"[;|\r\n]", text))
    return _distinct(re.split(r",(?!\s*(?:(?:[A-Z]\.\s?)+[A-Z]?|[A-Z](?: [A-Z])*)\s*(?:,|$))", text))


def _distinct(names: Iterable[str]) -> list[str]:
    return sorted({name for name in map(str.strip, names) if name and name.lower() not in PLACEHOLDERS})
