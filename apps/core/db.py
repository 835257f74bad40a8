"""The few things that we ask of PostgreSQL directly."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeVar

import psycopg
from django.db import connection, migrations, models, transaction
from django.db.backends.utils import CursorWrapper

M = TypeVar("M", bound=models.Model)

PREPARE_AFTER_RUNS = 5
# A table is analysed when this process has written so many rows to one scope of it, and at each fourfold.
ANALYSE_AT_ROWS = [2000 * 4**step for step in range(8)]
_written: Counter[tuple[str, object]] = Counter()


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


def preparing_cursor() -> CursorWrapper:
    """Open a cursor whose statements, once they recur, PostgreSQL parses and plans once a connection.

    A plan lasts until its tables are next analysed, so one that searches a table needs `note_growth`.
    """
    cursor = connection.cursor()
    cursor.cursor = _PreparingCursor(connection.connection)
    return cursor


def run_prepared(statement: str, parameters: Any) -> list[Any]:
    """Run one statement of a hot path, which must return rows."""
    with preparing_cursor() as cursor:
        cursor.execute(statement, parameters)
        return list(cursor.fetchall())


def load_prepared(model: type[M], statement: str, parameters: Any) -> list[M]:
    """Make instances of the rows of a hot statement, in which `{columns}` stands for all the model's."""
    names = [field.attname for field in model._meta.concrete_fields]
    rows = run_prepared(statement.format(columns=", ".join(names)), parameters)
    return [model.from_db(connection.alias, names, row) for row in rows]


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
        note_growth(model, scope_id, count)


def note_growth(model: type[models.Model], scope_id: object, count: int) -> None:
    """Keep the planner's statistics abreast of a scope that is filling, from the caller's commit on.

    PostgreSQL takes a scope that it has not sampled to be empty, and so reads all of it through any index
    that starts with the scope. Autovacuum comes too late for a first import, which would be quadratic.
    """
    table = model._meta.db_table

    def analyse_if_due() -> None:
        before = _written[table, scope_id]
        _written[table, scope_id] += count
        if any(before < mark <= before + count for mark in ANALYSE_AT_ROWS):
            run_sql(f"ANALYZE (SKIP_LOCKED) {table}")

    transaction.on_commit(analyse_if_due, robust=True)


def first_within(rows: models.QuerySet[M], *, count: int, max_bytes: int) -> list[M]:
    """Load the leading rows whose `size` fits in a budget. The first is loaded whatever its size."""
    chosen: list[int] = []
    for pk, size in rows.values_list("pk", "size")[:count]:
        max_bytes -= size
        if chosen and max_bytes < 0:
            break
        chosen.append(pk)
    return list(rows.filter(pk__in=chosen))


def keep_history(table: str, columns: Sequence[str] = ()) -> migrations.RunSQL:
    """Make a table refuse deletes, and updates of the given columns (or of any, if none is given)."""
    update = f"UPDATE OF {', '.join(columns)}" if columns else "UPDATE"
    return migrations.RunSQL(
        f"CREATE TRIGGER keep_history BEFORE {update} OR DELETE ON {table} "
        "FOR EACH ROW EXECUTE FUNCTION refuse_rewrite()",
        f"DROP TRIGGER keep_history ON {table}",
    )
