"""Times that can be booked but may not be what was meant, so that a form asks first."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.parsers import to_utc

# Whoever books a room for the hour that is under way knows that it has begun.
GRACE = timedelta(hours=1)


class Doubt(NamedTuple):
    """If there are `readings`, the user chooses one of them for the form's `field`."""

    text: str
    field: str = ""
    readings: Sequence[str] = ()


def clock_doubt(field: str, typed: datetime, zone: ZoneInfo) -> Doubt | None:
    """Notice a wall-clock time that the clocks skip or repeat. Its readings are in order of `fold`."""
    first, second = (to_utc(typed.replace(fold=fold), zone).astimezone(zone) for fold in (0, 1))
    if typed.tzinfo or first.utcoffset() == second.utcoffset():
        return None
    day = day_in_words(typed)
    if first.replace(tzinfo=None) != typed:
        skipped = f"The clocks go forward on {day}, so there is no {typed:%H:%M}."
        return Doubt(f"{skipped} It would {field} at {first:%H:%M}.")
    readings = [
        f"The first {first:%H:%M} ({first:%Z}), before the clocks go back",
        f"The second {second:%H:%M} ({second:%Z}), after they have gone back",
    ]
    return Doubt(
        f"The clocks go back on {day}, so {typed:%H:%M} comes twice. When does it {field}?", field, readings
    )


def past_doubt(start: datetime, zone: ZoneInfo, now: datetime) -> Doubt | None:
    if start >= now - GRACE:
        return None
    local = start.astimezone(zone)
    return Doubt(f"It would start in the past, on {day_in_words(local)} at {local:%H:%M}.")
