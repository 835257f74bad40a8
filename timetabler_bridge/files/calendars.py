"""iCalendar files: parsing them, and turning each series, with its exceptions, into dated occurrences."""

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, cast
from zoneinfo import ZoneInfo

from icalendar import Calendar

from timetabler_bridge.errors import Invalid
from timetabler_bridge.files.cells import IsKnown, nothing_is_known, read_rooms
from timetabler_bridge.files.content import decode
from timetabler_bridge.files.events import Event, listed
from timetabler_bridge.parsers import check_year, printable
from timetabler_bridge.rrule import local_starts, read_rule, read_until
from timetabler_bridge.states import MAX_OCCURRENCES

HORIZON = timedelta(days=365)
FOR_EVER_YEAR = 2099
UNTITLED = "Untitled"
Instance = tuple[Event, datetime, datetime]


def parse_calendars(content: bytes, encoding: str | None) -> list[Any]:
    # A line may be folded in the middle of a letter.
    text = unicodedata.normalize("NFC", decode(re.sub(rb"\r?\n[ \t]", b"", content), encoding)).strip()
    if not text.upper().endswith("END:VCALENDAR"):
        raise Invalid("file", "The calendar is cut short: its last line must be END:VCALENDAR")
    lines = "\n".join(line.rstrip() for line in re.split(r"[\r\n]+", text))
    try:
        with warnings.catch_warnings(action="ignore"):  # Of zones that it guesses. `Zones` decides those.
            calendars: list[Any] = Calendar.from_ical(lines.encode(), multiple=True)
    except Exception as error:  # Mostly a ValueError, but a damaged VTIMEZONE raises what it runs into.
        raise Invalid("file", f"Is not valid iCalendar: {printable(str(error))}") from None
    if not calendars:
        raise Invalid("file", "Is not valid iCalendar: a BEGIN line has no END")
    return calendars


class SeriesReader:
    """`check_repeats` is told how many occurrences the rules have given so far, and may refuse the file."""

    def __init__(
        self,
        separator: str | None,
        horizon: date | None,
        check_repeats: Callable[[int], None],
        is_known_room: IsKnown = nothing_is_known,
    ) -> None:
        self.separator, self.horizon, self.check_repeats = separator, horizon, check_repeats
        self.oddities: dict[str, list[str]] = defaultdict(list)
        self.is_known_room = is_known_room
        self.horizons: dict[str, date] = {}
        self.fruitless = False
        self.repeats = 0

    def read(self, events: Sequence[Event]) -> Iterator[dict[str, Any]]:
        """Read the events that share a UID. Of several versions of one, the highest SEQUENCE counts."""
        by_sequence = sorted(events, key=lambda event: event.sequence)
        edits = {event.replaces: event for event in by_sequence if event.replaces}
        masters = [event for event in by_sequence if not event.replaces]
        masters = [event for event in masters if event.sequence == masters[-1].sequence]
        if masters and all(master.cancelled for master in masters):
            self.oddities["Cancelled events, left out"].append(masters[0].place)
            return
        instances = [each for master in masters for each in self._instances(master, edits)]
        instances += [(edit, edit.start, edit.end_of(edit.start)) for edit in edits.values()]
        parts: dict[tuple[str, tuple[str, ...]], set[tuple[datetime, datetime]]] = defaultdict(set)
        rooms = {
            event: tuple(read_rooms(event.text("LOCATION"), self.separator, self.is_known_room))
            for event in events
        }
        for event, start, end in instances:
            if not event.cancelled:
                periods = parts[event.text("SUMMARY") or UNTITLED, rooms[event]]
                if (start := _utc(start)) < end:  # A deadline has no length, and holds no room.
                    periods.add((start, end))
        for (name, locations), periods in parts.items():
            for occurrences in _without_overlaps(sorted(periods)):
                yield {"name": name, "locations": list(locations), "occurrences": occurrences}

    def _instances(self, master: Event, edits: dict[datetime, Event]) -> Iterator[Instance]:
        excluded = master.moments("EXDATE")
        instants = {_utc(each) for each in excluded if isinstance(each, datetime)}
        days = {each for each in excluded if not isinstance(each, datetime)}
        onward = sorted((at for at, edit in edits.items() if edit.and_future), reverse=True)
        by_day = {edit.replaces_day: at for at, edit in edits.items() if edit.replaces_day}
        ends = dict.fromkeys([master.start, *self._by_rule(master)]) | master.added()
        for start, end in ends.items():
            instant = by_day.get(start.date()) or _utc(start)
            if _utc(start) in instants or start.date() in days:
                edits.pop(instant, None)
            elif instant not in edits:
                since = next((at for at in onward if at < instant and at in edits), None)
                model = edits[since] if since else master
                if since:  # By the wall clock, so that the move holds across a change of the clocks.
                    start += model.start.astimezone(start.tzinfo) - since.astimezone(start.tzinfo)
                yield model, start, end or model.end_of(start)

    def _by_rule(self, master: Event) -> Iterator[datetime]:
        if "EXRULE" in master.component:
            raise Invalid("EXRULE", "Is no longer part of iCalendar. Export the calendar with EXDATE")
        zone, first = master.start.tzinfo, master.start.replace(tzinfo=None)
        for rule in listed(master.component.get("RRULE")):
            parts = read_rule(rule.to_ical().decode())
            count = int(parts.pop("COUNT", "0")[:9])
            last = parts.pop("UNTIL", "9999")  # A year out of range is how some programs say "for ever".
            until = read_until(last, cast(ZoneInfo, zone)) if int(last[:4]) < FOR_EVER_YEAR else None
            if not (count or until):
                self.horizons[master.place] = self.horizon or first.date() + HORIZON
                until = _utc(datetime.combine(self.horizons[master.place], time.max, zone))
            found = 1  # DTSTART always counts as the first.
            for local in local_starts(parts, first):
                if found == count or (until and _utc(local.replace(tzinfo=zone)) > until):
                    break
                if local > first:
                    found += 1
                    if max(found, count) > MAX_OCCURRENCES:
                        raise Invalid("RRULE", f"Must end within {MAX_OCCURRENCES} occurrences")
                    check_year(local, "RRULE")
                    self.repeats += 1
                    self.check_repeats(self.repeats)
                    yield local.replace(tzinfo=zone)
            else:
                self.fruitless = True
                raise Invalid("RRULE", "Names days that never come")


def _utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC)


def _without_overlaps(periods: Sequence[tuple[datetime, datetime]]) -> list[list[dict[str, str]]]:
    """An instance that was moved onto another is a clash to be shown, so it is set apart."""
    lanes: list[list[tuple[datetime, datetime]]] = [[]]
    for start, end in periods:
        lane = next((lane for lane in lanes if not lane or lane[-1][1] <= start), None)
        if lane is None:
            lanes.append(lane := [])
        lane.append((start, end))
    return [[{"start": start.isoformat(), "end": end.isoformat()} for start, end in lane] for lane in lanes]
