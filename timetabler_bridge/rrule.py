"""RFC 5545 recurrence rules of at most one occurrence a day, read strictly and run in bounded time."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from dateutil.rrule import rrulestr

from timetabler_bridge.errors import Invalid
from timetabler_bridge.parsers import check_year, read_moment, to_utc

# dateutil looks for a date that never comes (30 February) until the year 9999. The calendar repeats
# every 400 years, so we run the rule in its last full cycle, where that search is short.
YEAR_SHIFT = 7600


def _list_of(item: str) -> str:
    return rf"(?:{item})(?:,(?:{item}))*"


WEEKDAY = "MO|TU|WE|TH|FR|SA|SU"
UP_TO_53 = r"[+-]?(?:0?[1-9]|[1-4]\d|5[0-3])"
UP_TO_366 = r"[+-]?(?:[1-9]\d?|[12]\d\d|3[0-5]\d|36[0-6])"
PARTS = {
    "FREQ": "DAILY|WEEKLY|MONTHLY|YEARLY",
    "INTERVAL": r"[1-9]\d{0,3}",
    "COUNT": r"[1-9]\d*",
    "UNTIL": r"\d{8}(?:T\d{6}Z?)?",
    "WKST": WEEKDAY,
    "BYDAY": _list_of(f"(?:{UP_TO_53})?(?:{WEEKDAY})"),
    "BYMONTHDAY": _list_of(r"[+-]?(?:0?[1-9]|[12]\d|3[01])"),
    "BYMONTH": _list_of("0?[1-9]|1[0-2]"),
    "BYWEEKNO": _list_of(UP_TO_53),
    "BYYEARDAY": _list_of(UP_TO_366),
    "BYSETPOS": _list_of(UP_TO_366),
    "BYHOUR": r"[01]?\d|2[0-3]",
    "BYMINUTE": r"[0-5]?\d",
    "BYSECOND": r"[0-5]?\d",
}


def read_rule(rule: str) -> dict[str, str]:
    parts: dict[str, str] = {}
    for part in rule.strip().upper().removeprefix("RRULE:").rstrip(";").split(";"):
        name, _, value = part.partition("=")
        if name not in PARTS or name in parts:
            raise Invalid(
                "rrule", f"Takes each of these parts at most once, and no other: {', '.join(PARTS)}"
            )
        if not re.fullmatch(PARTS[name], value, re.ASCII):
            raise Invalid("rrule", f"{name} is not valid, or would give more than one occurrence a day")
        parts[name] = value
    if "FREQ" not in parts:
        raise Invalid("rrule", "Needs FREQ")
    if "BYSETPOS" in parts and parts["FREQ"] == "DAILY":
        raise Invalid("rrule", "BYSETPOS has no meaning in a daily rule")
    return parts


def read_until(text: str, zone: ZoneInfo) -> datetime:
    try:
        until = read_moment(text if "T" in text else f"{text}T235959")
    except ValueError:
        raise Invalid("rrule", "UNTIL is not a date") from None
    check_year(until, "rrule")
    return to_utc(until, zone)


def local_starts(parts: dict[str, str], first: datetime) -> Iterator[datetime]:
    """Run a rule from which the caller has taken its COUNT and UNTIL."""
    parts, begin, weekdays = _with_one_form_of_day(parts), first, WEEKDAY.split("|")
    if parts["FREQ"] == "WEEKLY" and "BYSETPOS" in parts:
        # dateutil counts the first week's positions from the start, and not from that week's first day.
        parts = {"BYDAY": weekdays[first.weekday()]} | parts
        begin -= timedelta(days=(first.weekday() - weekdays.index(parts.get("WKST", "MO"))) % 7)
    text = ";".join(f"{name}={value}" for name, value in parts.items())
    try:
        for shifted in rrulestr(text, dtstart=begin.replace(year=begin.year + YEAR_SHIFT)):
            if (start := shifted.replace(year=shifted.year - YEAR_SHIFT)) >= first:
                yield start
    except IndexError:  # dateutil's answer to such as the 53rd Monday of a month.
        raise Invalid("rrule", "BYDAY names a week that does not exist") from None
    except ValueError:  # Its last week ran past the year 9999.
        return


def _with_one_form_of_day(parts: dict[str, str]) -> dict[str, str]:
    """dateutil wants a day to fit both kinds in BYDAY=1MO,FR. So number the Fridays too."""
    days = parts.get("BYDAY", "").split(",")
    numbered = [day for day in days if not day.isalpha()]
    if parts["FREQ"] in ("DAILY", "WEEKLY") or len(numbered) in (0, len(days)):
        return parts
    weeks = range(1, 6 if parts["FREQ"] == "MONTHLY" or "BYMONTH" in parts else 54)
    every = [f"{week}{day}" for day in days if day.isalpha() for week in weeks]
    return parts | {"BYDAY": ",".join(numbered + every)}
