"""What people and timetabling systems write in one cell: weeks, days, times, lengths and lists."""

import re
from collections.abc import Callable
from functools import lru_cache

from timetabler_bridge.batches import consecutive_runs
from timetabler_bridge.states import MAX_WEEKS

MINUTES_A_DAY = 24 * 60
HALF_DAY = MINUTES_A_DAY // 2
LONGEST_BARE_HOURS = 12  # A length up to this, with no unit, could be hours, minutes or periods.
UNDECIDED = (
    r"t ?b ?[acd]|n a|none|null|unknown|(?:un|not (?:yet )?)(?:assigned|allocated)|not applicable"
    r"|(?:by )?arrange(?:d|ment)|arr(?: hrs)?"
    r"|to be (?:announced|confirmed|determined|decided|arranged|assigned|allocated|advised|named|hired)"
)
NOBODY = r"(?:the |teaching |department(?:al)? )?(?:staff|faculty)|n n|vacan(?:t|cy)|various"
ROLE = r"instructor|lecturer|teacher|tutor"
PLACE = r"room|location|venue"
PLACEHOLDER = re.compile(
    rf"(?:(?:{PLACE}|time|date) )?(?:{UNDECIDED})(?: (?:{UNDECIDED}))?"
    rf"|no (?:{PLACE})(?: required| needed| assigned)?"
)
NO_PERSON = re.compile(
    rf"(?:(?:{ROLE}) )?(?:{UNDECIDED}|{NOBODY})(?: (?:{UNDECIDED}|{NOBODY}|{ROLE}))?(?: p| primary)?"
    rf"|no (?:{ROLE}|staff)(?: assigned)?"
)
EMPTY_AS_EXPORTED = frozenset({"(blank)", "nan", "NaN", "NaT"})  # In any other case, it is somebody's name.
BANNER_ROLE = re.compile(r" ?\((?:P|Primary)\)", re.IGNORECASE)
LONGEST_PLACEHOLDER = 40
TEXTS_KEPT = 1000  # A table repeats a few dates and times many times over.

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
TWELVE_HOUR = re.compile(r"(0?[1-9]|1[0-2])(?:[:.]?\d\d(?::00)?)?")  # With no am or pm of its own.
DAY_FRACTION = re.compile(r"0?[.,]\d+")  # How a spreadsheet stores a time.
DAYS_IN_PLACE = re.compile(r"[-._m][-._t][-._w][-._trh][-._f](?:[-._s][-._su]?)?")  # As in -T-R---.
# What a spreadsheet makes of names such as 1-2 and 1E2, in a workbook and in the CSV file that it saves.
MADE_A_DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?: \d\d:\d\d)?|\d\d?/\d\d?/20\d\d"
    r"|\d\d?-(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
)
MADE_A_NUMBER = re.compile(r"\d[.,]\d+E\+\d\d+")
DITTO = re.compile(r"-?(?:[\"\u201c\u201d\u3003]{1,2}|'')-?|ditto|(?:same )?as above", re.IGNORECASE)
LENGTH = re.compile(
    r"(?:(\d{1,2}(?:[.,]\d{1,15})?)\s*(?:h|hrs?|hours?))?\s*(?:(\d{1,4})\s*(?:m|mins?|minutes?)?)?"
)
LIST_SIGN = re.compile(r"[;|\r\n]")
COMMA = re.compile(",")
COMMA_BETWEEN_PEOPLE = re.compile(r",(?!\s*(?:(?:[A-Z]\.\s?)+[A-Z]?|[A-Z](?: [A-Z])*)\s*(?:,|$))")

IsKnown = Callable[[str], bool]


class Unreadable(ValueError):
    """Says what the cell should have held. The caller knows its row and column."""


@lru_cache(TEXTS_KEPT)
def is_placeholder(text: str, placeholder: re.Pattern[str] = PLACEHOLDER) -> bool:
    """Say whether a text stands for nothing, as TBA and a dash do, whatever its case and punctuation."""
    if len(text) > LONGEST_PLACEHOLDER:
        return False
    if text in EMPTY_AS_EXPORTED:
        return True
    words = re.sub(r"[\W_]+", " ", text.lower()).strip()
    return bool(placeholder.fullmatch(words) if words else re.fullmatch(r"[-\u2010-\u2015?.\s]*", text))


def read_weeks(text: str) -> list[int]:
    if re.fullmatch(r"[01]{5,}", text):  # A digit for each week of the year.
        ranges = [(number, number) for number, bit in enumerate(text, 1) if bit == "1"]
    else:
        bare = re.sub(r"\b(?:weeks?|wks?|w)\.?\s*(?=\d)", "", re.sub(r"^(\d+)\.00?$", r"\1", text.lower()))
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
    if DAYS_IN_PLACE.fullmatch(text.lower()) and re.search("[a-z]", text.lower()):
        return [day for day, mark in enumerate(text) if mark.isalpha()]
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


@lru_cache(TEXTS_KEPT)
def read_clock(text: str) -> int:
    """Return the minutes since midnight, which as 24:00 is a whole day."""
    spelt = text.lower().strip()
    if word := re.fullmatch(r"(?:12(?::00)? ?)?(noon|midday|midnight)", spelt):
        return 0 if word[1] == "midnight" else HALF_DAY
    if DAY_FRACTION.fullmatch(spelt):
        minutes = _day_fraction(float(spelt.replace(",", ".")))
        if minutes and CLOCK.fullmatch(spelt) and int(spelt[-2:]) < 60:
            raise Unreadable("Could be minutes past midnight or a fraction of a day. Write it such as 14:30")
        if minutes is not None:
            return minutes
    if match := CLOCK.fullmatch(spelt):
        hour, minute, half = int(match[1]), int(match[2] or 0), match[3]
        minutes = (hour % 12 + 12 * (half == "p") if half else hour) * 60 + minute
        if minute < 60 and minutes <= MINUTES_A_DAY and (not half or 1 <= hour <= 12):
            return minutes
    raise Unreadable("Write a time such as 14:30 or 2:30 pm")


