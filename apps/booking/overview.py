"""What a booking's page has to say, on either site. Each site puts it in its own readers' words."""

from datetime import date
from functools import cached_property

from django.utils import timezone

from apps.booking.aggregate import BookingAggregate
from apps.booking.models import Booking, BookingRequest
from apps.booking.names import ResourceNames, Titles, holders_in_words
from apps.booking.series.repeat_words import term_of
from apps.booking.series.terms import Term
from apps.booking.slots import Slot
from apps.booking.statuses import occurrence_statuses, skipped_dates
from apps.core.admin.display import USUAL_WAIT


class Overview:
    """`events` has every date, with the event's own time. One that was only left out has no status."""

    def __init__(self, aggregate: BookingAggregate, titles: Titles) -> None:
        self.aggregate, self.booking, self.scope = aggregate, aggregate.booking, aggregate.booking.scope
        self.statuses = {each.id: each for each in occurrence_statuses(aggregate)}
        self.skipped = {each.date: each for each in skipped_dates(aggregate)}
        self.held, self.now, series = aggregate.expected(), self.scope.now(), aggregate.series
        self.events = {
            day: series.event(day, series.slot(day)) for day in self.skipped.keys() & series.periods
        }
        self.events |= {day: Slot(s.title, s.resources, s.start, s.end) for day, s in self.statuses.items()}
        self.resources = {key for event in self.events.values() for key in event.resources}
        self.names = ResourceNames.of(self.scope, self.resources)
        rows = [row for each in self.skipped.values() for row in each.conflicts]
        takers = {each.taken_by for each in self.statuses.values() if each.taken_by}
        self.titles = titles(takers | {row.owner for row in rows})
        self._holders = holders_in_words(self.scope, self.booking.key, rows, lambda _: self.titles)

    def obstacles_on(self, day: date) -> list[str]:
        """Say what was in the way of a date that was left out. Each may be safe HTML."""
        skipped = self.aggregate.series.skipped[day]
        closures = (closure.in_words(self.scope.zone) for closure in skipped.closures)
        return [*(self._holders[row] for row in skipped.conflicts), *closures]

    def is_holiday(self, day: date) -> bool:
        return bool(self._term and day not in self._term.teaching_days)

    @cached_property
    def _term(self) -> Term | None:
        return term_of(self.scope, self.aggregate.series)


def is_late(booking: Booking) -> bool:
    pending = booking.requests.filter(outcome=BookingRequest.Outcome.PENDING)
    return pending.filter(created_at__lt=timezone.now() - USUAL_WAIT).exists()


def progress_of(booking: Booking) -> str:
    """Give a text that changes whenever a pending booking's page would."""
    return f"{booking.version} {booking.status} {'late' if is_late(booking) else 'in time'}"
