"""Which rooms are free. An answer is advice: only a booking's reservation holds a room."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from django.db.models import Q, QuerySet
from msgspec import Struct, field

from apps.booking.catalogue.queries import floor_plan
from apps.booking.imports.waiting import awaited_resources
from apps.booking.models import Resource
from apps.booking.obstacles import Enquiry, blocked_resources
from apps.booking.queries import unopened_resources
from apps.booking.slots import Slot
from apps.core.errors import MirrorOnly, Paused
from apps.core.flags import read_flags
from apps.core.models import Mode, Scope, Side
from timetabler_bridge.references import LocalRef, LocationRef
from timetabler_bridge.resolver import normalised

MAX_OFFERS = 5
# Of our own resources, a capacity or a building is what tells a room from a van.
ROOMS = Q(key__startswith=LocationRef.prefix) | (
    Q(key__startswith=LocalRef.prefix) & (Q(capacity__isnull=False) | ~Q(building=""))
)
UNDESCRIBED = Q(key__startswith=LocalRef.prefix) & ~ROOMS  # Each may be a room or a van.


class FreeRoom(Struct, omit_defaults=True):
    """If it is not `bookable` now, `reason` is the code that a booking would be refused with."""

    key: str = field(name="id")
    name: str
    capacity: int | None
    bookable: bool
    reason: str | None
    building: str = ""
    features: list[str] = []


@dataclass(frozen=True)
class Needs:
    """What a search asks of a room. Text is compared as names are, and what is left empty asks nothing."""

    capacity: int = 0
    building: str = ""
    features: Collection[str] = ()
    name: str = ""

    def met_by(self, room: Resource) -> bool:
        return (room.capacity or 0) >= self.capacity and self._met_but_for_size(room)

    def may_be_met_by(self, room: Resource) -> bool:
        """Whether only the room's unknown size keeps it out."""
        return bool(self.capacity) and room.capacity is None and self._met_but_for_size(room)

    def _met_but_for_size(self, room: Resource) -> bool:
        building, features, words = self._normalised
        if building and building != normalised(room.building):
            return False
        if features and not features <= _labels(room.features):
            return False
        names = normalised(" ".join([room.name, room.key.partition(":")[2], *room.aliases])) if words else ""
        return all(word in names for word in words)

    @cached_property
    def _normalised(self) -> tuple[str, set[str], list[str]]:
        return normalised(self.building), _labels(self.features), normalised(self.name).split()


def rooms_in_use(scope: Scope, kind: Q = ROOMS) -> QuerySet[Resource]:
    """Select the rooms that can be full or free: not archived ones, nor places that any number may share."""
    return Resource.objects.filter(kind, scope=scope, archived=False, exclusive=True).defer("closures")


def in_natural_order(rooms: Iterable[Resource]) -> list[Resource]:
    """Sort by building, with those in none last, and then by name, so that Room 2 comes before Room 10."""

    def natural(text: str) -> list[str | int]:
        return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", normalised(text)))]

    return sorted(
        rooms, key=lambda room: (not room.building, natural(room.building), natural(room.name), room.key)
    )


