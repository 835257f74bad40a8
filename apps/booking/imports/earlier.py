"""What earlier imports brought in. A date is known by what it asks for, and not by its file or its row."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import OuterRef, Subquery

from apps.booking.bodies import OrganiserBody
from apps.booking.imports.models import ImportedBooking, ImportedDate
from apps.booking.imports.reading import Entry
from apps.booking.imports.series import BookingDate
from apps.booking.imports.waiting import State, after_merges
from apps.booking.models import Booking, Status
from apps.core.models import Scope
from timetabler_bridge.resolver import normalised


class Standing(NamedTuple):
    """An imported booking, and what has become of it."""

    pk: int
    state: str
    id_digest: str
    name: str | None
    email: str | None
    placed_version: int
    version: int | None
    status: str | None

    @property
    def is_gone(self) -> bool:
        return self.state == State.WITHDRAWN or self.status == Status.CANCELLED

    @property
    def was_changed(self) -> bool:
        is_placed = self.state in (State.SENT, State.PLACED)
        return self.is_gone or (is_placed and self.version != self.placed_version)


class EarlierDate(NamedTuple):
    pk: int
    start: datetime
    title: str  # Normalised.
    booking: Standing


class EarlierImports:
    def __init__(self, scope: Scope, entries: Sequence[Entry]) -> None:
        self._by_slot: dict[Hashable, list[EarlierDate]] = defaultdict(list)
        self._by_id: dict[tuple[str, str], list[EarlierDate]] = defaultdict(list)
        booking = Booking.objects.filter(scope=scope, key=OuterRef("key"))
        imported = ImportedBooking.objects.filter(scope=scope).annotate(
            latest=Subquery(booking.values("version")), status=Subquery(booking.values("status"))
        )
        columns = ("state", "id_digest", "organiser__name", "organiser__email", "version", "latest", "status")
        standings = {row[0]: Standing(*row) for row in imported.values_list("pk", *columns)}
        stored = ImportedDate.objects.filter(booking__scope=scope).order_by("start")
        rows = list(stored.values_list("pk", "booking", "title", "start", "end", "resources"))
        current = after_merges(scope, {key for row in rows for key in row[-1]})
        for pk, owner, title, start, end, resources in rows:
            if standing := standings.get(owner):
                found = EarlierDate(pk, start, normalised(title), standing)
                self._by_slot[start, end, current(tuple(resources))].append(found)
                if standing.id_digest and standing.state != State.NOT_PLACED and not standing.is_gone:
                    self._by_id[standing.id_digest, found.title].append(found)
        listed = {found.pk for entry in entries for each in entry.dates for found in self._same(entry, each)}
        for dates in self._by_id.values():
            dates[:] = (found for found in dates if found.pk not in listed)

    def brought_in(self, entry: Entry, each: BookingDate) -> Standing | None:
        found = (same.booking for same in self._same(entry, each))
        return next((booking for booking in found if booking.state != State.NOT_PLACED), None)

    def is_reworded(self, entry: Entry, each: BookingDate) -> bool:
        """Say whether a date that was brought in is known only by its id, and its title or its organiser."""
        return not any(
            _is_alike(found, each) and _is_theirs(found, entry) for found in self._same(entry, each)
        )

    def not_placed(self, entry: Entry, each: BookingDate) -> list[int]:
        """List the stored dates which a new try at this one replaces."""
        return [same.pk for same in self._same(entry, each) if same.booking.state == State.NOT_PLACED]

    def no_longer_listed(self, entry: Entry) -> list[EarlierDate]:
        """List the dates that were imported under an entry's id and title, and that the file now lacks."""
        return self._by_id.get((entry.id_digest, normalised(entry.title)), [])

    def _same(self, entry: Entry, each: BookingDate) -> Iterator[EarlierDate]:
        for found in self._by_slot.get((each.start, each.end, each.resources), ()):
            has_its_id = bool(entry.id_digest) and entry.id_digest == found.booking.id_digest
            # Some files' ids are only their rows' numbers, so any two of the three must agree.
            if _is_alike(found, each) + _is_theirs(found, entry) + has_its_id >= 2:
                yield found


def _is_alike(found: EarlierDate, each: BookingDate) -> bool:
    return found.title == normalised(each.title)


def _is_theirs(found: EarlierDate, entry: Entry) -> bool:
    return may_be_one(entry.organiser, found.booking.name or "", found.booking.email or "")


def may_be_one(organiser: OrganiserBody | None, name: str, email: str) -> bool:
    """Two organisers differ only if what is known of both does."""
    if organiser and organiser.email and email:
        return organiser.email.casefold() == email.casefold()
    return not (organiser and organiser.name and name) or normalised(organiser.name) == normalised(name)
