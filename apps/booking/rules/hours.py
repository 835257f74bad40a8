"""Opening hours. They are wall-clock times, and a day's may run past midnight into the next."""

import calendar
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

from timetabler_bridge.parsers import to_utc
from timetabler_bridge.periods import difference
from timetabler_bridge.states import WEEKDAYS, Period

DAY_MINUTES = 24 * 60

# When each weekday opens and closes, in minutes from its 00:00. One that is left out stays shut.
Hours = Mapping[str, Sequence[int]]


def span_of(opens: time, closes: time) -> list[int]:
    """A closing time that is not after the opening time is on the next day."""
    first, last = (each.hour * 60 + each.minute for each in (opens, closes))
    return [first, last if last > first else last + DAY_MINUTES]


def time_of(minutes: int) -> time:
    return time(*divmod(minutes % DAY_MINUTES, 60))


def is_open(hours: Hours, period: Period, zone: ZoneInfo) -> bool:
    return not shut_times(hours, period, zone)


def shut_times(hours: Hours, period: Period, zone: ZoneInfo) -> list[Period]:
    return difference([period], _open_periods(hours, period, zone))


def hours_in_words(hours: Hours) -> str:
    """Give "Monday to Friday 08:00 to 22:00, Saturday 09:00 to 17:00"."""
    runs = []
    for span, run in groupby(range(len(WEEKDAYS)), key=lambda index: hours.get(WEEKDAYS[index])):
        days = [calendar.day_name[index] for index in run]
        if span:
            named = " to ".join(dict.fromkeys([days[0], days[-1]]))
            runs.append(f"{'every day' if len(days) == len(WEEKDAYS) else named} {_span_in_words(*span)}")
    return ", ".join(runs)


def _span_in_words(opens: int, closes: int) -> str:
    until = "24:00" if closes == DAY_MINUTES else f"{time_of(closes):%H:%M}"
    return f"{time_of(opens):%H:%M} to {until}" + " the next day" * (closes > DAY_MINUTES)


def _open_periods(hours: Hours, period: Period, zone: ZoneInfo) -> Iterator[Period]:
    first, last = (instant.astimezone(zone).date() for instant in (period.start, period.end))
    for offset in range(-1, (last - first).days + 1):
        midnight = datetime.combine(first + timedelta(days=offset), time())
        if span := hours.get(WEEKDAYS[midnight.weekday()]):
            yield Period(*(to_utc(midnight + timedelta(minutes=minutes), zone) for minutes in span))
