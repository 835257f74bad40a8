"""Sets of time. Each list that is returned is in order, and no two of its periods overlap or touch."""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from timetabler_bridge.parsers import to_utc
from timetabler_bridge.states import Period


def union(periods: Iterable[Period]) -> list[Period]:
    joined: list[Period] = []
    for period in sorted(periods):
        if not joined or period.start > joined[-1].end:
            joined.append(period)
        elif period.end > joined[-1].end:
            joined[-1] = Period(joined[-1].start, period.end)
    return joined


def difference(periods: Iterable[Period], removed: Iterable[Period]) -> list[Period]:
    """Give the time that is in `periods` and not in `removed`."""
    left, holes = [], union(removed)[::-1]
    for period in union(periods):
        start = period.start
        while holes and holes[-1].start < period.end:
            if holes[-1].start > start:
                left.append(Period(start, holes[-1].start))
            start = max(start, holes[-1].end)
            if start >= period.end:
                break  # The hole may reach into the next period too.
            holes.pop()
        if start < period.end:
            left.append(Period(start, period.end))
    return left


def midnight(day: date, zone: ZoneInfo) -> datetime:
    return to_utc(datetime.combine(day, time()), zone)


def whole_days(period: Period, zone: ZoneInfo) -> tuple[date, date] | None:
    """Give the first and the last day of a period that runs from midnight to midnight."""
    first, after = (instant.astimezone(zone).date() for instant in (period.start, period.end))
    is_whole = period == Period(midnight(first, zone), midnight(after, zone))
    return (first, after - timedelta(days=1)) if is_whole else None
