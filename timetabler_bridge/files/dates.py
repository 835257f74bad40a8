"""Dates in a table. Whether 01/02 is day-first is proved by the file or told by its user, never guessed."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from functools import lru_cache

from timetabler_bridge.errors import Invalid
from timetabler_bridge.files.cells import DAY_WORDS, TEXTS_KEPT, Unreadable
from timetabler_bridge.states import FIRST_YEAR, LAST_YEAR

DAY_FIRST, MONTH_FIRST = DATE_ORDERS = ("day-first", "month-first")
MONTHS = "january february march april may june july august september october november december"
MONTH_WORDS = {
    name[:length]: number for number, name in enumerate(MONTHS.split(), 1) for length in (3, 4, len(name))
}
YEAR_LAST = re.compile(r"(?<![\d:./-])(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d\d)(?![\d:])")
YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})|(\d{4})(\d\d)(\d\d)")
DAY_NUMBER = re.compile(r"\d{5}(?:[.,]\d+)?")  # How a spreadsheet stores a date, and a time as its fraction.
DAY_ZERO = datetime(1899, 12, 30)  # noqa: DTZ001 - a wall-clock time
DAY_NUMBER_YEARS = range(2000, 2100)  # Any other is more likely a date that lost its first zero, or no date.
WITH_TIME = re.compile(r"(.*\d\d),?[T ] ?(\d{1,2}(?::\d\d| ?[ap]m).*)", re.IGNORECASE)


def infer_order(cells: Iterable[tuple[str, str]]) -> str:
    """Return the order that a file's dates prove, given each cell's place and text."""
    proofs: dict[str, str] = {}
    doubtful = ""
    for place, text in cells:
        for match in YEAR_LAST.finditer(text):
            first, second, example = int(match[1]), int(match[2]), f"{match[0]} ({place})"
            if "-" in match[0] and len(match[1]) == len(match[3]) and second <= 12 and int(match[3]) <= 31:
                remedy = "Write years in full or, if it ends with the year, say which order it is in"
                raise Invalid("--date-order", f"{example} could start or end with its year. {remedy}")
            if min(first, second) <= 12 < max(first, second) <= 31:
                proofs.setdefault(DAY_FIRST if first > 12 else MONTH_FIRST, example)
            elif first != second and max(first, second) <= 12:
                doubtful = doubtful or example
    if len(proofs) > 1:
        mixed = f"{proofs[DAY_FIRST]} is day-first, but {proofs[MONTH_FIRST]} is month-first"
        raise Invalid("--date-order", f"{mixed}. Say which is right, to list the rows that are wrong")
    if doubtful and not proofs:
        raise Invalid("--date-order", f"Is {doubtful} day-first or month-first? Nothing in the file tells")
    return next(iter(proofs), DAY_FIRST)


@lru_cache(TEXTS_KEPT)
def split_moment(text: str) -> tuple[str, str]:
    """Return the date, if any, and the time of a cell that holds a time."""
    if DAY_NUMBER.fullmatch(text):
        moment = DAY_ZERO + timedelta(days=float(text.replace(",", ".")), seconds=30)
        if moment.year in DAY_NUMBER_YEARS:
            return f"{moment:%Y-%m-%d}", f"{moment:%H:%M}"
    match = WITH_TIME.fullmatch(text)
    return (match[1], match[2]) if match and re.search(r"\d{4}|\d[-/.]\d+[-/.]\d", match[1]) else ("", text)


def read_dates(text: str, order: str) -> list[date]:
    parts = re.split(r"[;\n]|(?<=\d),(?=\s*\d+[-/.])", text.strip(";"))
    return sorted({read_date(part.strip(), order) for part in parts})


@lru_cache(TEXTS_KEPT)
def read_date(text: str, order: str) -> date:
    spelt = (split_moment(text)[0] or text).lower()
    if (weekday := re.match(r"([a-z]+)[.,]*\s*", spelt)) and weekday[1] in DAY_WORDS:
        spelt = spelt[weekday.end() :]
    try:
        year, month, day = _numbers(spelt, order)
        found = date(year + 2000 if year < 100 else year, month, day)
    except (ValueError, KeyError, OverflowError):
        reading = f" It was read {order}." if YEAR_LAST.fullmatch(spelt) else ""
        raise Unreadable(f"Is not a date.{reading} Write it such as 2027-02-01") from None
    if not FIRST_YEAR < found.year < LAST_YEAR:
        raise Unreadable("The year is out of range")
    return found


def _numbers(spelt: str, order: str) -> tuple[int, int, int]:
    if match := YEAR_FIRST.fullmatch(spelt):
        year, month, day = map(int, filter(None, match.groups()))
    elif match := YEAR_LAST.fullmatch(spelt):
        first, second, year = map(int, match.groups())
        day, month = (first, second) if order == DAY_FIRST else (second, first)
    else:
        [name] = re.findall("[a-z]+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", spelt))
        day, year = sorted(map(int, re.findall(r"\d+", spelt)), key=lambda number: number > 31)
        month = MONTH_WORDS[name]
    return year, month, day
