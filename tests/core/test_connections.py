"""What a database connection keeps between statements."""

import gc
import tracemalloc

import pytest

from apps.core.db.sql import PREPARE_AFTER_RUNS, run_prepared, run_sql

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
