"""The time zone that a calendar means by a name."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

from timetabler_bridge.errors import Invalid
from timetabler_bridge.parsers import printable
from timetabler_bridge.rrule import read_rule

DISPLAY_NAME = re.compile(r"\((?:UTC|GMT) ?(?:([-+])(\d\d?)[:.]?(\d\d))?\)(.*)", re.IGNORECASE)
# The places in Outlook's display names that are in the name of no IANA or Windows zone.
OTHER_PLACES = {
    "indiana east": "America/Indiana/Indianapolis",
    "baja california": "America/Tijuana",
    "brasilia": "America/Sao_Paulo",
    "salvador": "America/Bahia",
    "georgetown": "America/Guyana",
    "city of buenos aires": "America/Argentina/Buenos_Aires",
    "saint pierre and miquelon": "America/Miquelon",
    "turks and caicos": "America/Grand_Turk",
    "cabo verde is": "Atlantic/Cape_Verde",
    "west central africa": "Africa/Lagos",
    "izhevsk": "Europe/Samara",
    "port louis": "Indian/Mauritius",
    "ekaterinburg": "Asia/Yekaterinburg",
    "astana": "Asia/Almaty",
    "sri jayawardenepura": "Asia/Colombo",
    "yangon rangoon": "Asia/Yangon",
    "nuku alofa": "Pacific/Tongatapu",
    "coordinated universal time": "UTC",
}


def values_of(value: Any) -> list[Any]:
    """A property is missing, single or repeated."""
    return [] if value is None else value if isinstance(value, list) else [value]


class Zones:
    """icalendar reads an unknown zone as floating, and keeps one file's own zones for the next file."""

    def __init__(self, calendar: Any, local: ZoneInfo) -> None:
        self.local = local
        self.stated = next((str(name).strip() for name in values_of(calendar.get("X-WR-TIMEZONE"))), "")
        self.defined = {str(zone.get("TZID")).strip('"'): zone for zone in calendar.walk("VTIMEZONE")}
        self.found: dict[str, tzinfo] = {}

    @property
    def floating(self) -> tzinfo:
        """The zone of a time that has none."""
        return self.named(self.stated, "X-WR-TIMEZONE") if self.stated else self.local

    def named(self, name: str, field: str = "TZID") -> tzinfo:
        if name not in self.found:
            self.found[name] = self._look_up(name, field)
        return self.found[name]

    def _look_up(self, name: str, field: str) -> tzinfo:
        if name.lower() == "tzone://microsoft/utc":
            return UTC
        # Some programs put a path of their own before the zone's name.
        for key in (WINDOWS_TO_OLSON.get(name, name), *("/".join(name.split("/")[-n:]) for n in (2, 3))):
            with suppress(ZoneInfoNotFoundError, ValueError, OSError):
                return ZoneInfo(key)
        if name not in self.defined:
            if shown := _by_display_name(name):
                return shown
            raise Invalid(field, f"{printable(name)!r} is no IANA or Windows zone, and has no VTIMEZONE")
        for part in self.defined[name].subcomponents:
            for rule in values_of(part.get("RRULE")):
                if read_rule(rule.to_ical().decode())["FREQ"] != "YEARLY":
                    raise Invalid("TZID", f"The rules of {printable(name)!r} must be yearly")
        try:
            zone: tzinfo = self.defined[name].to_tz(lookup_tzid=False)
        except ValueError:
            raise Invalid("TZID", f"The VTIMEZONE of {printable(name)!r} is not valid") from None
        return zone


def _by_display_name(name: str) -> tzinfo | None:
    """Outlook lists places after their standard offset. Take the first whose zone has that offset."""
    if not (match := DISPLAY_NAME.fullmatch(name)):
        return None
    sign, hours, minutes, places = match.groups("")
    offset = timedelta(hours=int(sign + hours or 0), minutes=int(sign + minutes or 0))
    year = datetime.now(UTC).year
    for place in re.split(r"[,;/:]", places):
        if key := _places().get(_plain(re.sub(r" Time \(.*", " Standard Time", place))):
            zone = ZoneInfo(key)
            if offset in (datetime(year, month, 15, tzinfo=zone).utcoffset() for month in (1, 7)):
                return zone
    is_fixed = re.fullmatch(r" ?(?:Coordinated Universal Time[-+]\d\d|International Date Line West)", places)
    return timezone(offset) if is_fixed and abs(offset) < timedelta(days=1) else None


@cache
def _places() -> dict[str, str]:
    cities = {key.rpartition("/")[2]: key for key in sorted(available_timezones()) if "/" in key}
    regions = {name.removesuffix(" Standard Time"): key for name, key in WINDOWS_TO_OLSON.items()}
    return {_plain(name): key for name, key in (regions | WINDOWS_TO_OLSON | cities | OTHER_PLACES).items()}


def _plain(place: str) -> str:
    return re.sub(r"[\W_]+", " ", place.lower()).strip()
