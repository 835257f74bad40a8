from apps.adapter.tasks import sweep_held_records
from apps.console.monitoring.readings import Readings
from apps.core.consumers.parked_records import park
from apps.core.db.sql import run_sql
from apps.core.models import HeldRecord
from apps.timetable.engine.responses import receive_responses, response_runner
from tests.engine.support import applied, response
from tests.support import record

HISTORY = 3000


def held_rows_read():
    counts = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = %s"
    return run_sql(counts, [HeldRecord._meta.db_table])[0][0]


def test_consumers_sweeps_and_scrapes_read_no_closed_records(fresh_tables, scope):
    """The consumer meets the worst case: a planner that last saw the table full of parked records."""
    analyse = f"ANALYZE {HeldRecord._meta.db_table}"
    park("engine", scope, ((record(scope.key, b"{}"), None) for _ in range(HISTORY)))
    run_sql(analyse)
    HeldRecord.objects.update(state=HeldRecord.State.PROCESSED)
    before = held_rows_read()

    receive_responses([response(scope, "e-1")])
    run_sql(analyse)
    assert not response_runner.waiting_scopes()
    sweep_held_records()
    list(Readings().collect())

    assert applied(scope) == ["e-1"]
    assert 0 < held_rows_read() - before < HISTORY / 10
