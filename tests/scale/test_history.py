"""No everyday job reads more of a table or index as closed history gathers in it."""

from django.db import connection

from apps.benchmarks.history import Workday
from apps.benchmarks.synthetic_history import age
from apps.core.db.sql import run_sql
from apps.outbox import publisher, snapshot
from apps.timetable.models import Receipt

BLOCKS_READ = """
    SELECT relname, pg_stat_get_xact_blocks_fetched(oid) FROM pg_class
    WHERE relnamespace = 'public'::regnamespace
"""


def blocks_read_in_a_day(workday):
    def count_receipts():
        Receipt.objects.filter(actor="nobody").count()

    read = {}
    for name, job in [*workday.jobs(), ("a scan", count_receipts)]:
        before = dict(run_sql(BLOCKS_READ))
        job()
        read |= {(name, relation): blocks - before[relation] for relation, blocks in run_sql(BLOCKS_READ)}
    return read


def test_hot_queries_read_no_more_blocks_as_history_grows(fresh_tables, broker, settings, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_SCANNED_MEMBERS", 100)  # So that the short past fills a page too.
    monkeypatch.setattr(publisher, "TURN_SECONDS", 3600)  # One turn must send a day's change sets.
    settings.BRIDGE_METRICS_TOKEN = "a token"
    workday, readings = Workday(broker), []
    blocks_read_in_a_day(workday)
    for members in (10_000, 40_000):
        age(workday.scope, members)
        connection.check_constraints()  # As a commit would. They would otherwise count against the next job.
        run_sql("ANALYZE")
        readings.append(blocks_read_in_a_day(workday))

    short, long = readings
    grown = {
        place: (short[place], blocks) for place, blocks in long.items() if blocks > 2 * short[place] + 20
    }
    assert list(grown) == [("a scan", "timetable_receipt")], grown
