"""An RFC 5545 rule turned into occurrences, in bounded time."""

import re
from datetime import date, datetime
from zoneinfo import ZoneInfo

from apps.core.errors import Invalid
from timetabler_bridge.parsers import check_year, to_utc
from timetabler_bridge.rrule import local_starts, read_rule, read_until
from timetabler_bridge.states import Period

MAX_SERIES = 1000


def wall_clock(moment: datetime, zone: ZoneInfo) -> datetime:
    """Give a time as the zone's clocks show it. One with no offset stays as it was written."""
    return (moment.astimezone(zone) if moment.tzinfo else moment).replace(tzinfo=None, microsecond=0)


def expand_series(
    first: Period,
    rule: str,
    zone: ZoneInfo,
    *,
    written: datetime,
    written_end: datetime | None = None,
    counted_from: date = date.min,
) -> dict[date, Period]:
    """Return each occurrence by its local date. All keep the first's wall-clock start and end.

    `written` and `written_end` are those two as they were given. If the clocks skip such a time, only the
    first occurrence moves. Dates before `counted_from` are passed over, and use up none of a COUNT.
    """
    local_start = wall_clock(written, zone)
    if not rule:
        return {local_start.date(): first}
    parts = read_rule(rule)
    if ("COUNT" in parts) == ("UNTIL" in parts):
        raise Invalid("rrule", "Must end, with either COUNT or UNTIL")
    count = int(parts.pop("COUNT", 0))
    until = read_until(parts.pop("UNTIL"), zone) if "UNTIL" in parts else None
    on_the_clock = wall_clock(written_end or first.end, zone) - local_start
    series: dict[date, Period] = {}
    for local in local_starts(parts, local_start):
        start = first.start if local == local_start else to_utc(local, zone)
        if until and start > until:
            break
        if local.date() < counted_from:
            continue
        if max(count, len(series) + 1) > MAX_SERIES:
            raise Invalid("rrule", f"Must end within {MAX_SERIES} occurrences")
        check_year(local, "rrule")
        end = first.end if local == local_start else to_utc(local + on_the_clock, zone)
        # A start that the clocks skip is put forward, perhaps past its end. It then keeps its length.
        series[local.date()] = Period(start, end if end > start else start + (first.end - first.start))
        if len(series) == count:
            break
    if len(series) < max(count, 1):
        raise Invalid("rrule", "Gives too few occurrences" if series else "Gives no occurrence")
    return series


def with_count(rule: str, count: int) -> str:
    return re.sub(r"(?i)(?<=COUNT=)\d+", str(count), rule)
