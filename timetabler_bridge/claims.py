"""Who holds what, and when. These shapes are shared by occupancy, refusals and the ledger."""

from collections.abc import Container, Iterable, Iterator, Mapping
from datetime import date, datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from timetabler_bridge.states import (
    ID_PATTERN,
    MAX_OCCURRENCES,
    MAX_RESOURCES,
    ActivityState,
    Id,
    Instant,
    Period,
    Strict,
)
from timetabler_bridge.wire import digest

# A booking's occurrence and the activity that it maps to are one owner, and that activity's id is its name.
BOOKING_PREFIX = "booking:"
OPEN_HOLDER = "open"
MAX_CONFLICTS = 100

ResourceKey = Annotated[
    str,
    Meta(
        min_length=1,
        max_length=220,
        pattern=ID_PATTERN,
        description="`location:ID`, `staff:ID` or `local:ID`.",
    ),
]
ResourceKeys = Annotated[list[ResourceKey], Meta(max_length=2 * MAX_RESOURCES)]
OwnerName = Annotated[str, Meta(min_length=1, max_length=240, pattern=ID_PATTERN)]


def owner_of(activity_id: str) -> str:
    return activity_id if activity_id.startswith(BOOKING_PREFIX) else f"activity:{activity_id}"


def occurrence_owner(booking_id: str, day: date) -> str:
    return f"{BOOKING_PREFIX}{booking_id}/{day}"


def occurrence_of(owner: str) -> tuple[str, date] | None:
    """Return the booking's id and the date, if an owner is an occurrence."""
    booking_id, _, day = owner.removeprefix(BOOKING_PREFIX).rpartition("/")
    try:
        return (booking_id, date.fromisoformat(day)) if owner.startswith(BOOKING_PREFIX) else None
    except ValueError:
        return None


class OccupancyRow(Struct, frozen=True, order=True):
    """One resource for one occurrence. It names the holder by id, and never by title."""

    resource: str
    start: Instant
    end: Instant
    owner: str
    status: Literal["confirmed", "pending"]


class Wish(Strict):
    """All that one owner wants: each of its resources, for each of its periods. Empty, it cancels."""

    resources: ResourceKeys = []
    periods: Annotated[list[Period], Meta(max_length=MAX_OCCURRENCES)] = []
    share_key: Id | None = None
    non_exclusive: Annotated[ResourceKeys, Meta(description="Those resources that anyone may share.")] = []

    @classmethod
    def of(cls, activity: ActivityState | None, non_exclusive: Container[str]) -> "Wish":
        if activity is None:
            return cls()
        resources = sorted(map(str, activity.resources))
        shared = [resource for resource in resources if resource in non_exclusive]
        return cls(resources, activity.occurrences, activity.share_key, shared)


class Demand(NamedTuple):
    """One claim. Two conflict when they overlap on a resource and their holders differ."""

    resource: str
    start: datetime
    end: datetime
    owner: str
    holder: str

    def row(self, status: Literal["confirmed", "pending"]) -> OccupancyRow:
        return OccupancyRow(self.resource, self.start, self.end, self.owner, status)


class Clash(Struct):
    """Two owners and their first overlap. `count` is of all their overlaps, on every resource."""

    owners: tuple[str, str]
    resource: str
    start: Instant
    end: Instant
    count: int = 1


def holder_of(owner: str, share_key: str | None, *, exclusive: bool) -> str:
    if not exclusive:
        return OPEN_HOLDER
    return f"share:{share_key}" if share_key else owner


def demands_of(wishes: Mapping[str, Wish]) -> Iterator[Demand]:
    for owner, wish in wishes.items():
        for resource in set(wish.resources):
            holder = holder_of(owner, wish.share_key, exclusive=resource not in wish.non_exclusive)
            for period in wish.periods:
                yield Demand(resource, period.start, period.end, owner, holder)


def wishes_digest(wishes: Mapping[str, Wish]) -> str:
    """Identify exactly what was reserved, so that Timetabler can prove that it writes just that."""
    return digest(sorted(wishes.items(), key=lambda pair: pair[0]))


def clashes_in(ordered: Iterable[Demand]) -> Iterator[tuple[Demand, Demand]]:
    """Yield each conflicting pair, the earlier first, from demands in order of resource and start."""
    resource = None
    running: dict[str, list[Demand]] = {}  # By holder, so that sharers are never compared with each other.
    for demand in ordered:
        if demand.resource != resource:
            resource, running = demand.resource, {}
        for holder in running.keys() - {demand.holder}:
            running[holder] = [other for other in running[holder] if other.end > demand.start]
            yield from ((other, demand) for other in running[holder])
            if not running[holder]:
                del running[holder]
        running.setdefault(demand.holder, []).append(demand)


def clashing_owners(overlaps: Iterable[tuple[Demand, Demand]]) -> list[Clash]:
    """Sum up what `clashes_in` yields, with one entry for each pair of owners."""
    pairs: dict[tuple[str, str], Clash] = {}
    for earlier, later in overlaps:
        owners = min(earlier.owner, later.owner), max(earlier.owner, later.owner)
        overlap = Clash(owners, later.resource, later.start, min(earlier.end, later.end), count=0)
        first = pairs.get(owners, overlap)
        pairs[owners] = overlap if overlap.start < first.start else first
        pairs[owners].count = first.count + 1
    return list(pairs.values())
