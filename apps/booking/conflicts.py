"""Telling what a reservation met, and why, from the claims that were in its way."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import product
from typing import cast
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from apps.booking.catalogue.queries import floor_plan
from apps.booking.models import Allocation
from apps.core.errors import ResourceConflict
from apps.core.models import Scope
from apps.core.telemetry.refusals import CLOCK_OR_ZONE, CONTENTION, STALE_FEED, count_refusal
from apps.ledger.models import Claim, Reservation
from timetabler_bridge.claims import ClaimRequest, OccupancyRow
from timetabler_bridge.states import Period

MAX_EVIDENCE = 5


@contextmanager
def counting_conflicts(scope: Scope, origin: str, asked: Iterable[Period] = ()) -> Iterator[None]:
    """`asked` is the times that the block reserves. It is read only if there is a conflict."""
    try:
        with naming_rooms(scope):
            yield
    except ResourceConflict as error:
        rows = cast(list[OccupancyRow], error.details["conflicts"])[:MAX_EVIDENCE]
        cause = _cause_of(scope, origin, rows, list(asked))
        count_refusal(scope, error.code, cause=cause, origin=origin, conflicts=rows)
        raise


@contextmanager
def naming_rooms(scope: Scope) -> Iterator[None]:
    """Give a refusal's conflicts as occupancy has them: a claim on a part stands for the room named."""
    try:
        yield
    except ResourceConflict as error:
        rows, plan = cast(list[OccupancyRow], error.details["conflicts"]), floor_plan(scope)
        if parts := [row for row in rows if row.resource in plan.wholes]:
            above = plan.containing(*(row.resource for row in parts))
            claims = Claim.objects.filter(
                scope=scope, owner__in={row.owner for row in parts}, resource__key__in=above
            )
            known = {*rows} | {
                OccupancyRow(key, during.lower, during.upper, owner, "pending" if hold else "confirmed")
                for key, during, owner, hold in claims.values_list("resource__key", "during", "owner", "hold")
            }

            def wholes(row: OccupancyRow) -> set[OccupancyRow]:
                return {replace(row, resource=room) for room in plan.containing(row.resource)} & known

            named = {whole for row in rows for whole in wholes(row) if len(wholes(whole)) == 1}
            error.details["conflicts"] = sorted(named, key=lambda row: (row.start, row))
        raise


def periods_of(wishes: Mapping[str, ClaimRequest]) -> Iterator[Period]:
    return (period for request in wishes.values() for period in request.periods)


def _cause_of(scope: Scope, origin: str, rows: Sequence[OccupancyRow], asked: Sequence[Period]) -> str:
    # Timetabler's users do not choose from this side's occupancy, so it cannot have misled them.
    if origin != Reservation.Origin.TIMETABLER and all(_is_unseen(scope, row) for row in rows):
        return STALE_FEED
    if all(_rests_on_a_repeated_hour(scope.zone, row, asked) for row in rows):
        return CLOCK_OR_ZONE
    return CONTENTION


def _is_unseen(scope: Scope, row: OccupancyRow) -> bool:
    shown = Allocation.objects.filter(scope=scope, owner=row.owner, resource=row.resource)
    return row.status == "confirmed" and not shown.filter(start=row.start, end=row.end).exists()


def _rests_on_a_repeated_hour(zone: ZoneInfo, row: OccupancyRow, asked: Sequence[Period]) -> bool:
    """Whether the same wall-clock times, read in the other of two such hours, would miss the row."""

    def overlaps(start: datetime, end: datetime) -> bool:
        return start < row.end and row.start < end

    def readings(instant: datetime) -> set[datetime]:
        return {instant.astimezone(zone).replace(fold=fold).astimezone(UTC) for fold in (0, 1)}

    def could_miss(period: Period) -> bool:
        spans = product(readings(period.start), readings(period.end))
        return any(start < end and not overlaps(start, end) for start, end in spans)

    in_its_way = [period for period in asked if overlaps(period.start, period.end)]
    return bool(in_its_way) and all(map(could_miss, in_its_way))
