"""What we ask of PostgreSQL directly."""

from collections.abc import Sequence

from django.db import migrations


def keep_history(table: str, columns: Sequence[str] = ()) -> migrations.RunSQL:
    """Make a table refuse deletes, and updates of the given columns (or of any, if none is given)."""
    update = f"UPDATE OF {', '.join(columns)}" if columns else "UPDATE"
    return migrations.RunSQL(
        f"CREATE TRIGGER keep_history BEFORE {update} OR DELETE ON {table} "
        "FOR EACH ROW EXECUTE FUNCTION refuse_rewrite()",
        f"DROP TRIGGER keep_history ON {table}",
    )


def vacuum_often(table: str) -> migrations.RunSQL:
    """Have a table whose rows pass through a small partial index vacuumed at each hundredth that dies.

    By default PostgreSQL waits for a fifth of the table, history included, and may then skip the indexes.
    """
    options = {
        "autovacuum_vacuum_scale_factor": "0.01",
        "autovacuum_vacuum_threshold": "500",
        "vacuum_index_cleanup": "on",
    }
    return migrations.RunSQL(
        f"ALTER TABLE {table} SET ({', '.join(f'{name} = {value}' for name, value in options.items())})",
        f"ALTER TABLE {table} RESET ({', '.join(options)})",
    )
