"""iCalendar files. A series is one activity, and so is each part of it that has other rooms or a new name."""

import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, cast
from zoneinfo import ZoneInfo

from icalendar import Calendar

from apps.core.errors import Invalid
from apps.core.parsing import check_year, printable
from apps.core.rules import local_starts, read_rule, read_until
from apps.timetable.imports.cells import read_rooms
from apps.timetable.imports.drafts import Draft, Options, check_allocations, decode
from apps.timetable.imports.events import Event, Zones, listed
from timetabler_bridge.states import MAX_OCCURRENCES

HORIZON = timedelta(days=365)
FOR_EVER_YEAR = 2099
UNTITLED = "Untitled"

Instance = tuple[Event, datetime, datetime]


def read_calendar(content: bytes, options: Options, zone: ZoneInfo) -> Draft:
    draft = Draft()
    series: dict[str | int, list[Event]] = defaultdict(list)
    number = 0
    for calendar in _calendars(content, options):
        zones = Zones(calendar, zone)
        for component in calendar.walk("VEVENT"):
            number += 1
            with draft.checking(
                place := f"event {number} ({printable(str(component.get('SUMMARY', ''))[:40])})"
            ):
                event = Event(place, component, zones)
                series[event.uid or number].append(event)
    reader = SeriesReader(draft, options)
    for events in series.values():
        with draft.checking(events[0].place):
            reader.read(events)
        if reader.fruitless:  # Finding that out is slow, so a file gets one such search.
            draft.refuse_faults()
    for message, count in reader.oddities.items():
        draft.warn(count, message)
    if reader.horizons:
        first, last = min(reader.horizons), max(reader.horizons)
        when = f"on {last}" if first == last else f"a year on, between {first} and {last}"
        draft.warn(len(reader.horizons), f"Endless series, stopped at a horizon {when} (see --horizon)")
    return draft


def _calendars(content: bytes, options: Options) -> list[Any]:
    # A line may be folded in the middle of a letter.
    text = unicodedata.normalize("NFC", decode(re.sub(rb"\r?\n[ \t]", b"", content), options)).strip()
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
    def __init__(self, draft: Draft, options: Options) -> None:
        self.draft, self.options = draft, options
        self.oddities: Counter[str] = Counter()
        self.horizons: list[date] = []
        self.fruitless = False
        self.repeats = 0

    def read(self, events: Sequence[Event]) -> None:
        """Read the events that share a UID. Of several versions of one, the highest SEQUENCE stands."""
        by_sequence = sorted(events, key=lambda event: event.sequence)
        edits = {event.replaces: event for event in by_sequence if event.replaces}
        masters = [event for event in by_sequence if not event.replaces]
        masters = [event for event in masters if event.sequence == masters[-1].sequence]
        if masters and all(master.cancelled for master in masters):
            self.oddities["Cancelled events, left out"] += 1
            return
        instances = [each for master in masters for each in self._instances(master, edits)]
        instances += [(edit, edit.start, edit.end_of(edit.start)) for edit in edits.values()]
        parts: dict[tuple[str, tuple[str, ...]], set[tuple[datetime, datetime]]] = defaultdict(set)
        rooms = {event: tuple(read_rooms(event.text("LOCATION"), self.options.separator)) for event in events}
        for event, start, end in instances:
            if not event.cancelled:
                periods = parts[event.text("SUMMARY") or UNTITLED, rooms[event]]
                if (start := _utc(start)) < end:  # A deadline has no length, and holds no room.
                    periods.add((start, end))
        for (name, locations), periods in parts.items():
            for occurrences in _without_overlaps(sorted(periods)):
                state = {"name": name, "locations": list(locations), "occurrences": occurrences}
                self.draft.add(events[0].place, events[0].uid or None, state)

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
                self.horizons.append(self.options.horizon or first.date() + HORIZON)
                until = _utc(datetime.combine(self.horizons[-1], time.max, zone))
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
                    check_allocations(self.repeats)
                    yield local.replace(tzinfo=zone)
            else:
                self.fruitless = True
                raise Invalid("RRULE", "Names days that never come")


def _utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC)


def _without_overlaps(periods: Sequence[tuple[datetime, datetime]]) -> list[list[dict[str, str]]]:
    """An instance that was moved onto another is a clash to be shown, so it goes in an activity apart."""
    lanes: list[list[tuple[datetime, datetime]]] = [[]]
    for start, end in periods:
        lane = next((lane for lane in lanes if not lane or lane[-1][1] <= start), None)
        if lane is None:
            lanes.append(lane := [])
        lane.append((start, end))
    return [[{"start": start.isoformat(), "end": end.isoformat()} for start, end in lane] for lane in lanes]
