"""Keeping the planner's statistics abreast of a scope that is filling.

PostgreSQL takes a scope that it has not sampled to be empty, and so reads all of it through any index that
starts with the scope. Autovacuum comes too late for a first import, which would be quadratic.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from django.db import Error, connection, models, transaction

# A table is analysed when this process has handled so many rows of one scope of it, and at each fourfold.
ANALYSE_AT_ROWS = [2000 * 4**step for step in range(8)]

# A thread and not a task, so that an import by command needs no worker.
analyser = ThreadPoolExecutor(max_workers=1, thread_name_prefix="analyse")
_handled: Counter[tuple[str, object]] = Counter()


def note_rows(model: type[models.Model], scope_id: object, count: int) -> None:
    """Count rows that were written or read in bulk. Any analysis follows the commit, and is not awaited."""
    table = model._meta.db_table

    def analyse_if_due() -> None:
        before = _handled[table, scope_id]
        _handled[table, scope_id] += count
        if any(before < mark <= before + count for mark in ANALYSE_AT_ROWS):
            analyser.submit(_analyse, table)

    transaction.on_commit(analyse_if_due, robust=True)


def _analyse(table: str) -> None:
    with suppress(Error), closing(connection), connection.cursor() as cursor:  # Autovacuum makes up for it.
        cursor.execute(f"ANALYZE (SKIP_LOCKED) {table}")
