"""Undoing the work of tests that really commit.

Django's own way empties every table and then makes all permissions and groups again, which takes longer
than most tests do. Here the rows that `migrate` made are left in place.
"""

from contextlib import contextmanager

import pytest
from django.db import connection, transaction
from django.test import TransactionTestCase

from apps.core.db.sql import run_sql

MADE_BY_MIGRATE = {"auth_group", "auth_group_permissions", "auth_permission", "django_content_type"}
NO_TRIGGERS = "SET LOCAL session_replication_role = replica"  # For foreign keys, and history's guards.


def tables():
    return sorted(set(connection.introspection.django_table_names(include_views=False)) - MADE_BY_MIGRATE)


def replace_rows(saved):
    """Empty every table, and fill those that are given from their rows as JSON."""
    with transaction.atomic():
        run_sql("; ".join([NO_TRIGGERS, *(f"DELETE FROM {table}" for table in tables())]))
        for table, rows in saved:
            run_sql(f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s)", [rows])


@contextmanager
def restored_afterwards():
    """Let a block commit for real, and then put back the rows that were there before it."""
    assert not connection.in_atomic_block, "Ask for `transactional_db`, or nothing commits."
    each = (f"SELECT '{table}', json_agg(t)::text FROM {table} t HAVING count(*) > 0" for table in tables())
    saved = run_sql(" UNION ALL ".join(each))
    try:
        yield
    finally:
        replace_rows(saved)


@pytest.fixture
def fresh_tables(db):
    """Clear away earlier tests' dead rows and swollen indexes, which sway plans and counts of blocks."""
    with transaction.atomic():
        run_sql(f"{NO_TRIGGERS}; TRUNCATE {', '.join(tables())}; RESET session_replication_role")


@pytest.fixture(scope="session", autouse=True)
def _keep_what_migrate_made():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", lambda _: replace_rows([]))
        yield
