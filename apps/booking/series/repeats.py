"""The repeats that people choose in words, to and from the RFC 5545 rules that bookings store."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from enum import StrEnum
from itertools import takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from apps.booking.series.terms import Term
from timetabler_bridge.rrule import local_starts, read_rule, read_until
from timetabler_bridge.states import WEEKDAYS

CODE_OF = {day: day[:2].upper() for day in WEEKDAYS}
DAY_OF = {code: day for day, code in CODE_OF.items()}


class Frequency(StrEnum):
    DAILY = "daily"
    WEEKLY = "weekly"
    MONTHLY = "monthly"  # On the start's day of the month.
    NTH_WEEKDAY = "nth_weekday"  # Such as each month's second Tuesday, if the start is one.
    LAST_WEEKDAY = "last_weekday"


@dataclass(frozen=True)
class Repeat:
    """It ends with exactly one of `count`, `until` and `term`. `days` and `interval` are a weekly one's."""

    frequency: Frequency
    days: tuple[str, ...] = ()
    interval: int = 1
    count: int | None = None
    until: date | None = None
    term: Term | None = None

    def rule(self, first: date) -> str:
        last = self.term.last_day if self.term else self.until
        ending = {"UNTIL": f"{last:%Y%m%d}"} if last else {"COUNT": str(self.count)}
        return ";".join(f"{name}={value}" for name, value in (self._pattern(first) | ending).items())

    def days_in_term(self, first: date) -> dict[date, bool]:
        """Give the rule's dates to the end of the term, and say of each whether it is a teaching day."""
        assert self.term
        term = self.term
        days = takewhile(lambda day: day <= term.last_day, self.endless_days(first))
        return {day: day in term.teaching_days for day in days}

    def endless_days(self, first: date) -> Iterator[date]:
        return (start.date() for start in local_starts(self._pattern(first), datetime.combine(first, time())))

    def differs_only_in_ending(self, other: "Repeat") -> bool:
        return (self.frequency, self.days, self.interval) == (other.frequency, other.days, other.interval)

    def _pattern(self, first: date) -> dict[str, str]:
        weekday = WEEKDAYS[first.weekday()]
        match self.frequency:
            case Frequency.DAILY:
                return {"FREQ": "DAILY"}
            case Frequency.WEEKLY:
                every = {"INTERVAL": str(self.interval)} if self.interval > 1 else {}
                codes = (code for day, code in CODE_OF.items() if day in (self.days or [weekday]))
                return {"FREQ": "WEEKLY", **every, "BYDAY": ",".join(codes)}
            case Frequency.MONTHLY:
                return {"FREQ": "MONTHLY"}
        nth = (first.day + 6) // 7
        # Most months have no fifth Tuesday, so whoever starts on one means the last.
        nth = -1 if nth == 5 or self.frequency == Frequency.LAST_WEEKDAY else nth
        return {"FREQ": "MONTHLY", "BYDAY": f"{nth}{CODE_OF[weekday]}"}


class Recurrence(NamedTuple):
    """A rule with the day on which it starts, and the repeat that it stands for if there is one."""

    rule: str
    first: date
    repeat: Repeat | None = None
    holidays: frozenset[date] = frozenset()  # The rule's dates on which its term has no teaching.


def repeat_of(rule: str, start: datetime, zone: ZoneInfo) -> Repeat | None:
    """Give the repeat that has the same dates as a rule, or None if the rule says more than a repeat can."""
    parts, first = read_rule(rule), start.astimezone(zone).date()
    until, count = last_day_of(parts, start, zone), int(parts.pop("COUNT", 0)) or None
    interval, week_start = int(parts.pop("INTERVAL", 1)), parts.pop("WKST", "MO")
    parts.pop("UNTIL", None)
    if parts.get("BYMONTHDAY") == str(first.day) and parts.keys() == {"FREQ", "BYMONTHDAY"}:
        parts = {"FREQ": "MONTHLY"} if parts["FREQ"] == "MONTHLY" else parts
    codes = set(parts.get("BYDAY", CODE_OF[WEEKDAYS[first.weekday()]]).split(","))
    is_weekly = parts["FREQ"] == "WEEKLY" or (parts["FREQ"] == "DAILY" and "BYDAY" in parts and interval == 1)
    if is_weekly and parts.keys() <= {"FREQ", "BYDAY"} and codes <= DAY_OF.keys():
        days = tuple(day for code, day in DAY_OF.items() if code in codes)
        from_monday = week_start == "MO" or interval == 1 or days == (WEEKDAYS[first.weekday()],)
        return Repeat(Frequency.WEEKLY, days, interval, count, until) if from_monday else None
    others = (Repeat(frequency, count=count, until=until) for frequency in Frequency)
    return next((each for each in others if interval == 1 and each._pattern(first) == parts), None)


def within_term(repeat: Repeat, first: date, skipped: Collection[date], terms: Iterable[Term]) -> Repeat:
    """A term is stored as its last day and the dates left out. Find the term again, if one fits."""
    for term in terms:
        if term.last_day == repeat.until:
            termly = replace(repeat, until=None, term=term)
            if all(teaching or day in skipped for day, teaching in termly.days_in_term(first).items()):
                return termly
    return repeat


def last_day_of(parts: Mapping[str, str], start: datetime, zone: ZoneInfo) -> date | None:
    """Give the last day on which a rule's UNTIL lets an occurrence start."""
    if "UNTIL" not in parts:
        return None
    until = read_until(parts["UNTIL"], zone).astimezone(zone)
    return until.date() - timedelta(until.time() < start.astimezone(zone).time())
