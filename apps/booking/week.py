"""One resource's week, laid out by the wall clock of its scope."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from operator import attrgetter
from zoneinfo import ZoneInfo

from apps.booking.models import Allocation, Resource, Status
from apps.booking.queries import ALLOCATION_FIELDS, occupancy_between
from timetabler_bridge.claims import allocation_claims, clashes_in
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.parsers import to_utc
from timetabler_bridge.references import OccurrenceRef

MAX_ALLOCATIONS = 1000
DAY_MINUTES = 24 * 60
SHORTEST_MINUTES = 30  # Anything shorter is drawn this tall, to be legible.
OFFICE_HOURS = (8, 18)


@dataclass
class Block:
    """The part of an allocation that falls on one day. `top` and `bottom` are minutes on the clock."""

    owner: str
    kind: str
    clashes: bool
    times: str
    top: int
    bottom: int
    lane: int = 0
    lanes: int = 1


@dataclass
class Day:
    date: date
    clock_change: str
    blocks: list[Block] = field(default_factory=list)

    @property
    def lanes(self) -> int:
        return max((block.lanes for block in self.blocks), default=1)


@dataclass
class Week:
    days: list[Day]
    complete: bool

    @property
    def blocks(self) -> list[Block]:
        return [block for day in self.days for block in day.blocks]

    @property
    def hours(self) -> range:
        first = min([OFFICE_HOURS[0], *(block.top // 60 for block in self.blocks)])
        return range(first, max([OFFICE_HOURS[1], *(-(-block.bottom // 60) for block in self.blocks)]))


def midnight(day: date, zone: ZoneInfo) -> datetime:
    return to_utc(datetime.combine(day, time()), zone)


def week_of(resource: Resource, monday: date) -> Week:
    scope, dates = resource.scope, [monday + timedelta(days) for days in range(8)]
    zone = scope.zone
    bounds = [midnight(day, zone) for day in dates]
    found = occupancy_between(scope, bounds[0], bounds[-1]).filter(resource=resource.key)
    rows = list(found[: MAX_ALLOCATIONS + 1])
    shown = rows[:MAX_ALLOCATIONS]
    clashing = _clashing(resource, shown)
    days = []
    for day, start, end in zip(dates, bounds, bounds[1:], strict=False):
        longer = end - start - timedelta(days=1)
        change = "" if not longer else "Clocks go back" if longer > timedelta() else "Clocks go forward"
        blocks = [
            _block(row, start, end, zone, clashes=(row.owner, row.start) in clashing, zoned=bool(change))
            for row in shown
            if row.start < end and row.end > start
        ]
        _assign_lanes(blocks)
        days.append(Day(day, change, blocks))
    return Week(days, complete=len(rows) == len(shown))


def _clashing(resource: Resource, rows: Sequence[Allocation]) -> set[tuple[str, datetime]]:
    confirmed = map(attrgetter(*ALLOCATION_FIELDS), (row for row in rows if row.status == Status.CONFIRMED))
    claims = allocation_claims(
        confirmed, FloorPlan(non_exclusive=() if resource.exclusive else [resource.key])
    )
    return {(claim.owner, claim.start) for pair in clashes_in(claims) for claim in pair}


def _block(
    row: Allocation, day_start: datetime, day_end: datetime, zone: ZoneInfo, *, clashes: bool, zoned: bool
) -> Block:
    start, end = row.start.astimezone(zone), row.end.astimezone(zone)
    top = 0 if row.start < day_start else start.hour * 60 + start.minute
    bottom = DAY_MINUTES if row.end >= day_end else end.hour * 60 + end.minute
    top = min(top, DAY_MINUTES - SHORTEST_MINUTES)
    # On the day that the clocks change, a time of day alone can mean two instants.
    clock = "%H:%M %Z" if zoned else "%H:%M"
    if row.start < day_start or row.end > day_end:
        clock = f"%d %b {clock}"
    kind = "booking" if OccurrenceRef.matches(row.owner) else "teaching"
    return Block(
        owner=row.owner,
        kind="pending" if row.status == Status.PENDING else kind,
        clashes=clashes,
        times=f"{start:{clock}}\N{EN DASH}{end:{clock}}",
        top=top,
        bottom=max(bottom, top + SHORTEST_MINUTES),
    )


def _assign_lanes(blocks: Sequence[Block]) -> None:
    """Put blocks that would cover each other side by side, in as few lanes as their group needs."""
    bottoms: list[int] = []  # How far down each of the current group's lanes is filled.
    placed = []
    for block in sorted(blocks, key=lambda block: block.top):
        if block.top >= max(bottoms, default=0):
            bottoms = []
        block.lane = next((n for n, bottom in enumerate(bottoms) if bottom <= block.top), len(bottoms))
        bottoms[block.lane : block.lane + 1] = [block.bottom]
        placed.append((block, bottoms))
    for block, lanes in placed:
        block.lanes = len(lanes)
