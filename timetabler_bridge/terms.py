"""A term's numbered weeks, which both sides count alike."""

from datetime import date, timedelta
from itertools import count, islice

from timetabler_bridge.states import TermState


def week_starts(term: TermState) -> list[date]:
    """Return the first day of week 1, of week 2, and so on."""
    breaks = set(term.breaks)
    every_week = (term.first_day + timedelta(weeks=weeks) for weeks in count())
    return list(islice((day for day in every_week if day not in breaks), term.weeks))
