"""iCalendar files, as icalendar's components, once the slips of common exporters are mended."""

import re
import unicodedata
import warnings
from collections.abc import Iterator
from typing import Any

from icalendar import Calendar

from timetabler_bridge.errors import Invalid
from timetabler_bridge.files.content import decode
from timetabler_bridge.files.events import AS_WRITTEN
from timetabler_bridge.parsers import printable

TIMING_LINE = re.compile(
    r"(DTSTART|DTEND|RECURRENCE-ID|DURATION|RRULE|RDATE|EXDATE)(;.*)?:([^:]*)", re.IGNORECASE
)
BARE_ZONE = re.compile(r';TZID=([^";]+)', re.IGNORECASE)
FOLD = r"\r?\n[ \t]"


def parse_calendars(content: bytes, encoding: str | None) -> list[Any]:
    # A line may be folded in the middle of a letter.
    text = re.sub(FOLD, "", decode(re.sub(FOLD.encode(), b"", content), encoding))
    text = unicodedata.normalize("NFC", text).strip()
    if not text.upper().endswith("END:VCALENDAR"):
        raise Invalid("file", "The calendar is cut short: its last line must be END:VCALENDAR")
    lines = "\n".join(each for line in re.split(r"[\r\n]+", text) for each in _mended(line.rstrip()))
    try:
        with warnings.catch_warnings(action="ignore"):  # Of zones that it guesses. `Zones` decides those.
            calendars: list[Any] = Calendar.from_ical(lines.encode(), multiple=True)
    except Exception as error:  # Mostly a ValueError, but a damaged VTIMEZONE raises what it runs into.
        raise Invalid("file", f"Is not valid iCalendar: {printable(str(error))}") from None
    if not calendars:
        raise Invalid("file", "Is not valid iCalendar: a BEGIN line has no END")
    return calendars


def _mended(line: str) -> Iterator[str]:
    if not (match := TIMING_LINE.fullmatch(line)):
        yield line
        return
    name, value = match[1].upper(), re.sub(r"\s", "", match[3]).strip(",").upper()
    # Outlook's names for zones hold colons and commas, and are not always quoted.
    parameters = BARE_ZONE.sub(lambda zone: ';TZID="{}"'.format(zone[1].replace("\\", "")), match[2] or "")
    if value or name.startswith("DT"):
        yield f"{name}{parameters}:{value}"
    if "Z" in value and re.search(r';TZID="(?![^"]*(?:UTC|GMT)")', parameters, re.IGNORECASE):
        yield f"{AS_WRITTEN}TWO-ZONES:{name}"
    if not value or name in ("DURATION", "RDATE"):
        yield f"{AS_WRITTEN}{name}:{value}"
