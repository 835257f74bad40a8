"""Running SQL of our own, and the bulk reads and writes that several apps use."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Self, TypeVar

import psycopg
from django.db import connection, models, transaction
from django.db.backends.utils import CursorWrapper
from django_prometheus.db.common import ExportingCursorWrapper

from apps.core.db.statistics import note_rows
from timetabler_bridge.batches import batches_within

M = TypeVar("M", bound=models.Model)

PREPARE_AFTER_RUNS = 5


def require_transaction() -> None:
    """Guard a step that must commit, or hold its locks, together with its caller's work."""
    if not connection.in_atomic_block:
        raise transaction.TransactionManagementError("This step joins its caller's transaction.")


def run_sql(statement: str, parameters: Any = None) -> list[Any]:
    """Run one statement and return its rows, if it has any."""
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else []


class _PreparingCursor(psycopg.Cursor[Any]):
    """Turns preparing on for its own statements alone.

    While it is on, psycopg keeps the text of recent statements, and the ORM's have their values in them.
    """

    def execute(self, *arguments: Any, **options: Any) -> Self:
        self.connection.prepare_threshold = PREPARE_AFTER_RUNS
        try:
            return super().execute(*arguments, **options)
        finally:
            self.connection.prepare_threshold = None


_MeasuredCursor = ExportingCursorWrapper(_PreparingCursor, "default", "postgresql")


def preparing_cursor() -> CursorWrapper:
    """Open a cursor whose statements, once they recur, PostgreSQL parses and plans once a connection.

    A plan lasts until its tables are next analysed, so one that searches a table needs `note_rows`.
    """
    cursor = connection.cursor()
    cursor.cursor = _MeasuredCursor(connection.connection)
    return cursor


def run_prepared(statement: str, parameters: Any) -> list[Any]:
    """Run one statement of a hot path, which must return rows."""
    with preparing_cursor() as cursor:
        cursor.execute(statement, parameters)
        return list(cursor.fetchall())


def load_prepared(model: type[M], statement: str, parameters: Any) -> M | None:
    """Load the row, if any, that a hot statement returns. `{columns}` in it stands for all the model's."""
    names = [field.attname for field in model._meta.concrete_fields]
    rows = run_prepared(statement.format(columns=", ".join(names)), parameters)
    return model.from_db(connection.alias, names, rows[0]) if rows else None


def copy_rows(model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Insert any number of rows in one statement, without holding them in memory."""
    names = ", ".join(map(connection.ops.quote_name, columns))
    statement = f"COPY {model._meta.db_table} ({names}) FROM STDIN"
    scope_ids: Counter[object] = Counter()
    place = columns.index("scope_id") if "scope_id" in columns else None
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(statement) as copy:
        for row in rows:
            copy.write_row(row)
            if place is not None:
                scope_ids[row[place]] += 1
    for scope_id, count in scope_ids.items():
        note_rows(model, scope_id, count)


def upsert(model: type[M], rows: Iterable[M], *, key: Collection[str], update: Collection[str]) -> None:
    """Insert rows in one statement. Where one with the same `key` exists, overwrite its `update` columns."""
    manager = model._default_manager
    manager.bulk_create(list(rows), update_conflicts=True, unique_fields=key, update_fields=update)


def first_within(rows: models.QuerySet[M], *, count: int, max_bytes: int) -> list[M]:
    """Load the leading rows whose `size` fits in a budget. The first is loaded whatever its size."""
    chosen = next(batches_within(rows.values_list("pk", "size")[:count], lambda row: row[1], max_bytes))
    return list(rows.filter(pk__in=[pk for pk, _ in chosen]))
