"""A booking with its dates and its open requests, loaded, changed and saved as one."""

from collections.abc import Collection, Mapping
from datetime import date, datetime
from functools import cached_property

import msgspec
from django.db.models import Q
from msgspec import Struct

from apps.booking.models import Allocation, Booking, BookingRequest, Occurrence, Status
from apps.booking.queries import ALLOCATION_FIELDS
from apps.core.db.sql import copy_rows, require_transaction, upsert
from apps.core.models import Scope
from timetabler_bridge.references import occurrence_owner
from timetabler_bridge.states import Period

Outcome = BookingRequest.Outcome
NOT_REFUSED = Q(outcome__in=(Outcome.PENDING, Outcome.APPLIED))
SLOT_FIELDS = ("title", "resources", "start", "end", "share_key")
OCCURRENCE_FIELDS = ("status", "fencing_token", *SLOT_FIELDS)


class Slot(Struct):
    """What one date of a booking holds."""

    title: str
    resources: list[str]
    start: datetime
    end: datetime
    share_key: str = ""

    @property
    def period(self) -> Period:
        return Period(self.start, self.end)


class Series(Struct):
    """A booking's definition, with the dates that its rule gives."""

    title: str
    resources: list[str]
    start: datetime
    end: datetime
    rrule: str
    periods: dict[date, Period]

    def slot(self, day: date) -> Slot:
        return Slot(self.title, self.resources, self.periods[day].start, self.periods[day].end)


Wanted = dict[date, Slot | None]


def wanted_by(request: BookingRequest) -> Wanted:
    return msgspec.convert(request.wanted, Wanted)


def resources_in(wanted: Wanted) -> set[str]:
    return {resource for slot in wanted.values() if slot for resource in slot.resources}


def slot_held_by(occurrence: Occurrence | None) -> Slot | None:
    if occurrence is None or occurrence.status != Status.CONFIRMED:
        return None
    return msgspec.convert(occurrence, Slot, from_attributes=True)


def lock_bookings(scope: Scope, keys: Collection[str]) -> dict[str, Booking]:
    require_transaction()
    locked = Booking.objects.select_for_update(no_key=True).filter(scope=scope, key__in=keys).order_by("pk")
    return {booking.key: booking for booking in locked}


