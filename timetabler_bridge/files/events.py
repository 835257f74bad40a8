"""One VEVENT's properties, with each time in the zone that the file means."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

from timetabler_bridge.errors import Invalid
from timetabler_bridge.parsers import check_year, printable
from timetabler_bridge.rrule import read_rule
from timetabler_bridge.states import LONGEST_OCCURRENCE, MAX_OCCURRENCE_DAYS

TIMING = {"DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID", "SEQUENCE"}


def listed(value: Any) -> list[Any]:
    """A property is missing, single or repeated."""
    return [] if value is None else value if isinstance(value, list) else [value]


class Zones:
    """icalendar reads an unknown zone as floating, and keeps one file's own zones for the next file."""

    def __init__(self, calendar: Any, floating: ZoneInfo) -> None:
        self.floating = floating
        self.defined = {str(zone.get("TZID")): zone for zone in calendar.walk("VTIMEZONE")}
        self.found: dict[str, tzinfo] = {}

    def named(self, name: str) -> tzinfo:
        if name not in self.found:
            self.found[name] = self._look_up(name)
        return self.found[name]

    def _look_up(self, name: str) -> tzinfo:
        # Some programs put a path of their own before the zone's name.
        for key in (WINDOWS_TO_OLSON.get(name, name), "/".join(name.split("/")[-2:])):
            with suppress(ZoneInfoNotFoundError, ValueError, OSError):
                return ZoneInfo(key)
        if name not in self.defined:
            raise Invalid("TZID", f"{printable(name)!r} is no IANA or Windows zone, and has no VTIMEZONE")
        for part in self.defined[name].subcomponents:
            for rule in listed(part.get("RRULE")):
                if read_rule(rule.to_ical().decode())["FREQ"] != "YEARLY":
                    raise Invalid("TZID", f"The rules of {printable(name)!r} must be yearly")
        try:
            zone: tzinfo = self.defined[name].to_tz(lookup_tzid=False)
        except ValueError:
            raise Invalid("TZID", f"The VTIMEZONE of {printable(name)!r} is not valid") from None
        return zone


class Event:
    def __init__(self, place: str, component: Any, zones: Zones) -> None:
        self.place, self.component, self.zones = place, component, zones
        for name, message in component.errors:
            if name is None or name.upper() in TIMING:
                raise Invalid(name or "line", printable(str(message)))
        self.uid = self.text("UID")
        self.sequence = max(listed(component.get("SEQUENCE")), default=0)
        self.cancelled = self.text("STATUS").upper() == "CANCELLED"
        replaced = self._moment("RECURRENCE-ID")
        written = self._moment("DTSTART") or replaced
        if written is None:
            raise Invalid("DTSTART", "Is missing")
        self.start = self._instant(written)
        self.replaces = self._instant(replaced).astimezone(UTC) if replaced else None
        self.replaces_day = None if isinstance(replaced, datetime) else replaced
        self.and_future = bool(replaced) and component["RECURRENCE-ID"].params.get("RANGE") == "THISANDFUTURE"
        self.days, self.rest = self._length(all_day=not isinstance(written, datetime))

    def text(self, name: str) -> str:
        return ", ".join(str(value).strip() for value in listed(self.component.get(name)))

    def end_of(self, start: datetime) -> datetime:
        """Whole days go by the wall clock, and the rest is real time."""
        return (start + self.days).astimezone(UTC) + self.rest

    def moments(self, name: str) -> list[date]:
        return [self._zoned(name, value, zone) for value, zone in self._values(name)]

    def added(self) -> dict[datetime, datetime | None]:
        """Return each start that RDATE adds, with its end if it has one of its own."""
        added: dict[datetime, datetime | None] = {}
        for value, zone in self._values("RDATE"):
            first, last = value if isinstance(value, tuple) else (value, None)
            day = self._zoned("RDATE", first, zone)
            start = day if isinstance(day, datetime) else datetime.combine(day, self.start.timetz())
            if isinstance(last, timedelta):
                added[start] = start.astimezone(UTC) + _checked("RDATE", last)
            else:
                added[start] = last and self._instant(self._zoned("RDATE", last, zone)).astimezone(UTC)
        return added

    def _length(self, *, all_day: bool) -> tuple[timedelta, timedelta]:
        duration = next((value for value, _ in self._values("DURATION")), timedelta())
        written = self._moment("DTEND")
        end = self._instant(written) if written else None
        if all_day:  # Some programs end a single day as it starts.
            length = _checked("DTEND", end - self.start) if end else _checked("DURATION", duration)
            return length or timedelta(days=1), timedelta()
        if end:
            return timedelta(), _checked("DTEND", end.astimezone(UTC) - self.start.astimezone(UTC))
        days = timedelta(days=_checked("DURATION", duration).days)
        return days, duration - days

    def _values(self, name: str) -> list[tuple[Any, str | None]]:
        try:
            return [
                (each.dt, line.params.get("TZID"))
                for line in listed(self.component.get(name))
                for each in getattr(line, "dts", [line])
            ]
        except (AttributeError, ValueError):
            raise Invalid(name, "Must be a date or a time") from None

    def _moment(self, name: str) -> date | None:
        moments = self.moments(name)
        if len(moments) > 1:
            raise Invalid(name, "Is given twice")
        return moments[0] if moments else None

    def _zoned(self, name: str, value: object, zone: str | None) -> date:
        if not isinstance(value, date):
            raise Invalid(name, "Must be a date, with or without a time")
        check_year(value, name)
        if not isinstance(value, datetime):
            return value
        if zone:
            return value.replace(tzinfo=self.zones.named(str(zone)))
        # An exception with no zone is in that of its series.
        default = self.zones.floating if name in ("DTSTART", "RECURRENCE-ID") else self.start.tzinfo
        return value if value.tzinfo else value.replace(tzinfo=default)

    def _instant(self, value: date) -> datetime:
        return value if isinstance(value, datetime) else datetime.combine(value, time(), self.zones.floating)


def _checked(name: str, length: object) -> timedelta:
    if not isinstance(length, timedelta) or not timedelta() <= length <= LONGEST_OCCURRENCE:
        raise Invalid(name, f"The end must be after the start, and within {MAX_OCCURRENCE_DAYS} days of it")
    return length
