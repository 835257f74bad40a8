"""What some resources have on for a while, seen through parts. The grids and the feeds all read this."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from apps.booking.catalogue.queries import closures_of
from apps.booking.models import Allocation, Occurrence, Status
from apps.booking.names import ResourceNames
from apps.booking.occurrences import among
from apps.booking.queries import ALLOCATION_FIELDS, occupancy_between
from apps.booking.slots import Margins
from apps.core.models import Scope
from timetabler_bridge.claims import allocation_claims, clashes_in
from timetabler_bridge.closures import closures_during
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.references import OccurrenceRef, StaffRef, occurrence_owner
from timetabler_bridge.states import Period


class Entry(NamedTuple):
    """A date of a class or a booking or, with no owner, a closure."""

    start: datetime
    end: datetime
    kind: str  # teaching, booking, pending, closed or away.
    owner: str = ""
    reason: str = ""
    elsewhere: str = ""  # The names of the rooms that have it, unless the diary's own does.
    event: Period | None = None  # A booking's own time, if it also claims set-up or clear-down minutes.


class Diaries:
    """Loaded in a fixed number of queries. Past `limit` allocations, `cut_at` is when the next starts."""

    def __init__(
        self, scope: Scope, plan: FloorPlan, keys: Collection[str], window: Period, limit: int
    ) -> None:
        self.scope, self.plan, self.closures = scope, plan, closures_of(scope, plan, keys)
        found = occupancy_between(scope, window.start, window.end)
        rows = list(found.filter(resource__in={*keys, *plan.rivals(*keys)})[: limit + 1])
        self.window, self.cut_at = window, rows.pop().start if len(rows) > limit else None
        self.rows: dict[str, list[Allocation]] = defaultdict(list)
        for row in rows:
            self.rows[row.resource].append(row)
        self.names = ResourceNames.of(scope, plan.overlapping(*keys))

    def of(self, key: str) -> list[Entry]:
        """List a resource's entries in order of start. What has several of its parts at once is one."""
        rooms: dict[Entry, set[str]] = defaultdict(set)
        for entry, room in self._sightings(key):
            rooms[entry].add(room)
        return sorted(
            entry if key in keys else entry._replace(elsewhere=self.name_all(keys))
            for entry, keys in rooms.items()
        )

    def name_all(self, keys: Iterable[str]) -> str:
        return ", ".join(sorted(self.names.get(key, key) for key in keys))

    def clashes(self, entry: Entry) -> bool:
        return entry.kind != "pending" and (entry.owner, entry.start) in self._clashing

    def _sightings(self, key: str) -> Iterator[tuple[Entry, str]]:
        for room in {key, *self.plan.rivals(key)}:
            for row in self.rows.get(room, ()):
                kind = "booking" if OccurrenceRef.matches(row.owner) else "teaching"
                kind = "pending" if row.status == Status.PENDING else kind
                yield Entry(row.start, row.end, kind, row.owner, event=self._event_in(row)), room
        kind = "away" if StaffRef.matches(key) else "closed"
        for closure in closures_during([self.window], self.closures.blocking(key)):
            yield Entry(closure.start, closure.end, kind, reason=closure.reason), closure.resource

    def _event_in(self, row: Allocation) -> Period | None:
        claimed, margins = Period(row.start, row.end), self._margins.get(row.owner)
        return event if margins and (event := margins.inside(claimed)) != claimed else None

    @cached_property
    def _margins(self) -> dict[str, Margins]:
        owners = {row.owner for rows in self.rows.values() for row in rows}
        dates = Occurrence.objects.filter(among(owners), booking__scope=self.scope).order_by()
        columns = ("booking__key", "day", "setup_minutes", "clear_minutes")
        widened = dates.exclude(setup_minutes=0, clear_minutes=0).values_list(*columns)
        return {occurrence_owner(key, day): Margins(*minutes) for key, day, *minutes in widened}

    @cached_property
    def _clashing(self) -> set[tuple[str, datetime]]:
        confirmed = (row for rows in self.rows.values() for row in rows if row.status == Status.CONFIRMED)
        claims = sorted(allocation_claims(map(attrgetter(*ALLOCATION_FIELDS), confirmed), self.plan))
        return {(claim.owner, claim.start) for pair in clashes_in(claims) for claim in pair}
