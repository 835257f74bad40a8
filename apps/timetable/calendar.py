"""Weekly patterns turned into absolute times, and the dates that an activity skips taken out."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from timetabler_bridge.parsers import to_utc
from timetabler_bridge.states import WEEKDAYS, ActivityState, Pattern, Period, TermState
from timetabler_bridge.terms import week_starts as week_starts


def expand_pattern(pattern: Pattern, term: TermState, zone: ZoneInfo) -> list[Period]:
    """Return a pattern's occurrences. Each starts by the wall clock and lasts its minutes of real time."""
    starts, closed = week_starts(term), set(term.closed)
    offsets = [(WEEKDAYS.index(day) - term.first_day.weekday()) % 7 for day in pattern.days]
    days = sorted(starts[week - 1] + timedelta(days=offset) for week in pattern.weeks for offset in offsets)
    clock, length = time.fromisoformat(pattern.start), timedelta(minutes=pattern.minutes)
    instants = (to_utc(datetime.combine(day, clock), zone) for day in days if day not in closed)
    return [Period(start, start + length) for start in instants]


def local_date(period: Period, zone: ZoneInfo) -> date:
    """An occurrence is known by the date on which it starts."""
    return period.start.astimezone(zone).date()


def dates_of(activity: ActivityState, zone: ZoneInfo) -> set[date]:
    return {local_date(period, zone) for period in activity.occurrences}


def meetings_of(activity: ActivityState, term: TermState | None, zone: ZoneInfo) -> list[Period]:
    """Return the times that an activity would hold if it skipped nothing."""
    if activity.pattern and term:
        return expand_pattern(activity.pattern, term, zone)
    return sorted({*activity.occurrences, *activity.skipped}) if activity.skipped else activity.occurrences


def scheduled(activity: ActivityState, term: TermState | None, zone: ZoneInfo) -> ActivityState:
    """Give an activity the occurrences that it holds. A dated one keeps those that it skips beside them."""
    if not (activity.pattern or activity.skip or activity.skipped):
        return activity
    held, skipped = meetings_of(activity, term, zone), []
    if skip := set(activity.skip or ()):
        skipped = [period for period in held if local_date(period, zone) in skip]
        held = [period for period in held if local_date(period, zone) not in skip]
    return replace(activity, occurrences=held, skipped=[] if activity.pattern else skipped)
