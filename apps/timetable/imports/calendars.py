"""iCalendar files. A series is one activity, and so is each part of it that has other rooms or a new name."""

from collections import defaultdict
from zoneinfo import ZoneInfo

from apps.timetable.imports.drafts import Draft, Options, check_allocations
from timetabler_bridge.files.calendars import SeriesReader, parse_calendars
from timetabler_bridge.files.cells import IsKnown, nothing_is_known
from timetabler_bridge.files.content import Progress, unheard
from timetabler_bridge.files.events import Event, Zones
from timetabler_bridge.parsers import printable


def read_calendar(
    content: bytes,
    options: Options,
    zone: ZoneInfo,
    progress: Progress = unheard,
    is_known_room: IsKnown = nothing_is_known,
) -> Draft:
    draft = Draft(progress=progress)
    series: dict[str | int, list[Event]] = defaultdict(list)
    number = 0
    for calendar in parse_calendars(content, options.encoding):
        zones = Zones(calendar, zone)
        for component in calendar.walk("VEVENT"):
            number += 1
            place = f"event {number} ({printable(str(component.get('SUMMARY', ''))[:40])})"
            with draft.checking(place):
                event = Event(place, component, zones)
                series[event.uid or number].append(event)
    reader = SeriesReader(options.separator, options.horizon, check_allocations, is_known_room)
    for events in series.values():
        with draft.checking(events[0].place):
            for state in reader.read(events):
                draft.add(events[0].place, events[0].uid or None, state)
        if reader.fruitless:  # Finding that out is slow, so a file gets one such search.
            draft.refuse_faults()
    for message, places in reader.oddities.items():
        draft.warn(places, message)
    if reader.horizons:
        first, last = min(reader.horizons.values()), max(reader.horizons.values())
        when = f"on {last}" if first == last else f"a year on, between {first} and {last}"
        draft.warn(reader.horizons, f"Endless series, stopped at a horizon {when} (see --horizon)")
    return draft
