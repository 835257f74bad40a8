"""Local days and their hours, as instants. A day has 23 or 25 of them when the clocks change."""

from datetime import date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from timetabler_bridge.parsers import to_utc
from timetabler_bridge.periods import midnight
from timetabler_bridge.states import Period


def whole_day(day: date, zone: ZoneInfo) -> Period:
    return Period(midnight(day, zone), midnight(day + timedelta(1), zone))


def hours_of(day: date, zone: ZoneInfo) -> list[Period]:
    """Cut a day wherever its clock reads a whole hour."""
    whole = whole_day(day, zone)
    cuts = {whole.start, whole.end}
    for hour in range(24):
        first, second = (to_utc(datetime.combine(day, time(hour, fold=fold)), zone) for fold in (0, 1))
        cuts |= {first, max(first, second)}  # The second reading of an hour that is skipped is earlier.
    return [Period(*pair) for pair in pairwise(sorted(cuts))]


def clock_change(day: Period) -> str:
    longer = day.end - day.start - timedelta(days=1)
    return "" if not longer else "Clocks go back" if longer > timedelta() else "Clocks go forward"
