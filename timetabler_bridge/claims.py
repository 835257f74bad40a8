"""Who holds what, and when: the shapes and rules that occupancy, refusals and the ledger all use."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType

from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.states import (
    ID_PATTERN,
    MAX_OCCURRENCES,
    MAX_PARTS,
    MAX_RESOURCES,
    ActivityState,
    Extensible,
    Id,
    Instant,
    Period,
)
from timetabler_bridge.wire import OwnerName as OwnerName
from timetabler_bridge.wire import digest

OPEN_HOLDER = "open"
MAX_CONFLICTS = 100
CLAIMS_PER_TIMEOUT = 15_000  # Two cores reserve or confirm so many in about a second and a half.

ResourceKey = Annotated[
    str,
    Meta(min_length=1, max_length=220, pattern=ID_PATTERN),
    Meta(description="`location:ID`, `staff:ID` or `local:ID`."),
]
ResourceKeys = Annotated[list[ResourceKey], Meta(max_length=2 * MAX_RESOURCES)]
ClaimedParts = Annotated[
    list[ResourceKey],
    Meta(
        max_length=MAX_RESOURCES * MAX_PARTS,
        description="The parts beneath those resources, claimed with them.",
    ),
]
Displaced = Annotated[
    bool, Meta(description="It gives way to the others, unless a booking request for it is pending.")
]


class OccupancyRow(Struct, frozen=True, order=True):
    """One resource for one occurrence. It names the holder by id, and never by title."""

    resource: str
    start: Instant
    end: Instant
    owner: str
    status: Literal["confirmed", "pending"]


class ClaimRequest(Extensible):
    """All that one owner wants: each of its resources, for each of its periods. Empty, it cancels."""

    resources: ResourceKeys = []
    periods: Annotated[list[Period], Meta(max_length=MAX_OCCURRENCES)] = []
    share_key: Id | None = None
    non_exclusive: Annotated[
        ResourceKeys, Meta(description="Those resources that never have a conflict.")
    ] = []
    parts: ClaimedParts | UnsetType = UNSET
    displaced: Displaced | UnsetType = UNSET

    @classmethod
    def of(cls, activity: ActivityState | None, non_exclusive: Iterable[str]) -> "ClaimRequest":
        """Give an activity's request where no room is divisible."""
        return activity_request(activity, FloorPlan(non_exclusive=non_exclusive))

    @property
    def claimed(self) -> set[str]:
        return {*self.resources, *(self.parts or ())}


class ClaimSpec(NamedTuple):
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


def claim_request(
    resources: Iterable[str], periods: list[Period], share_key: str | None, plan: FloorPlan
) -> ClaimRequest:
    """Work out what it takes to use some resources for some periods. Every claim starts here."""
    named = set(resources)
    claimed = plan.footprint(*named)
    non_exclusive = sorted(claimed & plan.non_exclusive)
    return ClaimRequest(sorted(named), periods, share_key or None, non_exclusive, sorted(claimed - named))


def activity_request(activity: ActivityState | None, plan: FloorPlan) -> ClaimRequest:
    if activity is None:
        return ClaimRequest()
    return claim_request(map(str, activity.resources), activity.occurrences, activity.share_key, plan)


def allocation_claims(
    rows: Iterable[tuple[str, str, datetime, datetime, str]], plan: FloorPlan
) -> Iterator[ClaimSpec]:
    """Yield the claims of stored allocations, each given as its owner, resource, start, end and share key."""
    for owner, named, start, end, share_key in rows:
        for resource in sorted(plan.footprint(named)) if named in plan.parts else [named]:
            holder = holder_of(owner, share_key, exclusive=resource not in plan.non_exclusive)
            yield ClaimSpec(resource, start, end, owner, holder)


def holder_of(owner: str, share_key: str | None, *, exclusive: bool) -> str:
    """Claims with one holder may overlap: all those on a non-exclusive place, or those with one share key."""
    if not exclusive:
        return OPEN_HOLDER
    return f"share:{share_key}" if share_key else owner


def claims_of(wishes: Mapping[str, ClaimRequest]) -> Iterator[ClaimSpec]:
    for owner, request in wishes.items():
        for resource in request.claimed:
            holder = holder_of(owner, request.share_key, exclusive=resource not in request.non_exclusive)
            for period in request.periods:
                yield ClaimSpec(resource, period.start, period.end, owner, holder)


def count_claims(wishes: Mapping[str, ClaimRequest]) -> int:
    return sum(len(request.claimed) * len(request.periods) for request in wishes.values())


def patience_for(wishes: Mapping[str, ClaimRequest]) -> int:
    """Give the multiple of the usual time-out and lease that a reservation of this size is allowed."""
    return 1 + (len(wishes) + count_claims(wishes)) // CLAIMS_PER_TIMEOUT


def wishes_digest(wishes: Mapping[str, ClaimRequest]) -> str:
    """Identify exactly what was reserved, so that Timetabler can prove that it writes just that."""
    return digest(sorted(wishes.items(), key=lambda pair: pair[0]))


def clashes_in(ordered: Iterable[ClaimSpec]) -> Iterator[tuple[ClaimSpec, ClaimSpec]]:
    """Yield each conflicting pair, the earlier first, from claims in order of resource and start."""
    resource = None
    running: dict[str, list[ClaimSpec]] = {}  # By holder, since one holder's claims never conflict.
    for claim in ordered:
        if claim.resource != resource:
            resource, running = claim.resource, {}
        for holder in running.keys() - {claim.holder}:
            running[holder] = [other for other in running[holder] if other.end > claim.start]
            yield from ((other, claim) for other in running[holder])
            if not running[holder]:
                del running[holder]
        running.setdefault(claim.holder, []).append(claim)


def outermost(
    overlaps: Iterable[tuple[ClaimSpec, ClaimSpec]], plan: FloorPlan
) -> Iterator[tuple[ClaimSpec, ClaimSpec]]:
    """Leave out each overlap in a part that only repeats the same one in a room above it."""
    nested: dict[frozenset[object], dict[str, tuple[ClaimSpec, ClaimSpec]]] = {}
    for pair in overlaps:
        if pair[0].resource in plan.nested:
            meeting = frozenset((claim.owner, claim.start, claim.end) for claim in pair)
            nested.setdefault(meeting, {})[pair[0].resource] = pair
        else:
            yield pair
    for rooms in nested.values():
        yield from (pair for room, pair in rooms.items() if len(plan.containing(room) & rooms.keys()) == 1)


def clashing_owners(overlaps: Iterable[tuple[ClaimSpec, ClaimSpec]]) -> list[Clash]:
    """Sum up what `clashes_in` yields, with one entry for each pair of owners."""
    pairs: dict[tuple[str, str], Clash] = {}
    for earlier, later in overlaps:
        owners = min(earlier.owner, later.owner), max(earlier.owner, later.owner)
        overlap = Clash(owners, later.resource, later.start, min(earlier.end, later.end), count=0)
        first = pairs.get(owners, overlap)
        pairs[owners] = overlap if overlap.start < first.start else first
        pairs[owners].count = first.count + 1
    return list(pairs.values())
