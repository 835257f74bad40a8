"""The dates of a series whose start, end or rule is changed, and which of the old ones each stands for."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import UNSET
from msgspec.structs import replace

from apps.booking.bodies import BookingPatch
from apps.booking.series.recurrence import MAX_SERIES, expand_series, wall_clock, with_count
from apps.booking.slots import Series
from apps.core.errors import Invalid
from timetabler_bridge.parsers import parse_instant, parse_moment, parse_period
from timetabler_bridge.rrule import read_rule

ONCE = "FREQ=DAILY;COUNT=1"


def timed(series: Series, start: str, end: str, rule: str, zone: ZoneInfo, since: date = date.min) -> Series:
    """Give a series the dates that a start, an end and a rule make, counted from `since`."""
    first = parse_period(start, end, zone)
    written = wall_clock(parse_moment(start, "start"), zone), wall_clock(parse_moment(end, "end"), zone)
    periods = expand_series(first, rule, zone, written=written[0], written_end=written[1], counted_from=since)
    if written[0].date() < since:
        ahead, first = min(periods) - written[0].date(), periods[min(periods)]
        written = written[0] + ahead, written[1] + ahead
    is_plain = written == (wall_clock(first.start, zone), wall_clock(first.end, zone))
    timing = {"start": first.start, "end": first.end, "wall_clock": None if is_plain else written}
    return replace(series, rrule=rule, periods=periods, **timing)


def retimed(old: Series, patch: BookingPatch, since: date, zone: ZoneInfo) -> tuple[Series, date]:
    """Give a series as a patch times it from `since` on, and the day before which its dates are the old."""
    start, end = _first_times(old, patch, zone)
    first_day = wall_clock(parse_moment(start, "start"), zone).date()
    rule = old.rrule if patch.rrule is UNSET else patch.rrule or ""
    if old.rrule:
        # Dates that an earlier rule gave are replaced only by a start that reaches back to their week.
        begins, reached = _written(old, zone)[0].date(), round_of(first_day, old.rrule)
        since = max(since, reached if reached < round_of(begins, old.rrule) else min(first_day, begins))
    staying = {day: period for day, period in old.periods.items() if day < since}
    if first_day > max(staying, default=date.min) and patch.start is not UNSET:
        since = min(since, first_day)  # Such as the Wednesday before the Thursday that it replaces.
    if staying:
        rule = rule or ONCE
    if count := _count_of(rule):
        if count == _count_of(old.rrule):
            count = len(old.periods) - len(staying)
        elif first_day < since:
            count = sum(day >= since for day in timed(old, start, end, rule, zone).periods)
        if not count:
            raise Invalid("from", "The series has no date on or after that day")
        rule = with_count(rule, count)
    new = timed(old, start, end, rule, zone, since if rule else date.min)
    if len(staying) + len(new.periods) > MAX_SERIES:
        raise Invalid("rrule", f"Must end within {MAX_SERIES} occurrences, with the earlier dates")
    return replace(new, periods=staying | new.periods), since


def counterparts(gone: Iterable[date], come: Iterable[date], rule: str) -> dict[date, date]:
    """Give for each new date the old one that it stands for, where a week has gained as many as it lost."""
    if not rule:
        return dict(zip(come, gone, strict=False))
    rounds: dict[date, tuple[list[date], list[date]]] = defaultdict(lambda: ([], []))
    for side, days in enumerate((come, gone)):
        for day in sorted(days):
            rounds[round_of(day, rule)][side].append(day)
    pairs = (zip(new, old, strict=True) for new, old in rounds.values() if len(new) == len(old))
    return {new: old for each in pairs for new, old in each}


def round_of(day: date, rule: str) -> date:
    """Give the first day of a date's week or, for a rule that repeats more slowly, of its month or year."""
    if "MONTHLY" in rule.upper():
        return day.replace(day=1)
    return day.replace(month=1, day=1) if "YEARLY" in rule.upper() else day - timedelta(day.weekday())


def _first_times(old: Series, patch: BookingPatch, zone: ZoneInfo) -> tuple[str, str]:
    """A start alone keeps the length. An end alone is that of the last date to begin before it."""
    start, end = _written(old, zone)
    if patch.start is not UNSET:
        if patch.end is not UNSET:
            return patch.start, patch.end
        moved = parse_instant(patch.start, zone, "start")
        if not old.rrule or end <= start:
            return patch.start, (moved + (old.end - old.start)).isoformat()
        return patch.start, (wall_clock(parse_moment(patch.start, "start"), zone) + (end - start)).isoformat()
    if patch.end is not UNSET:
        if not old.rrule:
            return old.start.isoformat(), patch.end
        ended = parse_instant(patch.end, zone, "end")
        begun = max((each.start for each in old.periods.values() if each.start < ended), default=old.start)
        length = wall_clock(parse_moment(patch.end, "end"), zone) - wall_clock(begun, zone)
        return start.isoformat(), (start + length).isoformat()
    start, end = old.wall_clock or (old.start, old.end)
    return start.isoformat(), end.isoformat()


def _written(series: Series, zone: ZoneInfo) -> tuple[datetime, datetime]:
    return series.wall_clock or (wall_clock(series.start, zone), wall_clock(series.end, zone))


def _count_of(rule: str) -> int:
    return int(read_rule(rule).get("COUNT", 0)) if rule else 0