def _day_fraction(fraction: float) -> int | None:
    """A number that comes to no multiple of five minutes is more likely a slip than a time."""
    minutes = round(fraction * MINUTES_A_DAY / 5) * 5
    return minutes if abs(fraction * MINUTES_A_DAY - minutes) < 0.1 else None


@lru_cache(TEXTS_KEPT)
def split_range(text: str) -> tuple[str, str]:
    """Return the text of a start, and that of its end, which may be empty."""
    first, *rest = re.split(TO, text.lower(), maxsplit=1)
    if rest == [""]:
        raise Unreadable("Write a time such as 14:30, or a range such as 2-3:30 pm")
    return first, "".join(rest)


def same_day(start_text: str, start: int, end_text: str, end: int) -> tuple[int, int]:
    """Let one time's am or pm tell the other's. In "1-3 pm" and "1 pm-3", both are in the afternoon."""
    first, last = start_text.lower(), end_text.lower()
    if TWELVE_HOUR.fullmatch(first) and re.search("[apm]", last):
        # A leading zero tells the morning, unless the file writes its afternoons with one too.
        is_morning = first.startswith("0") and not last.startswith(("0", "10", "11"))
        if not is_morning and start < HALF_DAY and start + HALF_DAY < (end or MINUTES_A_DAY):
            start += HALF_DAY
    elif TWELVE_HOUR.fullmatch(last) and re.search("[apn]", first) and end < start < end + HALF_DAY:
        end += HALF_DAY if end <= HALF_DAY else 0
    return start, end


def read_minutes(text: str, heading: str) -> int:
    """Read a length. A bare number takes its unit from the heading."""
    # A spreadsheet may show a length as the time of day that is so long after midnight.
    spelt = re.sub(r"^(?:12|(\d\d?))(:[\d:]+) am$", lambda match: (match[1] or "0") + match[2], text.lower())
    if re.fullmatch(r"\d+(?:[.,]\d+)?", spelt):
        if re.search(r"\b(?:h|hrs?|hours?)\b", heading.lower()):
            if re.search(r"[.,](?:15|30?|45)$", spelt):
                raise Unreadable("Could be a decimal, or hours and minutes. Write it such as 1:30 or 90 min")
            spelt += "h"
        elif "min" not in heading.lower() and float(spelt.replace(",", ".")) <= LONGEST_BARE_HOURS:
            raise Unreadable("Could be hours or minutes. Write it such as 1:30, 2h or 90 min")
        else:
            spelt = re.sub(r"[.,]00?$", "", spelt)
    match = re.fullmatch(r"(\d{1,2}):([0-5]\d)(?::00)?", spelt) or LENGTH.fullmatch(spelt)
    minutes = round(float((match[1] or "0").replace(",", ".")) * 60) + int(match[2] or 0) if match else 0
    if not 0 < minutes <= MINUTES_A_DAY:
        raise Unreadable("Write a length of up to a day, such as 1:30, 2h or 90 min")
    return minutes


def nothing_is_known(name: str) -> bool:
    return False


def read_rooms(text: str, separator: str | None, is_known: IsKnown = nothing_is_known) -> list[str]:
    return sorted(set(list_rooms(text, separator, is_known)))


def list_rooms(text: str, separator: str | None, is_known: IsKnown = nothing_is_known) -> list[str]:
    """List the rooms as they are written. A known room is never split, and a comma is the last sign tried."""
    for pattern, made, example in ((MADE_A_DATE, "date", "1-2"), (MADE_A_NUMBER, "number", "1E2")):
        if pattern.fullmatch(text) and not is_known(text):
            advice = f"If a spreadsheet made that of a name such as {example}, keep the column as text"
            raise Unreadable(f"Is a {made}. {advice}")
    _refuse_ditto(text)
    names = [text.strip()]
    for sign in [re.compile(re.escape(separator))] if separator else [LIST_SIGN, COMMA]:
        names = [
            piece.strip()
            for name in names
            for piece in (sign.split(name) if sign.search(name) and not is_known(name) else [name])
        ]
    return [name for name in names if not is_placeholder(name)]


def _refuse_ditto(text: str) -> None:
    if DITTO.fullmatch(text):
        raise Unreadable("Stands for the cell above. Write the name out")


def read_staff(text: str, separator: str | None, is_known: IsKnown = nothing_is_known) -> list[str]:
    """As rooms, but a comma is part of a name if initials follow it, or if another sign separates."""
    if is_placeholder(text, NO_PERSON):
        return []
    _refuse_ditto(text)
    if not is_known(text.strip()):
        text = BANNER_ROLE.sub("", text)
    if is_known(text.strip()):
        names = [text]
    elif separator:
        names = text.split(separator)
    else:
        names = (LIST_SIGN if LIST_SIGN.search(text) else COMMA_BETWEEN_PEOPLE).split(text)
    return sorted({name for name in map(str.strip, names) if not is_placeholder(name, NO_PERSON)})
