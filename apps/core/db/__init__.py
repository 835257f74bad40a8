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
