"""Telling why a reservation met a conflict, from the claims that were in its way."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import cast
from zoneinfo import ZoneInfo

from apps.booking.models import Allocation
from apps.core.errors import ResourceConflict
from apps.core.models import Scope
from apps.core.telemetry.refusals import CLOCK_OR_ZONE, CONTENTION, STALE_FEED, count_refusal
from apps.ledger.models import Reservation
from timetabler_bridge.claims import OccupancyRow

MAX_EVIDENCE = 5
CLOCK_SHIFT = timedelta(hours=1)


@contextmanager
def counting_conflicts(scope: Scope, origin: str) -> Iterator[None]:
    try:
        yield
    except ResourceConflict as error:
        rows = cast(list[OccupancyRow], error.details["conflicts"])[:MAX_EVIDENCE]
        count_refusal(scope, error.code, cause=_cause_of(scope, origin, rows), origin=origin, conflicts=rows)
        raise


def _cause_of(scope: Scope, origin: str, rows: Sequence[OccupancyRow]) -> str:
    # Timetabler's users do not choose from this side's occupancy, so it cannot have misled them.
    if origin != Reservation.Origin.TIMETABLER and all(_is_unseen(scope, row) for row in rows):
        return STALE_FEED
    if all(_clocks_change(scope.zone, row.start) or _clocks_change(scope.zone, row.end) for row in rows):
        return CLOCK_OR_ZONE
    return CONTENTION


def _is_unseen(scope: Scope, row: OccupancyRow) -> bool:
    shown = Allocation.objects.filter(scope=scope, owner=row.owner, resource=row.resource)
    return row.status == "confirmed" and not shown.filter(start=row.start, end=row.end).exists()


def _clocks_change(zone: ZoneInfo, near: datetime) -> bool:
    before, after = ((near + shift).astimezone(zone).utcoffset() for shift in (-CLOCK_SHIFT, CLOCK_SHIFT))
    return before != after
