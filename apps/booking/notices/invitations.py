"""The calendar attachment of a notice, which updates the events that earlier ones made."""

from typing import NamedTuple

from icalendar import vCalAddress

from apps.booking.calendars.calendar_events import Text, date_event, new_calendar
from apps.booking.notices.models import Notice
from apps.booking.notices.words import DateWords

PUBLISH = "PUBLISH"
CHANGE_NO_DATE = (Notice.Kind.CLOSED, *Notice.UNMET)


class Invitation(NamedTuple):
    method: str
    content: bytes


def invitation_of(notice: Notice, *, sender: str, recipient: str, text: str) -> Invitation | None:
    """RFC 5546 lets a request or a cancellation name one event only, so several are published instead.

    One event has the mail's `text` too, since a mail program may show the event in place of the mail.
    """
    if notice.kind in CHANGE_NO_DATE or not (notice.booking and notice.changes):
        return None
    # Where a date moves to another day, the one that arrives is the event, and nothing is cancelled.
    arrivals_last = sorted(notice.changes, key=lambda each: bool(each.after))
    changes = {each.identity or str(each.day): each for each in arrivals_last}
    method = PUBLISH if len(changes) > 1 else "REQUEST" if arrivals_last[-1].after else "CANCEL"
    calendar, words = new_calendar("Notice"), DateWords(notice)
    calendar.add("method", method)
    for identity, change in changes.items():
        slot = change.new_event or change.event
        event = date_event(
            notice.booking,
            identity,
            slot,
            place=words.named(slot.resources),
            status="CONFIRMED" if change.after else "CANCELLED",
            sequence=notice.sequence,
            now=notice.created_at,
        )
        event.add("organizer", vCalAddress(f"mailto:{sender}"))
        if method != PUBLISH:
            event.add("description", Text(text))
            event.add(
                "attendee", vCalAddress(f"mailto:{recipient}"), {"partstat": "ACCEPTED", "rsvp": "FALSE"}
            )
        calendar.add_component(event)
    return Invitation(method, bytes(calendar.to_ical()))
