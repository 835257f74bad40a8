"""A booking's dates as iCalendar events, for its organiser. Mail and the personal calendar share them."""

import uuid
from datetime import datetime
from typing import Literal

from icalendar import Calendar, Event, vText

from apps.booking.models import Booking
from apps.booking.slots import Slot

UID_NAMESPACE = uuid.UUID("6f0c1c0e-5b1d-4f5e-9d53-0b7a3e8c41d2")
# RFC 5545 has no escape for these. The library escapes line breaks.
UNWRITABLE = dict.fromkeys({*range(0x20), 0x7F} - set(b"\t\r\n"), " ")


class Text(vText):
    """What somebody typed, written so that it reads back the same."""

    def to_ical(self) -> bytes:
        # The library would take a backslash and a capital N for a line break.
        return b"\\\\".join(vText(part).to_ical() for part in self.translate(UNWRITABLE).split("\\"))


def new_calendar(product: str, name: str = "") -> Calendar:
    """Only a calendar that is subscribed to has a `name`."""
    calendar = Calendar()
    calendar.add("prodid", f"-//Timetabler Bridge//{product}//EN")
    calendar.add("version", "2.0")
    if name:
        calendar.add("name", Text(name))
        calendar.add("x-wr-calname", Text(name))
    return calendar


def date_event(
    booking: Booking,
    identity: str,
    slot: Slot,
    *,
    place: str,
    status: Literal["TENTATIVE", "CONFIRMED", "CANCELLED"],
    sequence: int,
    now: datetime,
) -> Event:
    """`identity` is the date's `Series.identity`, so it is one event wherever it moves.

    `slot` has the event's own time, and `sequence` must rise with every change.
    """
    event = Event()
    event.add("uid", str(uuid.uuid5(UID_NAMESPACE, f"{booking.scope.key}\n{booking.key}\n{identity}")))
    event.add("sequence", sequence)
    event.add("dtstamp", now)
    event.add("dtstart", slot.start)
    event.add("dtend", slot.end)
    event.add("summary", Text(slot.title))
    event.add("status", status)
    if place:
        event.add("location", Text(place))
    return event
