"""Notices of what Timetabler's change sets do to bookings: its own edits, and the echoes of requests."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import date

from msgspec.structs import replace

from apps.booking.aggregate import BookingAggregate
from apps.booking.catalogue.queries import current_keys
from apps.booking.models import BookingRequest
from apps.booking.notices.models import Asker, DateChange, Notice
from apps.booking.notices.outcomes import change_to, note_applied, series_in
from apps.booking.notices.recording import NewNotices
from apps.booking.slots import Margins, Series, Slot
from apps.core.models import Scope
from timetabler_bridge.references import LocationRef

Kind = Notice.Kind


def rooms_in(slot: Slot) -> set[str]:
    return set(filter(LocationRef.matches, slot.resources))


class StreamNotices(NewNotices):
    """Note each date before the aggregate takes it, and call `end_change_set` once it has taken them all."""

    def __init__(self, scope: Scope, aggregates: Collection[BookingAggregate]) -> None:
        super().__init__(scope)
        self._edits: dict[tuple[int, str, bool], list[DateChange]] = defaultdict(list)
        self._echoes: dict[int, list[DateChange]] = defaultdict(list)
        self._answered: Counter[int] = Counter()
        self._merged: dict[tuple[str, ...], list[str]] = {}
        awaited = [each.booking for each in aggregates if each.open and self.is_followed(each.booking)]
        self._open: dict[tuple[int, int], BookingRequest] = {}
        if awaited:
            requests = BookingRequest.objects.filter(
                booking__in=awaited, outcome=BookingRequest.Outcome.PENDING
            )
            self._open = {(each.booking_id, each.version): each for each in requests.defer("wanted")}
        # An aggregate's definition is its newest request's, which the stream may not have reached.
        self._definitions = {key: series_in(request) for key, request in self._open.items()}
        self._reached: dict[int, Series] = {}
        self._margins: dict[tuple[int, date], Margins] = {}

    def note_echo(self, aggregate: BookingAggregate, day: date, after: Slot | None, version: int) -> None:
        """A request that is closed has had its notice, however often a repair brings its dates again."""
        if (aggregate.booking.pk, version) in self._open:
            if series := self._definitions[aggregate.booking.pk, version]:
                self._reached[aggregate.booking.pk] = series
            self._echoes[version].append(self._change(aggregate, day, after))

    def note_edit(
        self, aggregate: BookingAggregate, day: date, after: Slot | None, taken_by: str
    ) -> str | None:
        """Take a change that is about to use up the booking's next version. Give its kind, if it has one."""
        change = replace(self._change(aggregate, day, after), taken_by=taken_by)
        if not (before := change.before):
            kind: str | None = Kind.CONFIRMED
        else:
            kind = self._kind(before, after) if after else Kind.DISPLACED if taken_by else Kind.CANCELLED
        # Deleting a room changes every booking that it ever had. Nobody needs to hear of those that are over.
        is_to_come = any(slot.end > self.scope.now() for slot in (before, after) if slot)
        for_organiser = bool(kind and (taken_by or is_to_come))
        self._edits[aggregate.booking.version + 1, kind or Kind.MOVED, for_organiser].append(change)
        return kind

    def end_change_set(self, aggregate: BookingAggregate) -> None:
        for version, dates in self._echoes.items():
            self._answered[aggregate.booking.pk] += 1
            note_applied(self, aggregate, self._open[aggregate.booking.pk, version], dates)
        for (version, kind, for_organiser), dates in self._edits.items():
            self.add(aggregate, version, kind, Asker.TIMETABLER, dates, for_organiser=for_organiser)
        self._echoes.clear()
        self._edits.clear()

    def unanswered(self, aggregate: BookingAggregate) -> int:
        """A request is closed only after its echo has been acknowledged."""
        return len(aggregate.open) - self._answered[aggregate.booking.pk]

    def _change(self, aggregate: BookingAggregate, day: date, after: Slot | None) -> DateChange:
        pk = aggregate.booking.pk
        series = self._reached.get(pk) or (aggregate.settled_series if aggregate.open else None)
        change = change_to(aggregate, day, after, series)
        change.margins = self._margins.get((pk, day), change.margins)
        self._margins[pk, day] = change.new_margins
        return change

    def _kind(self, before: Slot, after: Slot) -> str | None:
        """A new title or share key changes nothing for those who come. Nor does a merge: it is one room."""
        if before.resources != after.resources:
            if (keys := tuple(before.resources)) not in self._merged:
                self._merged[keys] = current_keys(self.scope, keys)
            before = replace(before, resources=self._merged[keys])
        if rooms_in(after) < rooms_in(before):
            return Kind.ROOM_LOST
        return Kind.MOVED if (after.period, after.resources) != (before.period, before.resources) else None