class RoomSearch:
    """A scope's rooms. However many enquiries it is asked about at once, it takes the same few queries."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.flags, self.plan = scope, read_flags(scope, Side.BOOKING), floor_plan(scope)

    def free(self, enquiry: Enquiry, rooms: Iterable[Resource]) -> list[Resource]:
        [blocked] = self.blocked([enquiry])
        return [room for room in rooms if room.key not in blocked]

    def describe(self, rooms: Sequence[Resource]) -> list[FreeRoom]:
        unopened = set(unopened_resources(self.scope, [room.key for room in rooms]))
        refusals = ((room, self._refusal(room, unopened)) for room in rooms)
        return [
            FreeRoom(room.key, room.name, room.capacity, not why, why, room.building, room.features)
            for room, why in refusals
        ]

    def instead_of(self, lost: Sequence[tuple[Resource, Enquiry]], kind: Q = ROOMS) -> list[list[FreeRoom]]:
        """For each room that an owner must leave, list the free ones of its source, the most alike first."""
        rooms = self.describe(list(rooms_in_use(self.scope, kind)))
        labels = {room.key: (normalised(room.building), _labels(room.features)) for room in rooms}
        blocked = self.blocked([enquiry for _, enquiry in lost])

        def like(old: Resource, enquiry: Enquiry, blocked: set[str]) -> list[FreeRoom]:
            size, building, features = old.capacity or 0, normalised(old.building), _labels(old.features)

            def unlikeness(room: FreeRoom) -> tuple[object, ...]:
                its_building, its_features = labels[room.key]
                spare = (room.capacity or 0) - size
                elsewhere = bool(building) and its_building != building
                missing, unknown = len(features - its_features), room.capacity is None
                return max(-spare, 0), missing, elsewhere, unknown, spare, room.key

            useless = blocked | {old.key} | self.plan.overlapping(*(set(enquiry.resources) - {old.key}))
            alike = (room for room in rooms if LocalRef.matches(room.key) == LocalRef.matches(old.key))
            return sorted((room for room in alike if room.key not in useless), key=unlikeness)

        return [like(old, enquiry, keys) for (old, enquiry), keys in zip(lost, blocked, strict=True)]

    def blocked(self, enquiries: Sequence[Enquiry]) -> list[set[str]]:
        """A room that an imported booking waits for is not free, though nothing holds it yet."""
        held = blocked_resources(self.scope, self.plan, self.flags.mode, enquiries)
        awaited = awaited_resources(self.scope, [enquiry.periods for enquiry in enquiries])
        return [keys | self.plan.rivals(*more) for keys, more in zip(held, awaited, strict=True)]

    def _refusal(self, room: Resource, unopened: Collection[str]) -> str | None:
        if LocalRef.matches(room.key):
            return None
        if self.flags.mode == Mode.MIRROR_ONLY:
            return MirrorOnly.code
        if self.flags.mode == Mode.PAUSED or not self.flags.reverse_delivery:
            return Paused.code
        return MirrorOnly.code if room.key in unopened else None


def room_lost(scope: Scope, slots: Sequence[Slot], taken: Collection[str]) -> Resource | None:
    """Find the first room asked for that is, or shares some floor with, one that is taken or closed.

    If nothing that was asked for is known to be a room, any of our own resources may be one.
    """
    plan, asked = floor_plan(scope), dict.fromkeys(key for slot in slots for key in slot.resources)
    used, overlapping = Resource.objects.filter(scope=scope, key__in=asked), plan.overlapping(*taken)
    hit = [room for room in used.filter(ROOMS) or used.filter(UNDESCRIBED) if room.key in overlapping]
    rivals, order = plan.rivals(*taken), list(asked)
    return min(hit, key=lambda room: (room.key not in rivals, order.index(room.key)), default=None)


def rooms_instead(scope: Scope, slots: Sequence[Slot], taken: Collection[str]) -> list[FreeRoom]:
    """Offer rooms that a refused booking could have on all its dates, the most like the one lost first."""
    if not (lost := room_lost(scope, slots, taken)):
        return []  # Another room is no help to a tutor who is busy.
    enquiry = Enquiry({slot.period for slot in slots}, {key for slot in slots for key in slot.resources})
    search, is_room = RoomSearch(scope), Resource.objects.filter(ROOMS, pk=lost.pk).exists()
    kinds = [ROOMS] if is_room else [UNDESCRIBED, ROOMS]
    rooms = (room for kind in kinds for room in search.instead_of([(lost, enquiry)], kind)[0])
    return [room for room in rooms if room.bookable][:MAX_OFFERS]


def _labels(texts: Iterable[str]) -> set[str]:
    return set(map(normalised, texts)) - {""}
