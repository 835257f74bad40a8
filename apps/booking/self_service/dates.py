"""A booking's dates, as its organiser is shown them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from django.contrib.auth.models import User
from django.utils.html import format_html

from apps.booking.aggregate import DISPLACED, ROOM_LOST, BookingAggregate
from apps.booking.catalogue.queries import closures_of, floor_plan
from apps.booking.models import Status
from apps.booking.overview import Overview
from apps.booking.self_service.titles import visible_titles
from apps.booking.slots import Slot
from apps.booking.statuses import OccurrenceStatus
from timetabler_bridge.dates_in_words import period_in_words

# What a date's label says, and the style that it has.
CONFIRMED, CONFIRMING = ("Confirmed", "confirmed"), ("Being confirmed", "pending")
CANCELLED, CANCELLING = ("Cancelled", "cancelled"), ("Being cancelled", "pending")
LEFT_OUT, REJECTED = ("Left out", "cancelled"), ("Not booked", "lost")
TAKEN, NO_ROOM, CLOSED = ("Displaced", "lost"), ("No room", "lost"), ("Room closed", "lost")


@dataclass
class DateLine:
    day: date
    event: Slot  # With the event's own time.
    when: str
    places: str
    holds: bool
    is_over: bool
    state: tuple[str, str] = CONFIRMED
    notes: list[str] = field(default_factory=list)

    @property
    def needs_room(self) -> bool:
        return self.state in (TAKEN, NO_ROOM, CLOSED, REJECTED) and not self.is_over


class BookingDates(Overview):
    def __init__(self, user: User, aggregate: BookingAggregate) -> None:
        scope = aggregate.booking.scope
        super().__init__(aggregate, partial(visible_titles, user, scope))
        self.pending = aggregate.pending()
        self.closures = closures_of(scope, floor_plan(scope), self.resources)

    def lines(self) -> list[DateLine]:
        return sorted(map(self._line, self.events), key=lambda line: line.event.start)

    def _line(self, day: date) -> DateLine:
        event, zone, claimed = self.events[day], self.scope.zone, self.held.get(day)
        when, places = period_in_words(event.start, event.end, zone), self.names.joined(event.resources)
        line = DateLine(day, event, when, places or "No room", bool(claimed), event.end <= self.now)
        line.state, line.notes = self._state(self.statuses.get(day), claimed)
        if day in self.skipped and day not in self.pending and line.state != TAKEN:
            line.state = line.state if claimed else LEFT_OUT
            line.notes += ["It was left out of a change"] if claimed else []
            line.notes += self._why_skipped(day)
        if claimed and claimed.period != event.period:
            start, end = claimed.start.astimezone(zone), claimed.end.astimezone(zone)
            line.notes.append(f"With set-up and clear-down, it is yours from {start:%H:%M} to {end:%H:%M}")
        return line

    def _state(
        self, status: OccurrenceStatus | None, claimed: Slot | None
    ) -> tuple[tuple[str, str], list[str]]:
        if not status:
            return LEFT_OUT, []
        if status.status == Status.PENDING:
            return (CONFIRMING if claimed else CANCELLING), []
        if status.reason == DISPLACED:
            taker = self.titles.get(status.taken_by or "")
            return TAKEN, [f"Teaching needed the room: {taker}" if taker else "Teaching needed the room"]
        if not claimed:
            return (REJECTED if status.status == Status.REJECTED else CANCELLED), []
        if status.reason == ROOM_LOST:
            return NO_ROOM, ["A change to the timetable took its room away"]
        closed = [each.in_words(self.scope.zone) for each in sorted(set(self.closures.entered(claimed.use)))]
        return (CLOSED if closed else CONFIRMED), closed

    def _why_skipped(self, day: date) -> Iterator[str]:
        causes = self.obstacles_on(day)
        yield from (format_html("When you asked: {}", cause) for cause in causes)
        if not causes and self.is_holiday(day):
            yield "There is no teaching that day"
