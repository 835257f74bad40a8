"""A booking's requests, and what became of them, in sentences."""

from collections.abc import Collection
from datetime import date

from apps.booking.models import BookingRequest
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.words import listed

MAX_NAMED = 3
ASKED = {
    "create": "The booking was made",
    "change": "The booking was changed",
    "reactivate": "The booking was brought back",
    "cancel": "The booking was cancelled",
    "cancel_from": "The dates from {day} on were cancelled",
    "change_date": "{day} was changed",
    "reactivate_date": "{day} was brought back",
    "cancel_date": "{day} was cancelled",
    BookingRequest.TIMETABLER_EDIT: "A change to the timetable altered the booking",
    BookingRequest.MERGE: "One of its rooms was merged into another",
}
TRIED = {
    "create": "The booking could not be made",
    "change": "The booking could not be changed",
    "reactivate": "The booking could not be brought back",
    "cancel": "The booking could not be cancelled",
    "cancel_from": "The dates from {day} on could not be cancelled",
    "change_date": "{day} could not be changed",
    "reactivate_date": "{day} could not be brought back",
    "cancel_date": "{day} could not be cancelled",
}
ASK_AGAIN = "Check the booking, and ask again."
ENDED = "Its hold on the room was ended by an operator. Ask again."
REASONS = {
    "edited_in_timetabler": f"Someone changed it in the timetable meanwhile. {ASK_AGAIN}",
    "superseded": f"A later change was written first. {ASK_AGAIN}",
    "share_key_differs": f"The timetable changed what it may share its room with. {ASK_AGAIN}",
    "claims_differ": "The layout of its room changed meanwhile. Ask again.",
    "resource_closed": "A room had just been closed, or a person marked away. Choose another room or time.",
    "invalid": "A room or person was deleted, merged or archived meanwhile. Choose another.",
    "too_large": "It is too large to write into the timetable at once. Split it into smaller bookings.",
    "mirror_only": "The timetable's rooms were closed to bookings meanwhile.",
    "lease_expired": "It did not reach the timetable in time. Ask again.",
    "released": ENDED,
    "voided_by_operator": ENDED,
    "stuck_in_pause": "Bookings were paused, and it could wait no longer. Ask again once they resume.",
}


def request_in_words(request: BookingRequest, days: Collection[date] = (), *, frees: bool = False) -> str:
    """`days` are the dates that the request names one by one, and `frees` says that it cancels them all."""
    day = day_in_words(min(days)) if days else "a later day"
    if request.action == BookingRequest.TIMETABLER_EDIT and days and frees:
        which = listed(map(day_in_words, sorted(days))) if len(days) <= MAX_NAMED else f"{len(days)} dates"
        return f"A change to the timetable cancelled {which}."
    if not is_turned_down(request):
        return f"{ASKED.get(request.action, ASKED['change']).format(day=day)}."
    tried = TRIED.get(request.action, TRIED["change"]).format(day=day)
    return f"{tried}. {REASONS.get(request.reason, f'The timetable turned it down. {ASK_AGAIN}')}"


def is_turned_down(request: BookingRequest) -> bool:
    return request.outcome in (BookingRequest.Outcome.REJECTED, BookingRequest.Outcome.VOIDED)
