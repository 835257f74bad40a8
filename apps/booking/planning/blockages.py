"""What is in the way of each date that a booking wants, and leaving those dates out."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime
from itertools import chain, pairwise

from django.db.models import F, Func
from msgspec import Struct
from msgspec.structs import replace

from apps.booking.aggregate import BookingAggregate, resources_in
from apps.booking.catalogue.queries import closures_of
from apps.booking.obstacles import overlaps
from apps.booking.planning.plans import Plan
from apps.booking.queries import ALLOCATION_FIELDS, allocations_between
from apps.booking.slots import Skipped, Wanted
from apps.core.errors import ResourceConflict
from apps.core.flags import read_flags
from apps.core.models import Mode, Scope, Side
from apps.ledger.models import Claim
from timetabler_bridge.claims import ClaimSpec, OccupancyRow, allocation_claims, clashes_in
from timetabler_bridge.closures import ClosedTime, ResourceClosed
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.periods import union
from timetabler_bridge.references import occurrence_owner

MAX_PER_DATE = 10
OURS = "ours"  # A holder that no owner or share key can be.


class Blockage(Struct):
    conflicts: list[OccupancyRow] = []
    closures: list[ClosedTime] = []


def closures_entered(
    scope: Scope, floor: FloorPlan, aggregate: BookingAggregate, wanted: Wanted
) -> dict[date, list[ClosedTime]]:
    """A date keeps what it has in a closure. On Timetabler's resources, the last word is Timetabler's."""
    closures, entered = closures_of(scope, floor, resources_in(wanted)), {}
    expected = aggregate.expected() if closures else {}
    for day, slot in wanted.items():
        if slot and closures:
            held = filter(None, (aggregate.acknowledged(day), expected.get(day)))
            if found := closures.entered(slot.use, [each.use for each in held]):
                entered[day] = sorted(found)
    return entered


def blockages(
    scope: Scope, floor: FloorPlan, aggregate: BookingAggregate, wanted: Wanted
) -> dict[date, Blockage]:
    """Find what clashes with each date or closes it. This is advice: only a reservation holds a room."""
    found: dict[date, Blockage] = defaultdict(Blockage)
    for day, rows in _conflicts(scope, floor, aggregate, wanted).items():
        found[day].conflicts = sorted(rows, key=lambda row: (row.start, row))[:MAX_PER_DATE]
    for day, closures in closures_entered(scope, floor, aggregate, wanted).items():
        found[day].closures = closures[:MAX_PER_DATE]
    return dict(found)


def without_blocked(
    scope: Scope, floor: FloorPlan, aggregate: BookingAggregate, plan: Plan, *, clashes: bool
) -> Plan:
    """Leave out the dates that are closed and, with `clashes`, taken. Each goes on holding what it held.

    A plan with no free date is returned whole, and so is a clash among its own dates, to be refused.
    """
    assert plan.series, "Only a request that defines the series can leave dates out."
    series = replace(plan.series, earlier={**plan.series.earlier}, skipped={**plan.series.skipped})
    wanted, held, key = dict(plan.wanted), aggregate.expected(), aggregate.booking.key
    while True:  # What a date goes on holding may be in the way of another.
        asking = {occurrence_owner(key, day) for day in wanted}
        blocked = {
            day: each
            for day, each in blockages(scope, floor, aggregate, wanted).items()
            if each.closures or (clashes and any(row.owner not in asking for row in each.conflicts))
        }
        if not blocked:
            return (
                Plan(**{**vars(plan), "wanted": wanted, "series": series}) if any(wanted.values()) else plan
            )
        for day, each in blocked.items():
            source = plan.was.get(day, day)
            del wanted[day]
            if source in held:
                wanted.pop(source, None)
                series.earlier[source] = aggregate.series.particulars_on(source)
            reason = ResourceClosed.code if each.closures else ResourceConflict.code
            series.skipped[day] = Skipped(reason, each.conflicts, each.closures, held.get(source))


def _conflicts(
    scope: Scope, floor: FloorPlan, aggregate: BookingAggregate, wanted: Wanted
) -> dict[date, set[OccupancyRow]]:
    days = {occurrence_owner(aggregate.booking.key, day): day for day in wanted}
    named: dict[ClaimSpec, OccupancyRow] = {}
    for owner, day in days.items():
        if slot := wanted[day]:
            for key in slot.resources:
                row = OccupancyRow(key, slot.start, slot.end, owner, "pending")
                named |= dict.fromkeys(
                    allocation_claims([(owner, key, slot.start, slot.end, slot.share_key)], floor), row
                )
    if not named:
        return {}
    # Nothing keeps the ledger's claims on Timetabler's resources up to date until the scope enforces.
    is_current = not aggregate.booking.shared or read_flags(scope, Side.BOOKING).mode == Mode.ENFORCING
    others = (_claimed if is_current else _allocated)(scope, floor, wanted)
    # Our own dates can all overlap each other. Comparing neighbours shows it without listing every pair.
    neighbours = [pair for pair in pairwise(sorted(named)) if any(clashes_in(pair))]
    as_one = {
        claim._replace(holder=OURS) if claim.holder in days else claim: row for claim, row in named.items()
    }
    theirs = {claim: row for claim, row in others if claim.owner not in days}
    named |= as_one | theirs
    found: dict[date, set[OccupancyRow]] = defaultdict(set)
    for pair in chain(neighbours, clashes_in(sorted(as_one | theirs))):
        for ours, other in (pair, pair[::-1]):
            if ours.owner in days and len(found[days[ours.owner]]) < MAX_PER_DATE:
                found[days[ours.owner]].add(named[other])
    return found


def _claimed(scope: Scope, floor: FloorPlan, wanted: Wanted) -> Iterator[tuple[ClaimSpec, OccupancyRow]]:
    times = union(slot.period for slot in wanted.values() if slot)
    claims = Claim.objects.filter(
        overlaps(F("during"), times),
        resource__scope=scope,
        resource__key__in=floor.overlapping(*resources_in(wanted)),
    )
    uses: dict[tuple[str, datetime, datetime, bool], dict[str, str]] = defaultdict(dict)
    for key, during, owner, holder, hold in claims.values_list(
        "resource__key", "during", "owner", "holder", "hold"
    ):
        uses[owner, during.lower, during.upper, bool(hold)][key] = holder
    for (owner, start, end, is_held), holders in sorted(uses.items(), reverse=True):
        for key, holder in holders.items():
            # A claim on a part stands for the room named.
            room = max(
                floor.containing(key) & holders.keys(), key=lambda each: (len(floor.footprint(each)), each)
            )
            row = OccupancyRow(room, start, end, owner, "pending" if is_held else "confirmed")
            yield ClaimSpec(key, start, end, owner, holder), row


def _allocated(scope: Scope, floor: FloorPlan, wanted: Wanted) -> Iterator[tuple[ClaimSpec, OccupancyRow]]:
    times = union(slot.period for slot in wanted.values() if slot)
    rows = allocations_between(scope, times[0].start, times[-1].end).filter(
        overlaps(Func("start", "end", function="tstzrange"), times),
        resource__in=floor.overlapping(*resources_in(wanted)),
    )
    for owner, key, start, end, share_key, status in rows.values_list(*ALLOCATION_FIELDS, "status"):
        for claim in allocation_claims([(owner, key, start, end, share_key)], floor):
            yield claim, OccupancyRow(key, start, end, owner, status)
