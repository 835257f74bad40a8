"""What a booking's page says of its dates, its history and a request that is still open."""

from collections.abc import Callable, Iterator
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import Case, F, When
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from apps.booking.admin.links import SEE_OCCUPANCY, seen_titles
from apps.booking.admin.resources import week_page
from apps.booking.aggregate import DISPLACED, ROOM_LOST, BookingAggregate
from apps.booking.history_words import is_turned_down, request_in_words
from apps.booking.models import Booking, BookingRequest, Status
from apps.booking.names import ResourceNames, holders_in_words
from apps.booking.repeat_words import term_of
from apps.booking.slots import Slot
from apps.booking.statuses import OccurrenceStatus, occurrence_statuses, skipped_dates
from apps.booking.terms import Term
from apps.core.admin.display import USUAL_WAIT, Table, badge, link, moment_in_words
from apps.core.dates_in_words import day_in_words, listed, period_in_words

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


def is_late(booking: Booking) -> bool:
    return booking.requests.filter(
        outcome=Outcome.PENDING, created_at__lt=timezone.now() - USUAL_WAIT
    ).exists()


def progress_of(booking: Booking) -> str:
    """Give a text that changes whenever a pending booking's page would."""
    return f"{booking.version} {booking.status} {'late' if is_late(booking) else 'in time'}"


class BookingPage:
    def __init__(self, booking: Booking, user: Any, action: DateAction) -> None:
        self.booking, self.scope, self.user, self.action = booking, booking.scope, user, action
        self.aggregate, self.now = BookingAggregate(booking), booking.scope.now()
        self.statuses = occurrence_statuses(self.aggregate)
        self.skipped = {each.date: each for each in skipped_dates(self.aggregate)}
        asked = booking.requests.defer("series", "wanted").order_by("-version")
        dated = asked.annotate(dates=Case(When(by_date=True, then=F("wanted"))))
        self.requests = list(dated[:MAX_REQUESTS_SHOWN])
        self.dates = sorted(self._dates())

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
            coming = [each for each in self.statuses if each.reason == reason and each.end > self.now]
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

    def _dates(self) -> Iterator[DateRow]:
        series, skipped = self.aggregate.series, self.skipped
        unbooked = {
            day: series.slot(day)
            for day in skipped.keys() - {each.id for each in self.statuses}
            if day in series.periods
        }
        keys = {key for each in (*self.statuses, *unbooked.values()) for key in each.resources}  # type: ignore[attr-defined]
        self._names = ResourceNames.of(self.scope, keys)
        rows = [row for each in skipped.values() for row in each.conflicts]
        takers = {each.taken_by for each in self.statuses if each.taken_by}
        self._titles = seen_titles(self.user, self.scope, takers | {row.owner for row in rows})
        self._holders = holders_in_words(self.scope, self.booking.key, rows, lambda _: self._titles)
        self._held = held = self.aggregate.expected()
        for each in self.statuses:
            event = Slot(each.title, each.resources, each.start, each.end)
            verbs = ("Change", "Cancel") if each.id in held else ("Bring back",)
            yield self._row(each.id, event, self._status(each), verbs)
        for day, slot in unbooked.items():
            status = _explained(badge("left_out"), self._why_skipped(day))
            yield self._row(day, series.event(day, slot), status, ("Book",))

    def _row(self, day: date, event: Slot, status: str, verbs: tuple[str, ...]) -> DateRow:
        zone = self.scope.zone
        when: str = period_in_words(event.start, event.end, zone)
        claimed = self._held.get(day)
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
        return DateRow(day, when, event.title, places or "No room", status, buttons)

    def _place(self, key: str, event: Slot) -> str:
        if key not in self._names or not self.user.has_perm(SEE_OCCUPANCY):
            return self._names[key]
        return link(week_page(self.scope, key, day=self.scope.day_of(event.start)), self._names[key])

    def _status(self, each: OccurrenceStatus) -> str:
        if each.reason == DISPLACED:
            taker = self._titles.get(each.taken_by or "", "teaching")
            return _explained(badge("displaced"), format_html("Displaced by {}.", taker))
        if each.reason == ROOM_LOST and each.status == Status.CONFIRMED:
            return _explained(badge("no_room"), "It has lost its room.")
        if each.id in self.skipped and self.skipped[each.id].kept:
            return _explained(
                badge(each.status), format_html("Left out of a change. {}", self._why_skipped(each.id))
            )
        if each.id in self.skipped and each.status != Status.PENDING:
            return _explained(badge("left_out"), self._why_skipped(each.id))
        return badge(each.status)

    def _why_skipped(self, day: date) -> str:
        skipped = self.aggregate.series.skipped[day]
        causes = [self._holders[row] for row in skipped.conflicts]
        causes += [closure.in_words(self.scope.zone) for closure in skipped.closures]
        if causes:
            return format_html("When it was asked for: {}", format_html_join(" ", "{}.", zip(causes)))
        is_holiday = self._term and day not in self._term.teaching_days
        return "There is no teaching that day." if is_holiday else "It was not asked for."

    @cached_property
    def _term(self) -> Term | None:
        return term_of(self.scope, self.aggregate.series)

    def _buttons(self, row: DateRow) -> str:
        button = '<a class="row-button" href="{}">{}<span class="unseen"> {}</span></a>'
        day = day_in_words(row.day)
        return format_html_join(" ", button, ((address, verb, day) for verb, address in row.buttons))

    def _request(self, request: Any) -> str:
        dates = request.dates or {}
        return request_in_words(request, list(map(date.fromisoformat, dates)), frees=not any(dates.values()))


def _explained(label: str, words: str) -> str:
    return format_html('<span class="explained">{} <span>{}</span></span>', label, words)
