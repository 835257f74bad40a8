"""A booking's conflict, with enough of the request to look for other rooms once it has rolled back."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import cast
from zoneinfo import ZoneInfo

from apps.booking.rooms import FreeRoom, rooms_instead
from apps.booking.slots import Wanted
from apps.core.errors import ResourceConflict
from apps.core.models import Scope
from timetabler_bridge.claims import OccupancyRow
from timetabler_bridge.closures import ClosedTime, ResourceClosed


class BookingConflict(ResourceConflict):
    def __init__(self, conflict: ResourceConflict, wanted: Wanted) -> None:
        super().__init__(str(conflict), **conflict.details)
        self.conflicts = cast(list[OccupancyRow], conflict.details["conflicts"])
        self.holds = conflict.holds
        self.slots = [slot for slot in wanted.values() if slot]

    def free_rooms(self, scope: Scope) -> list[FreeRoom]:
        return rooms_instead(scope, self.slots, {row.resource for row in self.conflicts})


class BookingClosed(ResourceClosed):
    def __init__(self, entered: Iterable[ClosedTime], zone: ZoneInfo, wanted: Wanted) -> None:
        super().__init__(entered, zone)
        self.slots = [slot for slot in wanted.values() if slot]

    def free_rooms(self, scope: Scope) -> list[FreeRoom]:
        return rooms_instead(scope, self.slots, {closure.resource for closure in self.closures})


@contextmanager
def asking_for(wanted: Wanted) -> Iterator[None]:
    try:
        yield
    except ResourceConflict as conflict:
        raise BookingConflict(conflict, wanted) from None
