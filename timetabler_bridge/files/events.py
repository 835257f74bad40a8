"""One VEVENT's properties, with each time in the zone that the file means."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

from timetabler_bridge.errors import Invalid
from timetabler_bridge.files.zones import Zones, values_of
from timetabler_bridge.parsers import check_year, printable
from timetabler_bridge.states import LONGEST_OCCURRENCE, MAX_OCCURRENCE_DAYS

AS_WRITTEN = "X-AS-WRITTEN-"  # Before the name of a property's copy that icalendar leaves as text.
NOMINAL = re.compile(r"P(?:(\d+)W)?(?:(\d+)D)?")
TIMING = {"DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID", "SEQUENCE"}


class Event:
    """`withdrawn` says that the whole calendar is a cancellation."""

    def __init__(self, place: str, component: Any, zones: Zones, withdrawn: bool = False) -> None:
        self.place, self.component, self.zones, self.withdrawn = place, component, zones, withdrawn
        for name, message in component.errors:
            if name is None or name.upper() in TIMING:
                raise Invalid(name or "line", printable(str(message)))
        self.uid = self.text("UID")
        self.sequence = max(values_of(component.get("SEQUENCE")), default=0)
        self.cancelled = withdrawn or self.text("STATUS").upper() in ("CANCELLED", "CANCELED")
        self.replaces = self._moment("RECURRENCE-ID")
        reach = str(component["RECURRENCE-ID"].params.get("RANGE", "")).upper() if self.replaces else ""
        if reach not in ("", "THISANDFUTURE"):
            raise Invalid("RECURRENCE-ID", "Its RANGE can only be THISANDFUTURE")
        self.and_future = bool(reach)
        own = self._moment("DTSTART")
        # A cancellation need only name what it cancels.
        written = own or self.replaces or (date(2000, 1, 1) if self.cancelled else None)
        if written is None:
            raise Invalid("DTSTART", "Is missing")
        self.all_day = not isinstance(written, datetime)
        self.floats = isinstance(written, datetime) and not written.tzinfo
        self.has_start, self.start = bool(own), self.instant(written)
        self.days, self.rest = self._length() if own or self.replaces else (timedelta(), timedelta())

    def text(self, name: str) -> str:
        return ", ".join(self.texts(name))

    def texts(self, name: str) -> list[str]:
        return [str(value).strip() for value in values_of(self.component.get(name))]

    def instant(self, value: date, zone: tzinfo | None = None) -> datetime:
        """A day is that of the place whose rooms it takes. A time with no zone takes the one given."""
        if not isinstance(value, datetime):
            return datetime.combine(value, time(), self.zones.local)
        return value if value.tzinfo else value.replace(tzinfo=zone or self.zones.floating)

    def end_of(self, start: datetime) -> datetime:
        """Whole days go by the wall clock, and the rest is real time."""
        return (start + self.days).astimezone(UTC) + self.rest

    def moments(self, name: str) -> list[date]:
        """Give each value in the form that it was written in: a date, or a time with or without a zone."""
        return [self._zoned(name, value, zone) for value, zone in self._values(name)]

    def added(self) -> dict[datetime, datetime | None]:
        """Return each start that RDATE adds, with its end if it has one of its own."""
        added: dict[datetime, datetime | None] = {}
        texts = (text for line in self.texts(f"{AS_WRITTEN}RDATE") if line for text in line.split(","))
        for value, zone in self._values("RDATE"):
            text = next(texts, "")
            first, last = value if isinstance(value, tuple) else (value, None)
            start = self._in_series(self._zoned("RDATE", first, zone))
            if isinstance(last, timedelta):
                length, days = _checked("RDATE", last), _whole_days(text)
                added[start] = (start + days).astimezone(UTC) + length - days
            else:
                added[start] = last and self._in_series(self._zoned("RDATE", last, zone)).astimezone(UTC)
        return added

    def _in_series(self, value: date) -> datetime:
        if not isinstance(value, datetime):
            return datetime.combine(value, self.start.timetz())
        return self.instant(value, self.start.tzinfo)

    def _length(self) -> tuple[timedelta, timedelta]:
        duration = next((value for value, _ in self._values("DURATION")), timedelta())
        written = self._moment("DTEND")
        end = self.instant(written, self.start.tzinfo) if written else None
        if self.all_day:  # Some programs end a single day as it starts.
            length = _checked("DTEND", end - self.start) if end else _checked("DURATION", duration)
            return length or timedelta(days=1), timedelta()
        if end:
            return timedelta(), _checked("DTEND", end.astimezone(UTC) - self.start.astimezone(UTC))
        _checked("DURATION", duration)
        days = _whole_days(self.text(f"{AS_WRITTEN}DURATION"))
        return days, duration - days

    def _values(self, name: str) -> list[tuple[Any, str | None]]:
        try:
            return [
                (each.dt, line.params.get("TZID"))
                for line in values_of(self.component.get(name))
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
        return (
            value.replace(tzinfo=self.zones.named(str(zone)))
            if zone and isinstance(value, datetime)
            else value
        )


def _whole_days(duration: str) -> timedelta:
    """icalendar reads P1D and PT24H alike, but only the first goes by the wall clock."""
    weeks, days = match.groups("0") if (match := NOMINAL.search(duration.upper())) else ("0", "0")
    return timedelta(weeks=int(weeks), days=int(days))


def _checked(name: str, length: object) -> timedelta:
    if not isinstance(length, timedelta) or not timedelta() <= length <= LONGEST_OCCURRENCE:
        raise Invalid(name, f"The end must be after the start, and within {MAX_OCCURRENCE_DAYS} days of it")
    return length
