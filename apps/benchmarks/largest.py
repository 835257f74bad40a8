"""Applying a change set that has the most allocations that one may have."""

import io
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db import connection, transaction

from apps.adapter.inbox import receive_records
from apps.adapter.queries import applied_sequence
from apps.benchmarks.results import Result, judge
from apps.benchmarks.tools import alternate, new_scope, write
from apps.core.db.sql import run_sql
from apps.core.models import Scope
from apps.core.telemetry.stopwatch import Stopwatch
from apps.outbox.models import ChangeSet
from timetabler_bridge.evidence.requirements import REQUIREMENTS
from timetabler_bridge.kafka import Record

ROUNDS, ROOMS, HOURS = 3, 100, 500
THRESHOLD_MS, _ = REQUIREMENTS[1].thresholds["boundary_apply_ms"]
COLUMNS = 'owner, resource, start, "end", share_key'
FIRST_HOUR = datetime(2027, 1, 4, tzinfo=UTC)


def measure_largest(scale: float) -> Iterator[Result]:
    rooms, hours = [f"R{number}" for number in range(ROOMS)], max(round(HOURS * scale), 1)
    edges = [(FIRST_HOUR + timedelta(hours=hour)).isoformat() for hour in range(hours + 1)]
    dated = [{"start": edges[hour], "end": edges[hour + 1]} for hour in range(hours)]
    state = {"name": "Wide", "locations": rooms, "occurrences": dated}
    count = settings.BRIDGE_MAX_ALLOCATIONS // (ROOMS * HOURS)
    rows = io.BytesIO()

    def ours() -> float:
        scope = new_scope()
        write(scope, [{"type": "location", "id": id, "state": {"name": id}} for id in rooms])
        _apply_next(scope)
        write(scope, [{"type": "activity", "id": f"A{number}", "state": state} for number in range(count)])
        _empty_the_table()
        milliseconds = _apply_next(scope)
        rows.seek(0)
        with (
            connection.cursor() as cursor,
            cursor.copy(f"COPY booking_allocation (scope_id, {COLUMNS}) TO STDOUT") as copy,
        ):
            rows.writelines(copy)
        rows.truncate()
        return milliseconds

    def bare() -> float:
        _empty_the_table()
        statement = f"COPY booking_allocation (scope_id, {COLUMNS}) FROM STDIN"
        with (
            Stopwatch() as watch,
            transaction.atomic(),
            connection.cursor() as cursor,
            cursor.copy(statement) as copy,
        ):
            copy.write(rows.getvalue())
        return watch.milliseconds

    times = alternate(ROUNDS, {"ours": ours, "bare": bare})
    _empty_the_table()
    yield judge("largest_apply_vs_copy", times["ours"], times["bare"])
    yield judge("largest_apply_vs_threshold", times["ours"], THRESHOLD_MS)


def _apply_next(scope: Scope) -> float:
    sequence = applied_sequence(scope) + 1
    payload = bytes(ChangeSet.objects.get(scope=scope, sequence=sequence).payload)
    with Stopwatch() as watch:
        receive_records([Record("bench", 0, sequence, scope.key.encode(), payload, {})])
    if applied_sequence(scope) != sequence:
        raise RuntimeError("The change set was not applied.")
    return watch.milliseconds


def _empty_the_table() -> None:
    run_sql("TRUNCATE booking_allocation")
    run_sql("CHECKPOINT")
