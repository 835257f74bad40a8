"""What a database connection is opened with, and what it keeps between statements."""

import gc
import socket
import tracemalloc
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlencode

import pytest
from django.db import DataError, connection, transaction

from apps.core.db.postgresql.base import PREPARE_AFTER_RUNS
from apps.core.db.sql import run_prepared, run_sql
from tests.core.test_safety import load

pytestmark = pytest.mark.django_db


def test_only_hot_statements_are_prepared():
    for number in range(PREPARE_AFTER_RUNS + 1):
        assert run_prepared("SELECT %s AS hot", [number]) == [(number,)]
        run_sql("SELECT 1 AS cold")

    prepared = [statement for (statement,) in run_sql("SELECT statement FROM pg_prepared_statements")]
    assert "SELECT $1 AS hot" in prepared
    assert "SELECT 1 AS cold" not in prepared


def test_the_values_of_a_statement_are_not_kept_in_memory():
    upload = "x" * 10_000_000
    run_prepared("SELECT %s", [1])
    tracemalloc.start()
    try:
        assert run_sql("SELECT length(%s)", [upload]) == [(len(upload),)]
        gc.collect()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < len(upload) / 10


@contextmanager
def connected(**query):
    """Open another connection to this database, as a process would whose URL had this query."""
    options = load(DATABASE_URL=f"postgres:///unused?{urlencode(query)}")["DATABASES"]["default"]["OPTIONS"]
    with closing(connection.copy()) as other:
        other.settings_dict["OPTIONS"] = options
        with other.cursor() as cursor:
            yield cursor


def shown(cursor, *names):
    cursor.execute("SELECT name, current_setting(name) FROM unnest(%s::text[]) name", [list(names)])
    return dict(cursor.fetchall())


@pytest.mark.parametrize("source", ["database", "url"])
def test_no_default_of_the_server_or_the_url_changes_what_we_rely_on(source, transactional_db):
    foreign = {
        "default_transaction_isolation": "serializable",
        "synchronous_commit": "off",
        "TimeZone": "Asia/Tokyo",
        "DateStyle": "German",
        "IntervalStyle": "iso_8601",
        "standard_conforming_strings": "off",
        "work_mem": "7MB",  # We leave this one alone, which shows that the others were offered.
    }
    alter, query = f"ALTER DATABASE {connection.settings_dict['NAME']}", {}
    if source == "url":
        switches = " ".join(f"-c {name}={value}" for name, value in foreign.items())
        query = {"options": switches, "isolation_level": 4}
    else:
        run_sql("; ".join(f"{alter} SET {name} = '{value}'" for name, value in foreign.items()))
    try:
        with connected(**query) as cursor:
            found = shown(cursor, *foreign, "lock_timeout")
            levels = [shown(cursor, "transaction_isolation")]
            cursor.db.set_autocommit(False)
            levels.append(shown(cursor, "transaction_isolation"))
    finally:
        run_sql(f"{alter} RESET ALL")

    assert levels == [{"transaction_isolation": "read committed"}] * 2
    assert [name for name, value in foreign.items() if found[name].startswith(value)] == ["work_mem"]
    assert found["lock_timeout"] == "20s"


def test_the_url_may_change_one_time_out_and_keep_the_others():
    with connected(options="-c lock_timeout=3s") as cursor:
        found = shown(cursor, "lock_timeout", "idle_in_transaction_session_timeout")

    assert found == {"lock_timeout": "3s", "idle_in_transaction_session_timeout": "30s"}


def test_our_end_gives_up_a_vanished_host_within_a_minute():
    with connected() as cursor, socket.socket(fileno=socket.dup(cursor.connection.fileno())) as ours:
        probes = ours.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        idle, interval, count, unacknowledged_ms = (
            ours.getsockopt(socket.IPPROTO_TCP, getattr(socket, f"TCP_{name}"))
            for name in ("KEEPIDLE", "KEEPINTVL", "KEEPCNT", "USER_TIMEOUT")
        )

    assert probes
    assert idle + interval * count <= 60
    assert 0 < unacknowledged_ms <= 60_000


def test_a_rollback_undoes_the_work_and_keeps_what_was_prepared(transactional_db):
    def prepared():
        return run_sql("SELECT name FROM pg_prepared_statements WHERE statement = 'SELECT $1 AS kept'")

    for number in range(PREPARE_AFTER_RUNS + 1):
        run_prepared("SELECT %s AS kept", [number])
    before = prepared()
    with suppress(DataError), transaction.atomic():
        run_sql("CREATE TEMPORARY TABLE undone (id int)")
        with suppress(DataError), transaction.atomic():
            run_prepared("SELECT 1 / %s", [0])
        run_prepared("SELECT 1 / %s", [0])

    assert prepared() == before != []
    assert run_sql("SELECT to_regclass('undone')") == [(None,)]
