"""A booking with its dates and its open requests, loaded, changed and saved as one."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from apps.booking.models import Allocation, Booking, BookingRequest, Occurrence, Status
from apps.booking.notices.models import Asker
from apps.booking.queries import ALLOCATION_FIELDS
from apps.booking.slots import Margins, Series, Slot, Wanted
from apps.booking.storage import Parts, RecentRequest, StoredOccurrence, load_parts, settled_series
from apps.core.db.rows import insert_row, update_rows, upsert
from apps.core.db.sql import copy_rows, run_prepared
from timetabler_bridge.references import occurrence_owner
from timetabler_bridge.states import Period

Outcome = BookingRequest.Outcome
DISPLACED = "displaced"
ROOM_LOST = "room_lost"
SLOT_FIELDS = ("title", "resources", "start", "end", "share_key")
OCCURRENCE_FIELDS = (
    "status",
    "fencing_token",
    "reason",
    "taken_by",
    *Margins.__struct_fields__,
    *SLOT_FIELDS,
)
DERIVED_FIELDS = ("version", "shared", "status", "title", "resources", "start", "end", "rrule")

VACATE = "DELETE FROM booking_allocation WHERE scope_id = %s AND owner = ANY(%s::text[]) AND status = %s"


def wanted_by(request: BookingRequest) -> Wanted:
    return msgspec.convert(request.wanted, Wanted)


def resources_in(wanted: Wanted) -> set[str]:
    return {resource for slot in wanted.values() if slot for resource in slot.resources}


def slot_held_by(occurrence: Occurrence | StoredOccurrence | None) -> Slot | None:
    if occurrence is None or occurrence.status != Status.CONFIRMED:
        return None
    return msgspec.convert(occurrence, Slot, from_attributes=True)


class BookingAggregate:
    """A locked booking. Change it through `acknowledge` and `record`, and then `save`."""

    def __init__(self, booking: Booking, parts: Parts | None = None) -> None:
        self.booking = booking
        self._is_new = not booking.version
        parts = parts or (Parts() if self._is_new else load_parts([booking])[booking.pk])
        self.occurrences = {each.day: each for each in parts.occurrences}
        self._series, self._recent = parts.series, parts.recent
        self._changed: set[date] = set()

    @classmethod
    def of_all(cls, bookings: Iterable[Booking]) -> list["BookingAggregate"]:
        bookings = list(bookings)
        parts = load_parts(bookings)
        return [cls(booking, parts[booking.pk]) for booking in bookings]

    @property
    def series(self) -> Series:
        assert self._series, "A booking's first request defines it."
        return self._series

    @property
    def open(self) -> list[RecentRequest]:
        return [each for each in self._recent if each.outcome == Outcome.PENDING]

    def pending(self) -> Wanted:
        """Give each date's newest open request, unless a newer one has been applied ahead of it."""
        newest = {day: (each.outcome, slot) for each in self._recent for day, slot in each.wanted.items()}
        return {day: slot for day, (outcome, slot) in newest.items() if outcome == Outcome.PENDING}

    def acknowledged(self, day: date) -> Slot | None:
        return slot_held_by(self.occurrences.get(day))

    def expected(self) -> dict[date, Slot]:
        """Give what the booking will hold if every open request is applied."""
        slots = {day: self.acknowledged(day) for day in self.occurrences} | self.pending()
        return {day: slot for day, slot in slots.items() if slot}

    def possibly_held(self) -> set[date]:
        """Give the dates that hold something, or will if only some of the open requests are applied."""
        requested = {day for request in self.open for day, slot in request.wanted.items() if slot}
        return requested | {day for day in self.occurrences if self.acknowledged(day)}

    def unheld(self, day: date) -> Slot:
        """Give what a date that holds nothing goes without: what was taken from it, or else the usual."""
        occurrence = self.occurrences.get(day)
        if occurrence and occurrence.reason == DISPLACED:
            return replace(msgspec.convert(occurrence, Slot, from_attributes=True), share_key="")
        return self.series.slot(day)

    def being_redefined(self) -> set[date]:
        """Give the dates that open requests change as part of a new definition."""
        return {day for request in self.open if request.defines for day in request.wanted}

    def margins_held(self, day: date) -> Margins:
        """Give the minutes of what a date is known to hold. An open request's may yet be turned down."""
        series, held = self.series, self.acknowledged(day)
        if held and day in self.being_redefined() and held != self.pending().get(day):
            series = self.settled_series or series
        return series.margins_on(day)

    @cached_property
    def settled_series(self) -> Series | None:
        return settled_series(self.booking)

    def is_over(self, day: date, now: datetime) -> bool:
        """Say whether a date holds something, and its event has ended."""
        slot = self.expected().get(day)
        return bool(slot and self.series.event(day, slot).end <= now)

    def has_lost_room(self, day: date) -> bool:
        return day in self.occurrences and self.occurrences[day].reason == ROOM_LOST

    def acknowledge(self, day: date, slot: Slot | None, token: int = 0, *, taken_by: str = "") -> None:
        """`taken_by` is the owner that displaced the date."""
        occurrence = self._occurrence(day)
        if taken_by:
            occurrence.setup_minutes, occurrence.clear_minutes = astuple(self.margins_held(day))
        if slot or taken_by or occurrence.reason == ROOM_LOST:
            occurrence.reason, occurrence.taken_by = DISPLACED if taken_by else "", taken_by
        occurrence.fencing_token = max(occurrence.fencing_token, token)
        if slot:
            occurrence.status = Status.CONFIRMED
            for name in SLOT_FIELDS:
                setattr(occurrence, name, getattr(slot, name))
        elif occurrence.status == Status.CONFIRMED:
            occurrence.status = Status.CANCELLED
        self._changed.add(day)

    def note_applied(self, request_ids: Collection[int]) -> None:
        """A snapshot may pass over all of a date's life. If a request for it was applied, it did hold."""
        unseen = {day for day, each in self.occurrences.items() if each.status == Status.REJECTED}
        if not unseen:
            return
        for request in self.booking.requests.filter(pk__in=request_ids):
            for day in unseen & {day for day, slot in wanted_by(request).items() if slot}:
                self.occurrences[day].status = Status.CANCELLED
                self._changed.add(day)

    def record(
        self,
        action: str,
        outcome: str,
        wanted: Wanted,
        *,
        request_hash: str = "",
        series: Series | None = None,
        by_date: bool = False,
        stays_cancelled: Sequence[date] = (),
        names_organiser: bool = False,
        asker: str = Asker.OFFICE,
    ) -> BookingRequest:
        """Use up the next version."""
        self.booking.version += 1
        request = BookingRequest(
            booking=self.booking,
            version=self.booking.version,
            action=action,
            outcome=outcome,
            request_hash=request_hash,
            series=msgspec.to_builtins(series),
            wanted=msgspec.to_builtins(wanted, str_keys=True),
            by_date=by_date,
            stays_cancelled=list(stays_cancelled),
            asker=asker,
            names_organiser=names_organiser,
            organiser_id=self.booking.organiser_id if names_organiser else None,
        )
        insert_row(request)
        self._series = series or self._series
        if outcome == Outcome.PENDING:
            self._recent.append(RecentRequest(outcome, wanted, defines=series is not None))
            for day in wanted:
                self._occurrence(day)
        return request

    def save(self) -> None:
        self.save_all([self])

    @staticmethod
    def save_all(aggregates: Sequence["BookingAggregate"]) -> None:
        """Store the occurrences that changed, and all that is derived: status, definition and occupancy.

        The bookings are of one scope, and either all or none of them use Timetabler's resources.
        """
        if not aggregates:
            return
        changed = [row for each in aggregates for row in each._take_changed()]
        upsert(Occurrence, changed, key=["booking", "day"], update=OCCURRENCE_FIELDS)
        update_rows([each._derived() for each in aggregates], DERIVED_FIELDS)
        # On Timetabler's resources, the acknowledged rows of occupancy are the mirror's.
        first = aggregates[0].booking
        status = (Status.PENDING if first.shared else Status.CONFIRMED).value
        if owners := [owner for each in aggregates for owner in each._take_stored_owners()]:
            run_prepared(VACATE, [first.scope_id, owners, status])
        if rows := [(first.scope_id, *row, status) for each in aggregates for row in each._occupancy()]:
            copy_rows(Allocation, ("scope_id", *ALLOCATION_FIELDS, "status"), rows)

    def _take_changed(self) -> list[Occurrence]:
        for day, each in self.occurrences.items():
            had, given = Margins(each.setup_minutes, each.clear_minutes), self.series.margins_on(day)
            if had != given:
                if each.reason == DISPLACED and each.start and each.end:
                    # It may be brought back, and then the event must have the time that it had.
                    each.start, each.end = astuple(given.around(had.inside(Period(each.start, each.end))))
                each.setup_minutes, each.clear_minutes = astuple(given)
                self._changed.add(day)
        changed, self._changed = [self.occurrences[day] for day in self._changed], set()
        return [Occurrence(booking_id=self.booking.pk, **msgspec.structs.asdict(each)) for each in changed]

    def _take_stored_owners(self) -> list[str]:
        was_new, self._is_new = self._is_new, False
        return [] if was_new else [occurrence_owner(self.booking.key, day) for day in self.occurrences]

    def _derived(self) -> Booking:
        booking, statuses = self.booking, {each.status for each in self.occurrences.values()}
        final = next((s for s in (Status.CONFIRMED, Status.CANCELLED) if s in statuses), Status.REJECTED)
        booking.status = Status.PENDING if self.open else final
        series = self.series
        # A single booking is its one date, however that was last changed.
        if not series.rrule and (slot := self.expected().get(day := min(series.periods))):
            series = series.as_single(day, slot)
        for name in ("title", "resources", "start", "end"):
            setattr(booking, name, getattr(series, name))
        booking.rrule = series.rrule
        return booking

    def _occupancy(self) -> Iterator[tuple[Any, ...]]:
        for day, slot in (self.pending() if self.booking.shared else self.expected()).items():
            if slot:
                owner = occurrence_owner(self.booking.key, day)
                yield from ((owner, key, slot.start, slot.end, slot.share_key) for key in slot.resources)

    def _occurrence(self, day: date) -> StoredOccurrence:
        if day not in self.occurrences:
            self.occurrences[day] = StoredOccurrence(day)
            self._changed.add(day)
        return self.occurrences[day]
