"""iCalendar files. A series is one activity, and so is each part of it that has other rooms or a new name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from zoneinfo import ZoneInfo

from django.utils import timezone

from apps.core.errors import Invalid
from apps.core.imports.booking_rows import NOT_CONFIRMED
from apps.core.imports.buildings import warn_of_buildings
from apps.core.imports.drafts import Draft, Options, check_allocations
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.files.calendars import parse_calendars
from timetabler_bridge.files.cells import IsKnown, Unreadable, nothing_is_known, read_rooms
from timetabler_bridge.files.content import Progress, unheard
from timetabler_bridge.files.events import Event
from timetabler_bridge.files.series import SeriesReader
from timetabler_bridge.files.zones import Zones, values_of
from timetabler_bridge.parsers import printable

STATEMENTS = ("", "PUBLISH", "REQUEST", "ADD", "CANCEL")  # The other methods only propose or answer.
OTHER_ENTRIES = ("VTODO", "VJOURNAL", "VFREEBUSY")
FRUITLESS_SEARCHES = 10


def read_calendar(
    content: bytes,
    options: Options,
    zone: ZoneInfo,
    progress: Progress = unheard,
    is_known_room: IsKnown = nothing_is_known,
    *,
    of_bookings: bool = False,
) -> Draft:
    draft = Draft(progress=progress, of_bookings=of_bookings)
    split_at_commas, searches_left = set(), FRUITLESS_SEARCHES if of_bookings else 1

    def rooms_of(event: Event) -> tuple[str, ...]:
        rooms: set[str] = set()
        for text in event.texts("LOCATION"):
            try:
                rooms.update(pieces := read_rooms(text, options.separator, is_known_room))
            except Unreadable as error:
                raise Invalid("LOCATION", str(error)) from None
            if "," in text and len(pieces) > 1 and not options.separator:
                split_at_commas.add(series[event.uid or event.place][0].place)
        return tuple(sorted(rooms))

    series = _events_by_series(content, options, zone, draft)
    reader = SeriesReader(rooms_of, options.horizon, timezone.localdate(timezone=zone), check_allocations)
    for events in series.values():
        with draft.checking(events[0].place):
            for state in reader.read(events):
                if of_bookings:
                    state |= {"organiser": _organiser(events), "changed": reader.changed}
                draft.add(events[0].place, events[0].uid or None, state)
        searches_left, reader.fruitless = searches_left - reader.fruitless, False
        if not searches_left:  # Finding that a rule's days never come is slow.
            draft.refuse_faults()
    for message, places in reader.oddities.items():
        draft.warn(places, message)
    if of_bookings:
        unsettled = (events for events in series.values() if any(map(_is_tentative, events)))
        draft.warn((events[0].place for events in unsettled), NOT_CONFIRMED)
    if reader.horizons:
        first, last = (day_in_words(pick(reader.horizons.values())) for pick in (min, max))
        when = f"on {last}" if first == last else f"between {first} and {last}"
        draft.warn(reader.horizons, f"Endless series, stopped at a horizon {when} (see --horizon)")
    if draft.activities and not draft.locations:
        draft.warnings.append("No event names a room in its LOCATION, so this calendar holds no rooms")
    warn_of_buildings(draft, split_at_commas)
    return draft


def _is_tentative(event: Event) -> bool:
    return event.text("STATUS").upper() == "TENTATIVE"


def _organiser(events: Sequence[Event]) -> tuple[str, str]:
    """Give a series' name and address. An ORGANIZER may be another kind of URI, which is no address."""
    for event in sorted(events, key=lambda event: (bool(event.replaces), -event.sequence)):
        for value in values_of(event.component.get("ORGANIZER")):
            address = str(value.params.get("EMAIL") or value).strip()
            is_address = not re.match(r"(?!mailto:)[a-z]+:|/", address, re.IGNORECASE)
            return ", ".join(values_of(value.params.get("CN"))), address if is_address else ""
    return "", ""


def _events_by_series(
    content: bytes, options: Options, zone: ZoneInfo, draft: Draft
) -> dict[str, list[Event]]:
    series: dict[str, list[Event]] = defaultdict(list)
    number, others, proposals = 0, [], []
    for calendar in parse_calendars(content, options.encoding):
        zones, method = Zones(calendar, zone), str(calendar.get("METHOD", "")).strip().upper()
        for component in calendar.walk():
            summary = printable(str(component.get("SUMMARY", ""))[:40])
            if component.name in OTHER_ENTRIES:
                others.append(f"{component.name} {summary}".strip())
            elif component.name == "VEVENT":
                number += 1
                with draft.checking(place := f"event {number} ({summary})"):
                    event = Event(place, component, zones, withdrawn=method == "CANCEL")
                    series[event.uid or place].append(event)
                if method not in STATEMENTS:
                    proposals.append(place)
    draft.warn(others, "Entries that are not events, left out")
    draft.warn(proposals, "Events whose METHOD makes them a proposal or a reply, which were read as settled")
    return series
