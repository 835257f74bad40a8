"""From some dates to the series that has them. A rule is found from the dates, whatever file gave them."""

import calendar
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from math import gcd
from typing import NamedTuple
from zoneinfo import ZoneInfo

from apps.booking.series.recurrence import MAX_SERIES, expand_series
from apps.core.errors import Invalid
from timetabler_bridge.parsers import parse_period
from timetabler_bridge.references import LocalRef
from timetabler_bridge.rrule import WEEKDAY
from timetabler_bridge.states import Period

DAY_CODES = WEEKDAY.split("|")


class BookingDate(NamedTuple):
    """An exception was changed by itself, and its `day` is the date that it was moved from."""

    start: datetime
    end: datetime
    day: date
    title: str
    resources: tuple[str, ...]
    is_exception: bool = False

    @property
    def period(self) -> Period:
        return Period(self.start, self.end)

    @property
    def is_shared(self) -> bool:
        return not LocalRef.matches(self.resources[0])


class Definition(NamedTuple):
    """A booking's first request. It skips the `exceptions`, which are asked for next."""

    title: str
    resources: tuple[str, ...]
    start: str
    end: str
    rrule: str | None = None
    skip: Sequence[date] = ()
    exceptions: Sequence[BookingDate] = ()


def into_bookings(dates: Sequence[BookingDate], zone: ZoneInfo) -> list[list[BookingDate]]:
    """Part one row's dates into as few bookings as can have them."""
    by_shape: dict[Hashable, list[BookingDate]] = defaultdict(list)
    for each in dates:
        if not each.is_exception:
            by_shape[_shape(each, zone)].append(each)
    groups = sorted(by_shape.values(), key=len, reverse=True)
    days = {each.day for each in groups[0]} if groups else set()
    for each in (each for each in dates if each.is_exception):
        if groups and each.day not in days and each.is_shared == groups[0][0].is_shared:
            groups[0].append(each)
            days.add(each.day)
        else:
            groups.append([each])
    return [
        part for group in groups for part in _within_limit(sorted(group, key=lambda each: each.day), zone)
    ]


def define(dates: Sequence[BookingDate], zone: ZoneInfo) -> Definition | None:
    """Give the series with the fewest skips that has these dates, in order of day, or None if none can."""
    if len(dates) == 1:
        [only] = dates
        return Definition(only.title, only.resources, only.start.isoformat(), only.end.isoformat())
    days = [each.day for each in dates]
    unmoved = [each for each in dates if each.start.astimezone(zone).date() == each.day]
    if not unmoved or len(set(days)) < len(days) or len(days) > MAX_SERIES:
        return None
    [((title, resources, clock, length), _)] = Counter(_shape(each, zone) for each in unmoved).most_common(1)
    written = datetime.combine(days[0], clock)
    start, end = written.isoformat(), (written + length).isoformat()
    best: tuple[str, dict[date, Period]] | None = None
    for pattern in _patterns(days):
        rule = f"{pattern};UNTIL={days[-1]:%Y%m%d}"
        with suppress(Invalid):  # It gives too many dates.
            periods = expand_series(parse_period(start, end, zone), rule, zone, written=written)
            if periods.keys() >= set(days) and (not best or len(periods) < len(best[1])):
                best = rule, periods
        if best and len(best[1]) == len(days):
            break
    if not best:
        return None
    rule, periods = best
    usual = {
        each.day
        for each in dates
        if (each.title, each.resources, each.period) == (title, resources, periods[each.day])
    }
    exceptions = [each for each in dates if each.day not in usual]
    return Definition(title, resources, start, end, rule, sorted(periods.keys() - usual), exceptions)


def _shape(each: BookingDate, zone: ZoneInfo) -> tuple[str, tuple[str, ...], time, timedelta]:
    """What the dates of one series have in common, by the wall clock."""
    start, end = (instant.astimezone(zone).replace(tzinfo=None) for instant in (each.start, each.end))
    return each.title, each.resources, start.time(), end - start


def _within_limit(dates: list[BookingDate], zone: ZoneInfo) -> Iterator[list[BookingDate]]:
    if len(dates) == 1:
        yield [dates[0]._replace(day=dates[0].start.astimezone(zone).date())]
    elif define(dates, zone):
        yield dates
    else:
        yield from _within_limit(dates[: len(dates) // 2], zone)
        yield from _within_limit(dates[len(dates) // 2 :], zone)


def _patterns(days: Sequence[date]) -> Iterator[str]:
    """Yield the rules that may give these days. Of two that fit as well, the earlier is the more natural."""
    first, weekdays = days[0], sorted({day.weekday() for day in days})
    codes = ",".join(DAY_CODES[weekday] for weekday in weekdays)
    weeks = gcd(*(((day - first).days + first.weekday()) // 7 for day in days))
    months = gcd(*((day.year - first.year) * 12 + day.month - first.month for day in days))
    if len(weekdays) < len(DAY_CODES):
        yield f"FREQ=WEEKLY{_every(weeks)};BYDAY={codes}"
    yield f"FREQ=DAILY{_every(gcd(*((day - first).days for day in days)))}"
    if len({day.day for day in days}) == 1:
        yield f"FREQ=MONTHLY{_every(months)};BYMONTHDAY={first.day}"
    if len(weekdays) == 1 and len({(day.day + 6) // 7 for day in days}) == 1:
        yield f"FREQ=MONTHLY{_every(months)};BYDAY={(first.day + 6) // 7}{codes}"
    if len(weekdays) == 1 and all(day.day + 7 > calendar.monthrange(day.year, day.month)[1] for day in days):
        yield f"FREQ=MONTHLY{_every(months)};BYDAY=-1{codes}"


def _every(interval: int) -> str:
    return f";INTERVAL={interval}" if interval > 1 else ""
