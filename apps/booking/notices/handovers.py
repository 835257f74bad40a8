"""Notices of a booking that passes from one organiser to another, which move it between their calendars."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from apps.booking.aggregate import BookingAggregate
from apps.booking.models import Organiser
from apps.booking.notices.models import Asker, DateChange, Message, Notice
from apps.booking.notices.outcomes import changes_to
from apps.booking.notices.recording import NewNotices
from apps.core.models import Scope

Kind = Notice.Kind


class Handover:
    """Make it before the aggregate takes the change, and call `note` afterwards."""

    def __init__(self, scope: Scope, aggregate: BookingAggregate, earlier: Organiser | None) -> None:
        self.scope, self.aggregate, self.earlier = scope, aggregate, earlier
        self._had = self._dates_to_come()

    @classmethod
    def between(
        cls, scope: Scope, aggregate: BookingAggregate, earlier: Organiser | None, later: Organiser | None
    ) -> "Handover | None":
        """A new name at the same address is the same reader, with the same calendar."""
        old, new = (each and (each.email.casefold() or each.pk) for each in (earlier, later))
        return cls(scope, aggregate, earlier) if aggregate.booking.version and old != new else None

    def note(self, notices: NewNotices, asker: str) -> None:
        aggregate, version = self.aggregate, self.aggregate.booking.version
        if given := [replace(each, before=None, new_margins=each.margins) for each in self._dates_to_come()]:
            notices.add(aggregate, version, Kind.HANDED_OVER, asker, given)
        if self.earlier and self._had and not self._corrects_an_address():
            taken = (replace(each, after=None) for each in self._had)
            notices.add(aggregate, version, Kind.TAKEN_AWAY, asker, taken, earlier_organiser=self.earlier)

    def _dates_to_come(self) -> list[DateChange]:
        aggregate, now = self.aggregate, self.scope.now()
        held = {day: slot for day in aggregate.occurrences if (slot := aggregate.acknowledged(day))}
        return changes_to(aggregate, {day: slot for day, slot in held.items() if slot.end > now})

    def _corrects_an_address(self) -> bool:
        """If the last mail to the earlier organiser failed, another would only fail too."""
        mail = Message.objects.filter(notice__booking=self.aggregate.booking, webhook=None, approver=None)
        latest = mail.exclude(notice__kind=Kind.TAKEN_AWAY).order_by("pk").values_list("state", flat=True)
        return latest.last() == Message.State.FAILED


def record_returns(
    scope: Scope, aggregates: Iterable[BookingAggregate], earlier: Mapping[int, Organiser | None]
) -> None:
    """Record that some bookings are back with their organisers, since their handovers were turned down."""
    notices = NewNotices(scope)
    for aggregate in (each for each in aggregates if each.booking.pk in earlier):
        booking = aggregate.booking
        if handover := Handover.between(scope, aggregate, earlier[booking.pk], booking.organiser):
            handover.note(notices, Asker.OFFICE)
    notices.save()
