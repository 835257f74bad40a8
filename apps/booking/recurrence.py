"""An RFC 5545 rule turned into occurrences, in bounded time."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

from apps.core.errors import Invalid
from timetabler_bridge.parsers import check_year, to_utc
from timetabler_bridge.rrule import local_starts, read_rule, read_until
from timetabler_bridge.states import Period

MAX_SERIES = 1000


def expand_series(first: Period, rule: str, zone: ZoneInfo, *, written: datetime) -> dict[date, Period]:
    """Return each occurrence by its local date. All keep the first's wall-clock start and its length.

    `written` is the start as it was given. If the clocks skip that time, only the first occurrence moves.
    """
    wall_clock = written.astimezone(zone) if written.tzinfo else written
    local_start = wall_clock.replace(tzinfo=None, microsecond=0)
    if not rule:
        return {local_start.date(): first}
    parts = read_rule(rule)
    if ("COUNT" in parts) == ("UNTIL" in parts):
        raise Invalid("rrule", "Must end, with either COUNT or UNTIL")
    count = int(parts.pop("COUNT", 0))
    until = read_until(parts.pop("UNTIL"), zone) if "UNTIL" in parts else None
    series: dict[date, Period] = {}
    for local in local_starts(parts, local_start):
        start = first.start if local == local_start else to_utc(local, zone)
        if until and start > until:
            break
        if max(count, len(series) + 1) > MAX_SERIES:
            raise Invalid("rrule", f"Must end within {MAX_SERIES} occurrences")
        check_year(local, "rrule")
        series[local.date()] = Period(start, start + (first.end - first.start))
        if len(series) == count:
            break
    if len(series) < max(count, 1):
        raise Invalid("rrule", "Gives too few occurrences" if series else "Gives no occurrence")
    return series
