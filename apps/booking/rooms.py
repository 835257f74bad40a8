"""Which rooms are free. An answer is advice: only a booking's reservation holds a room."""

from collections.abc import Collection, Iterable, Sequence

from django.db.models import BooleanField, Exists, F, Func, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Abs
from msgspec import Struct, field
from psycopg.types.multirange import TimestamptzMultirange
from psycopg.types.range import Range

from apps.booking.models import Resource
from apps.booking.queries import allocations_between, closed_resources
from apps.booking.slots import Slot
from apps.core.errors import MirrorOnly, Paused
from apps.core.flags import read_flags
from apps.core.models import Flags, Mode, Scope, Side
from apps.ledger.models import Claim
from timetabler_bridge.references import LocalRef, LocationRef
from timetabler_bridge.states import Period

MAX_OFFERS = 5
# Of our own resources, a capacity is what tells a room from a van.
ROOMS = Q(key__startswith=LocationRef.prefix) | Q(key__startswith=LocalRef.prefix, capacity__isnull=False)


class FreeRoom(Struct):
    """If it is not `bookable` now, `reason` is the code that a booking would be refused with."""

    key: str = field(name="id")
    name: str
    capacity: int | None
    bookable: bool
    reason: str | None


class RoomSearch:
    """The rooms that nothing blocks in any of some periods."""

    def __init__(self, scope: Scope, periods: Collection[Period], *, capacity: int = 0) -> None:
        self.scope, self.flags = scope, read_flags(scope, Side.BOOKING)
        rooms = Resource.objects.filter(ROOMS, scope=scope, archived=False, exclusive=True)
        if capacity:
            rooms = rooms.filter(capacity__gte=capacity)
        self.rooms = rooms.filter(*(~Exists(rows) for rows in self._obstacles(periods)))

    def describe(self, rooms: Iterable[Resource]) -> list[FreeRoom]:
        found = list(rooms)
        closed = set(closed_resources(self.scope, [room.key for room in found]))
        refusals = ((room, _refusal(room, self.flags, closed)) for room in found)
        return [FreeRoom(room.key, room.name, room.capacity, not why, why) for room, why in refusals]

    def _obstacles(self, periods: Collection[Period]) -> list[QuerySet]:  # type: ignore[type-arg]
        times = Value(TimestamptzMultirange([Range(period.start, period.end) for period in periods]))

        def overlaps(during: F | Func) -> Func:
            return Func(
                during, times, template="%(expressions)s", arg_joiner=" && ", output_field=BooleanField()
            )

        start, end = min(period.start for period in periods), max(period.end for period in periods)
        # Not occupancy, which hides the slot that a pending move is leaving. It may yet be turned down.
        nearby = allocations_between(self.scope, start, end).filter(resource=OuterRef("key"))
        allocations = nearby.filter(overlaps(Func("start", "end", function="tstzrange")))
        on_the_room = Claim.objects.filter(resource__scope=self.scope, resource__key=OuterRef("key"))
        claims = on_the_room.filter(overlaps(F("during")))
        obstacles = [allocations, claims.filter(hold__isnull=False)]
        # Confirmed claims run ahead of the mirror, but nothing keeps them up to date while mirror-only.
        return obstacles if self.flags.mode == Mode.MIRROR_ONLY else [*obstacles, claims.filter(hold=None)]


def rooms_instead(scope: Scope, slots: Sequence[Slot], taken: Collection[str]) -> list[FreeRoom]:
    """Offer rooms that a refused booking could have on all its dates: big enough first, then by size."""
    lost = list(Resource.objects.filter(ROOMS, scope=scope, key__in=taken))
    if not lost:
        return []  # Another room is no help to a tutor who is busy.
    size = max(room.capacity or 0 for room in lost)
    search = RoomSearch(scope, {slot.period for slot in slots})
    kind = LocalRef if LocalRef.matches(lost[0].key) else LocationRef
    same_source = search.rooms.filter(key__startswith=kind.prefix)
    others = same_source.exclude(key__in={key for slot in slots for key in slot.resources})
    nearest = others.alias(small=Q(capacity__lt=size)).order_by("small", Abs(F("capacity") - size), "key")
    return [room for room in search.describe(nearest) if room.bookable][:MAX_OFFERS]


def _refusal(room: Resource, flags: Flags, closed: Collection[str]) -> str | None:
    if LocalRef.matches(room.key):
        return None
    if flags.mode == Mode.MIRROR_ONLY:
        return MirrorOnly.code
    if flags.mode == Mode.PAUSED or not flags.reverse_delivery:
        return Paused.code
    return MirrorOnly.code if room.key in closed else None
