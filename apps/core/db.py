"""The few things that we ask of PostgreSQL directly."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from django.db import connection, migrations, models, transaction

M = TypeVar("M", bound=models.Model)


def require_transaction() -> None:
    """Guard a step that must commit, or hold its locks, together with its caller's work."""
    if not connection.in_atomic_block:
        raise transaction.TransactionManagementError("This step joins its caller's transaction.")


def run_sql(statement: str, parameters: Any = None) -> list[Any]:
    """Run one statement and return its rows, if it has any."""
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else []


def copy_rows(model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Insert any number of rows in one statement, without holding them in memory."""
    names = ", ".join(map(connection.ops.quote_name, columns))
    statement = f"COPY {model._meta.db_table} ({names}) FROM STDIN"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(statement) as copy:
        for row in rows:
            copy.write_row(row)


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