class BookingAggregate:
    """A locked booking. Change it through `acknowledge` and `record`, and then `save`."""

    def __init__(self, booking: Booking) -> None:
        self.booking = booking
        self._is_new = is_new = not booking.version
        self.occurrences = {} if is_new else {each.day: each for each in booking.occurrences.all()}
        pending = booking.requests.filter(outcome=Outcome.PENDING).order_by("version")
        self.open = [] if is_new else list(pending)
        self._overtaking: list[BookingRequest] = []
        if self.open and booking.version - self.open[0].version >= len(self.open):
            later = booking.requests.filter(outcome=Outcome.APPLIED, version__gt=self.open[0].version)
            self._overtaking = list(later.exclude(action=BookingRequest.TIMETABLER_EDIT))
        self._changed: set[date] = set()

    @cached_property
    def series(self) -> Series:
        """The newest definition that was not turned down or, if all were, the newest."""
        requests = self.booking.requests.exclude(series=None).order_by("version")
        defining = requests.values_list("series", flat=True)
        return msgspec.convert(defining.filter(NOT_REFUSED).last() or defining.last(), Series)

    def pending(self) -> Wanted:
        """Give each date's newest open request, unless a newer one has been applied ahead of it."""
        requests = sorted([*self.open, *self._overtaking], key=lambda request: request.version)
        newest = {day: (each.outcome, slot) for each in requests for day, slot in wanted_by(each).items()}
        return {day: slot for day, (outcome, slot) in newest.items() if outcome == Outcome.PENDING}

    def acknowledged(self, day: date) -> Slot | None:
        return slot_held_by(self.occurrences.get(day))

    def expected(self) -> dict[date, Slot]:
        """Give what the booking will hold if every open request is applied."""
        slots = {day: self.acknowledged(day) for day in self.occurrences} | self.pending()
        return {day: slot for day, slot in slots.items() if slot}

    def possibly_held(self) -> set[date]:
        """Give the dates that hold something, or will if only some of the open requests are applied."""
        requested = {day for request in self.open for day, slot in wanted_by(request).items() if slot}
        return requested | {day for day in self.occurrences if self.acknowledged(day)}

    def cancelled_dates(self) -> set[date]:
        """Give the dates that were cancelled one by one, which a change of the series leaves cancelled."""
        requests = self.booking.requests.filter(NOT_REFUSED, by_date=True).order_by("version")
        # A date that merely fell out of a new definition was not cancelled by itself.
        latest = {
            day: slot for each in requests for day, slot in wanted_by(each).items() if slot or not each.series
        }
        return {day for day, slot in latest.items() if slot is None}

    def acknowledge(self, day: date, slot: Slot | None, token: int = 0) -> None:
        occurrence = self._occurrence(day)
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
        wanted: Mapping[date, Slot | None],
        *,
        request_hash: str = "",
        series: Series | None = None,
        by_date: bool = False,
    ) -> BookingRequest:
        """Use up the next version."""
        self.booking.version += 1
        request = self.booking.requests.create(
            version=self.booking.version,
            action=action,
            outcome=outcome,
            request_hash=request_hash,
            series=msgspec.to_builtins(series),
            wanted=msgspec.to_builtins(wanted, str_keys=True),
            by_date=by_date,
        )
        if series:
            self.series = series
        if outcome == Outcome.PENDING:
            self.open.append(request)
            for day in wanted:
                self._occurrence(day)
        return request

    def save(self) -> None:
        """Store the occurrences that changed, and all that is derived: status, definition and occupancy."""
        changed = map(self._unsaved_copy, self._changed)
        upsert(Occurrence, changed, key=["booking", "day"], update=OCCURRENCE_FIELDS)
        self._changed.clear()
        booking, statuses = self.booking, {each.status for each in self.occurrences.values()}
        final = next((s for s in (Status.CONFIRMED, Status.CANCELLED) if s in statuses), Status.REJECTED)
        booking.status = Status.PENDING if self.open else final
        series = self.series
        # A single booking is its one date, however that was last changed.
        single = None if series.rrule else self.expected().get(min(series.periods))
        for name in ("title", "resources", "start", "end"):
            setattr(booking, name, getattr(single or series, name))
        booking.rrule = series.rrule
        booking.save()
        self._occupy()

    def _occupy(self) -> None:
        """Write our own rows of occupancy. On Timetabler's resources, acknowledged rows are the mirror's."""
        booking = self.booking
        status = Status.PENDING if booking.shared else Status.CONFIRMED
        slots = self.pending() if booking.shared else self.expected()
        owners = {day: occurrence_owner(booking.key, day) for day in self.occurrences}
        ours = Allocation.objects.filter(scope=booking.scope_id, owner__in=owners.values(), status=status)
        if not self._is_new:
            ours.delete()
        self._is_new = False
        rows = [
            (booking.scope_id, owners[day], resource, slot.start, slot.end, slot.share_key, status.value)
            for day, slot in slots.items()
            if slot
            for resource in slot.resources
        ]
        if rows:
            copy_rows(Allocation, ("scope_id", *ALLOCATION_FIELDS, "status"), rows)

    def _occurrence(self, day: date) -> Occurrence:
        if day not in self.occurrences:
            self.occurrences[day] = Occurrence(booking=self.booking, day=day)
            self._changed.add(day)
        return self.occurrences[day]

    def _unsaved_copy(self, day: date) -> Occurrence:
        values = {name: getattr(self.occurrences[day], name) for name in OCCURRENCE_FIELDS}
        return Occurrence(booking=self.booking, day=day, **values)
