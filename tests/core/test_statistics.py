"""A scope that has just been filled is searched by key, and not read whole."""

import pytest

from apps.booking.models import Allocation
from apps.core.db import statistics
from apps.core.db.sql import run_sql
from apps.timetable.models import Activity
from tests.support import activity, deliver, location, write

pytestmark = pytest.mark.django_db(transaction=True)

ROWS = statistics.ANALYSE_AT_ROWS[0]


@pytest.fixture
def no_autovacuum(fresh_tables):
    """It could do the analysis for us, or hold the lock that makes ours skip the table."""
    tables = [model._meta.db_table for model in (Activity, Allocation)]
    for table in tables:
        run_sql(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
    yield
    for table in tables:
        run_sql(f"ALTER TABLE {table} RESET (autovacuum_enabled)")


def fill(scope):
    write(scope, location("hall", exclusive=False))
    for half in range(2):
        write(scope, *(activity(f"class-{half}-{number}", "hall") for number in range(ROWS // 2)))
        deliver(scope)
    statistics.analyser.submit(int).result()  # It works in order, so every analysis has ended.


def rows_expected(model, scope):
    return int(model.objects.filter(scope=scope).explain().split("rows=")[1].split()[0])


def test_the_planner_learns_of_a_scope_as_it_fills(no_autovacuum, make_scope):
    for scope in (make_scope(), make_scope()):
        fill(scope)
        assert rows_expected(Activity, scope) == rows_expected(Allocation, scope) == ROWS
        assert "activity_key_once" in Activity.objects.filter(scope=scope, key="class-0-1").explain()
        owners = [f"activity:new-{number}" for number in range(20)]
        assert "allocation_by_owner" in Allocation.objects.filter(scope=scope, owner__in=owners).explain()
