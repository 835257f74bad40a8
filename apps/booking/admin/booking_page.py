"""What a booking's page says of its dates, its history and a request that is still open."""

from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from django.db.models import Case, F, When
from django.utils.html import format_html, format_html_join

from apps.booking.admin.links import SEE_OCCUPANCY, seen_titles
from apps.booking.admin.resources import week_page
from apps.booking.aggregate import DISPLACED, ROOM_LOST, BookingAggregate
from apps.booking.history_words import is_turned_down, request_in_words
from apps.booking.models import Booking, BookingRequest, Status
from apps.booking.overview import Overview, is_late
from apps.booking.slots import Slot
from apps.core.admin.display import Table, badge, link, moment_in_words
from timetabler_bridge.dates_in_words import day_in_words, period_in_words
from timetabler_bridge.words import listed

MAX_REQUESTS_SHOWN = 50
MAX_DATES_NAMED = 3
Outcome = BookingRequest.Outcome
OUTCOMES = {Outcome.PENDING.value: "pending", Outcome.APPLIED.value: "done"}
WRITING = (
    "Its latest request is being written into the timetable. This page updates itself when that is done."
)
LATE = (
    "This is taking unusually long: a part of the system may be down. Whatever was asked for stays held, and "
    "will be confirmed when the service is back, so do not book it again."
)

# Gives the address of a booking's action for a date, or "" if the user may not take it.
DateAction = Callable[[str, date], str]


class DateRow(NamedTuple):
    day: date
    when: str
    title: str
    places: str
    status: str
    buttons: list[tuple[str, str]]


class BookingPage(Overview):
    def __init__(self, booking: Booking, user: Any, action: DateAction) -> None:
        super().__init__(BookingAggregate(booking), partial(seen_titles, user, booking.scope))
        self.user, self.action = user, action
        asked = booking.requests.defer("series", "wanted").order_by("-version")
        dated = asked.annotate(dates=Case(When(by_date=True, then=F("wanted"))))
        self.requests = list(dated[:MAX_REQUESTS_SHOWN])
        self.dates = list(map(self._row, sorted(self.events)))

    def notices(self) -> Iterator[str]:
        if self.booking.status == Status.PENDING:  # As the page shows it. It may just have been confirmed.
            yield WRITING
            if is_late(self.booking):
                yield LATE
        if self.requests and is_turned_down(latest := self.requests[0]):
            yield self._request(latest)
        for reason, words in (
            (ROOM_LOST, "It has lost its room on"),
            (DISPLACED, "Teaching displaced it on"),
        ):
            coming = [
                each for each in self.statuses.values() if each.reason == reason and each.end > self.now
            ]
            if days := [day_in_words(self.scope.day_of(each.start)) for each in coming]:
                more = len(days[MAX_DATES_NAMED:])
                named = listed([*days[:MAX_DATES_NAMED], *([f"{more} more"] if more else [])])
                yield f"{words} {named}. Give it another room from the dates below."

    def tables(self) -> list[Table]:
        dates = (
            (each.when, each.title, each.places, each.status, self._buttons(each)) for each in self.dates
        )
        history = (
            (
                moment_in_words(each.created_at, self.scope),
                self._request(each),
                badge(OUTCOMES.get(each.outcome, "rejected")),
            )
            for each in self.requests
        )
        headers = ["When", "Title", "Rooms, staff and equipment", "Status", "This date"]
        return [
            Table(f"Dates, in {self.scope.timezone}", headers, dates),
            Table("History, the latest first", ["When", "What happened", "Outcome"], history),
        ]

    def _row(self, day: date) -> DateRow:
        event, zone, claimed = self.events[day], self.scope.zone, self.held.get(day)
        verbs = ["Change", "Cancel"] if claimed else ["Bring back" if day in self.statuses else "Book"]
        when: str = period_in_words(event.start, event.end, zone)
        if claimed and claimed.period != event.period:
            start, end = claimed.start.astimezone(zone), claimed.end.astimezone(zone)
            when = format_html(
                "{}<br><small>Held from {} to {}</small>", when, f"{start:%H:%M}", f"{end:%H:%M}"
            )
        places = format_html_join(", ", "{}", ((self._place(key, event),) for key in event.resources))
        actions = (
            (verb, self.action("cancel_date" if verb == "Cancel" else "edit_date", day)) for verb in verbs
        )
        buttons = [(verb, address) for verb, address in actions if address and event.end > self.now]
        return DateRow(day, when, event.title, places or "No room", self._status(day), buttons)

    def _place(self, key: str, event: Slot) -> str:
        if key not in self.names or not self.user.has_perm(SEE_OCCUPANCY):
            return self.names[key]
        return link(week_page(self.scope, key, day=self.scope.day_of(event.start)), self.names[key])

    def _status(self, day: date) -> str:
        if not (each := self.statuses.get(day)):
            return _explained(badge("left_out"), self._why_skipped(day))
        if each.reason == DISPLACED:
            taker = self.titles.get(each.taken_by or "", "teaching")
            return _explained(badge("displaced"), format_html("Displaced by {}.", taker))
        if each.reason == ROOM_LOST and each.status == Status.CONFIRMED:
            return _explained(badge("no_room"), "It has lost its room.")
        if day in self.skipped and self.skipped[day].kept:
            return _explained(
                badge(each.status), format_html("Left out of a change. {}", self._why_skipped(day))
            )
        if day in self.skipped and each.status != Status.PENDING:
            return _explained(badge("left_out"), self._why_skipped(day))
        return badge(each.status)

    def _why_skipped(self, day: date) -> str:
        if causes := self.obstacles_on(day):
            return format_html("When it was asked for: {}", format_html_join(" ", "{}.", zip(causes)))
        return "There is no teaching that day." if self.is_holiday(day) else "It was not asked for."

    def _buttons(self, row: DateRow) -> str:
        button = '<a class="row-button" href="{}">{}<span class="unseen"> {}</span></a>'
        day = day_in_words(row.day)
        return format_html_join(" ", button, ((address, verb, day) for verb, address in row.buttons))

    def _request(self, request: Any) -> str:
        dates = request.dates or {}
        return request_in_words(request, list(map(date.fromisoformat, dates)), frees=not any(dates.values()))


def _explained(label: str, words: str) -> str:
    return format_html('<span class="explained">{} <span>{}</span></span>', label, words)
