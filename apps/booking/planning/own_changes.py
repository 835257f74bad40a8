"""A date's own change is where it differs from its series. It keeps that, and takes the rest of a change."""

from collections.abc import Collection, Iterable
from functools import cached_property

from msgspec.structs import replace

from apps.booking.catalogue.queries import heirs_of
from apps.booking.models import Resource
from apps.booking.rooms import ROOMS
from apps.booking.slots import Slot
from apps.core.models import Scope

ROOM = "room"


def own_fields(held: Slot, given: Slot) -> list[str]:
    """Name what a date holds that is not what its series gives it."""
    differs = {
        "title": held.title != given.title,
        "resources": held.resources != given.resources,
        "time": held.period != given.period,
    }
    return [name for name, it_does in differs.items() if it_does]


class ResourceLists:
    """Changes to lists of some resources. Rooms, people and equipment each change apart from the others."""

    def __init__(self, scope: Scope, keys: Collection[str]) -> None:
        self.scope, self.keys = scope, keys

    def current(self, keys: Iterable[str]) -> list[str]:
        """Give a list without what has been deleted, and with what has been merged under its new key."""
        return sorted({self._heirs[key] for key in keys if key in self._heirs})

    def changed_alike(self, keys: list[str], before: list[str], after: list[str]) -> list[str]:
        """Give a list those kinds of `after` that differ from `before`, or all of it if none does."""
        if keys == before:
            return after
        kinds = set(map(self._kind, set(self.current(before)) ^ set(after)))
        others = [key for key in keys if kinds and self._kind(key) not in kinds]
        return sorted(others + [key for key in after if not kinds or self._kind(key) in kinds]) or after

    def followed(self, held: Slot, before: list[str], after: list[str], *, lost_room: bool) -> Slot:
        """Add and remove what the series does, except in a kind where both replaced the same thing."""
        if before == after:
            return held
        own, old, new = set(held.resources), set(self.current(before)), set(self.current(after))
        if lost_room and ROOM not in map(self._kind, own):
            old = {key for key in old if self._kind(key) != ROOM}  # Having no room was nobody's choice.
        contested = set(map(self._kind, old - own - new))
        merged = {key for key in (new - (old - own)) | (own - old) if self._kind(key) not in contested}
        merged |= {key for key in own if self._kind(key) in contested}
        return replace(held, resources=sorted(merged or own))

    def _kind(self, key: str) -> str:
        return ROOM if key in self._rooms else key.partition(":")[0]

    @cached_property
    def _rooms(self) -> set[str]:
        rooms = Resource.objects.filter(ROOMS, scope=self.scope, key__in={*self.keys, *self._heirs.values()})
        return set(rooms.values_list("key", flat=True))

    @cached_property
    def _heirs(self) -> dict[str, str]:
        return heirs_of(self.scope, self.keys)
