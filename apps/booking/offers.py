"""A booking's refusal, with enough of the request to look for other rooms once it has rolled back."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Literal, cast

from apps.booking.aggregate import BookingAggregate, resources_in
from apps.booking.catalogue.queries import floor_plan
from apps.booking.models import Booking
from apps.booking.planning.blockages import blockages
from apps.booking.rooms import FreeRoom, room_lost, rooms_instead
from apps.booking.slots import Slot, Wanted
from apps.core.errors import ResourceConflict
from apps.core.models import Scope
from timetabler_bridge.claims import OccupancyRow
from timetabler_bridge.closures import ClosedTime, ResourceClosed
from timetabler_bridge.references import LocalRef, StaffRef, occurrence_of

Cause = Literal["room", "person", "other", "itself"]
OVERLAPS_ITSELF = "The booking's own dates overlap each other. Shorten them, or repeat them less often."


class Obstructed:
    """A refusal that another room might get round."""

    details: dict[str, object]
    scope: Scope
    key: str
    wanted: Wanted
    in_the_way: set[str]  # What is taken or closed, which may be a part or a whole of a room asked for.

    @property
    def slots(self) -> list[Slot]:
        return [slot for slot in self.wanted.values() if slot]

    @property
    def overlaps_itself(self) -> bool:
        return self.cause == "itself"

    @cached_property
    def cause(self) -> Cause:
        """Say what must change. It is `room` only if one other room would be enough.

        The refusal itself names only the first obstacles of one kind, so this looks at every date again.
        """
        scope, floor = self.scope, floor_plan(self.scope)
        is_shared = not any(map(LocalRef.matches, resources_in(self.wanted)))
        stored = Booking.objects.filter(scope=scope, key=self.key).first()
        aggregate = BookingAggregate(stored or Booking(key=self.key, shared=is_shared))
        found = blockages(scope, floor, aggregate, self.wanted).values()
        if any(self._is_own(row) for each in found for row in each.conflicts):
            return "itself"
        blocked = self.in_the_way.union(*({row.resource for row in each.conflicts} for each in found))
        blocked |= {closure.resource for each in found for closure in each.closures}
        if any(map(StaffRef.matches, blocked)):
            return "person"
        hit = floor.overlapping(*blocked) & resources_in(self.wanted)
        return "room" if len(hit) == 1 and room_lost(scope, self.slots, self.in_the_way) else "other"

    def free_rooms(self, scope: Scope) -> list[FreeRoom]:
        return rooms_instead(scope, self.slots, self.in_the_way) if self.cause == "room" else []

    def lost_room(self, scope: Scope) -> str:
        """Give the key of the room asked for that an offer would replace, or "" if no room is at fault."""
        room = room_lost(scope, self.slots, self.in_the_way)
        return room.key if room else ""

    def _is_own(self, row: OccupancyRow) -> bool:
        """A date that the request leaves alone is in the way as any other booking is."""
        found = occurrence_of(row.owner)
        return found is not None and found[0] == self.key and found[1] in self.wanted


class BookingConflict(Obstructed, ResourceConflict):
    def __init__(self, conflict: ResourceConflict, scope: Scope, key: str, wanted: Wanted) -> None:
        self.scope, self.key, self.wanted = scope, key, wanted
        self.conflicts = cast(list[OccupancyRow], conflict.details["conflicts"])
        self.in_the_way = {row.resource for row in self.conflicts}
        message = OVERLAPS_ITSELF if any(map(self._is_own, self.conflicts)) else str(conflict)
        super().__init__(message, **conflict.details)
        self.holds = conflict.holds


class BookingClosed(Obstructed, ResourceClosed):
    def __init__(self, entered: Iterable[ClosedTime], scope: Scope, key: str, wanted: Wanted) -> None:
        closures = list(entered)
        super().__init__(closures, scope.zone)
        self.scope, self.key, self.wanted = scope, key, wanted
        self.in_the_way = {closure.resource for closure in closures}


@contextmanager
def asking_for(scope: Scope, key: str, wanted: Wanted) -> Iterator[None]:
    try:
        yield
    except ResourceConflict as conflict:
        raise BookingConflict(conflict, scope, key, wanted) from None
