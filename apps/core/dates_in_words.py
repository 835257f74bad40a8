"""Days and times as a screen says them."""

import calendar
from collections.abc import Iterable

from timetabler_bridge.dates_in_words import day_in_words as day_in_words
from timetabler_bridge.dates_in_words import period_in_words as period_in_words
from timetabler_bridge.states import WEEKDAYS


def listed(words: Iterable[object]) -> str:
    """Give "a, b and c"."""
    *others, last = [str(word) for word in words] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def weekdays_in_words(days: Iterable[str]) -> str:
    """Give "Mondays and Wednesdays" for "mon" and "wed"."""
    chosen = set(days)
    return listed(f"{calendar.day_name[index]}s" for index, day in enumerate(WEEKDAYS) if day in chosen)
