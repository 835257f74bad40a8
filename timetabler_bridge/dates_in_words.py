"""Days and times as a screen or a refusal says them."""

import calendar
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from timetabler_bridge.periods import whole_days
from timetabler_bridge.states import WEEKDAYS, Period
from timetabler_bridge.words import listed


def day_in_words(day: date) -> str:
    """Give "Mon 8 Feb 2027"."""
    return f"{day:%a} {day.day} {day:%b %Y}"


def weekdays_in_words(days: Iterable[str]) -> str:
    """Give "Mondays and Wednesdays" for "mon" and "wed"."""
    chosen = set(days)
    return listed(f"{calendar.day_name[index]}s" for index, day in enumerate(WEEKDAYS) if day in chosen)


def period_in_words(start: datetime, end: datetime, zone: ZoneInfo) -> str:
    """Give "Mon 8 Feb 2027, 09:00 to 11:00". The end names its day if that is another."""
    first, last = start.astimezone(zone), end.astimezone(zone)
    if last.date() == first.date():
        until = _clock(last)
    elif last.time() == time() and last.date() == first.date() + timedelta(days=1):
        until = "24:00"
    else:
        until = f"{day_in_words(last)}, {_clock(last)}"
    return f"{day_in_words(first)}, {_clock(first)} to {until}"


def days_or_period_in_words(period: Period, zone: ZoneInfo) -> str:
    """Give whole days with no times, and with the last one included."""
    if days := whole_days(period, zone):
        return " to ".join(map(day_in_words, sorted(set(days))))
    return period_in_words(period.start, period.end, zone)


def _clock(local: datetime) -> str:
    """The second pass through an hour that the clocks repeat names its zone."""
    return (
        f"{local:%H:%M}" + (f":{local:%S}" if local.second else "") + (f" {local:%Z}" if local.fold else "")
    )
