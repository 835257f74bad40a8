"""Running SQL of our own, and the bulk reads and writes that several apps use."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from django.db import connection, models, transaction
from django.db.backends.utils import CursorWrapper
from psycopg.types.json import Json

from apps.core.db.statistics import note_rows
from timetabler_bridge.batches import batches_within

M = TypeVar("M", bound=models.Model)

# A statement about more rows than this is planned for them. A kept plan suits a few.
MAX_ROWS_OF_KEPT_PLAN = 100


class JsonRows(Json):
    """A list as one parameter. It is far quicker to send than an array for each column."""

    def __init__(self, rows: Sequence[object]) -> None:
        super().__init__(rows, dumps=msgspec.json.encode)


def require_transaction() -> None:
    """Guard a step that must commit, or hold its locks, together with its caller's work."""
    if not connection.in_atomic_block:
        raise transaction.TransactionManagementError("This step joins its caller's transaction.")


def run_sql(statement: str, parameters: Any = None) -> list[Any]:
    """Run one statement and return its rows, if it has any."""
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else []


def preparing_cursor() -> CursorWrapper:
    """Open a cursor whose statements, once they recur, PostgreSQL parses and plans once a connection."""
    cursor: CursorWrapper = connection.preparing_cursor()  # type: ignore[attr-defined]
    return cursor


def run_prepared(statement: str, parameters: Sequence[Any] | Mapping[str, Any]) -> list[Any]:
    """Run one statement of a hot path, and return its rows, if it has any."""
    with preparing_cursor() as cursor:
        if any(map(_is_long, parameters.values() if isinstance(parameters, Mapping) else parameters)):
            cursor.cursor.may_prepare = False
        cursor.execute(statement, parameters)
        return list(cursor.fetchall()) if cursor.pgresult.nfields else []


def _is_long(value: object) -> bool:
    rows = value.obj if type(value) is JsonRows else value
    return type(rows) is list and len(rows) > MAX_ROWS_OF_KEPT_PLAN


def copy_rows(
    model: type[models.Model],
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    types: Sequence[str] = (),
) -> None:
    """Insert any number of rows in one statement, without holding them in memory.

    Given the columns' PostgreSQL `types`, it sends them in binary, which takes Python a tenth of the time.
    """
    names = ", ".join(map(connection.ops.quote_name, columns))
    statement = f"COPY {model._meta.db_table} ({names}) FROM STDIN{' BINARY' if types else ''}"
    scope_ids: Counter[object] = Counter()
    place = columns.index("scope_id") if "scope_id" in columns else None
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(statement) as copy:
        if types:
            copy.set_types(types)
        for row in rows:
            copy.write_row(row)
            if place is not None:
                scope_ids[row[place]] += 1
    for scope_id, count in scope_ids.items():
        note_rows(model, scope_id, count)


def first_within(rows: models.QuerySet[M], *, count: int, max_bytes: int) -> list[M]:
    """Load the leading rows whose `size` fits in a budget. The first is loaded whatever its size."""
    chosen = next(batches_within(rows.values_list("pk", "size")[:count], lambda row: row[1], max_bytes))
    return list(rows.filter(pk__in=[pk for pk, _ in chosen]))
