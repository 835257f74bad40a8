"""Backing up one side or both in this process, by copying their rows."""

from apps.core.db.sql import run_sql
from apps.core.models import Alert, Side
from apps.outbox.publisher import publish_pending
from tests.database import replace_rows, tables
from tests.enforcing import pump

TIMETABLER, BOOKING, BOTH = ("timetabler",), ("booking",), ("timetabler", "booking")


def dump():
    each = (
        f"SELECT '{table}', row_to_json(t)::text, to_jsonb(t) ->> 'side' FROM {table} t" for table in tables()
    )
    return run_sql(" UNION ALL ".join(each))


def restore(backup, sides):
    """Put back the rows of the given sides, and load the others' again as they are."""

    def side_of(table, _, side):
        if table.startswith("cutover_"):
            return "booking"
        return side or ("timetabler" if table.startswith("timetable_") else "booking")

    rows = [row for row in backup if side_of(*row) in sides]
    rows += [row for row in dump() if side_of(*row) not in sides]
    names = {table for table, *_ in rows}
    replace_rows([(name, f"[{','.join(row for table, row, _ in rows if table == name)}]") for name in names])
    if "booking" in sides:
        highest = "SELECT max(fencing_token) FROM ledger_reservation UNION SELECT token_floor FROM core_flags"
        run_sql(f"SELECT setval('ledger_fencing_token', greatest(max(max), 1)) FROM ({highest}) tokens")


def restart():
    run_sql("UPDATE core_continuity SET server_started_at = server_started_at - interval '1 hour'")


def flow(scope, broker):
    """Carry everything between the sides, and put it on the real topics too."""
    pump(scope)
    for side in Side.values:
        while publish_turn(scope, side, broker):
            pass


def publish_turn(scope, side, broker):
    publish_pending(scope=scope, side=side, broker=broker)
    return run_sql("SELECT 1 FROM outbox_changeset WHERE side = %s AND status <> 'published'", [side])


def behind(scope):
    """Give what each open restore alert says, without the particulars."""
    alerts = Alert.objects.filter(scope=scope, name="restore_detected", severity="high", resolved_at=None)
    return {line.partition(":")[0] for alert in alerts for line in alert.details["behind"]}
