"""A booking's refusal, with enough of the request to look for other rooms once it has rolled back."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import cast
from zoneinfo import ZoneInfo

from apps.booking.rooms import FreeRoom, room_lost, rooms_instead
from apps.booking.slots import Slot, Wanted
from apps.core.errors import ResourceConflict
from apps.core.models import Scope
from timetabler_bridge.claims import OccupancyRow
from timetabler_bridge.closures import ClosedTime, ResourceClosed


class Obstructed:
    """A refusal that another room might get round."""

    details: dict[str, object]
    slots: list[Slot]
    in_the_way: set[str]  # What is taken or closed, which may be a part or a whole of a room asked for.

    def free_rooms(self, scope: Scope) -> list[FreeRoom]:
        return rooms_instead(scope, self.slots, self.in_the_way)

    def lost_room(self, scope: Scope) -> str:
        """Give the key of the room asked for that an offer would replace, or "" if no room is at fault."""
        room = room_lost(scope, self.slots, self.in_the_way)
        return room.key if room else ""


class BookingConflict(Obstructed, ResourceConflict):
    def __init__(self, conflict: ResourceConflict, wanted: Wanted) -> None:
        super().__init__(str(conflict), **conflict.details)
        self.conflicts = cast(list[OccupancyRow], conflict.details["conflicts"])
        self.holds = conflict.holds
        self.slots = [slot for slot in wanted.values() if slot]
        self.in_the_way = {row.resource for row in self.conflicts}


class BookingClosed(Obstructed, ResourceClosed):
    def __init__(self, entered: Iterable[ClosedTime], zone: ZoneInfo, wanted: Wanted) -> None:
        closures = list(entered)
        super().__init__(closures, zone)
        self.slots = [slot for slot in wanted.values() if slot]
        self.in_the_way = {closure.resource for closure in closures}


@contextmanager
def asking_for(wanted: Wanted) -> Iterator[None]:
    try:
        yield
    except ResourceConflict as conflict:
        raise BookingConflict(conflict, wanted) from None
