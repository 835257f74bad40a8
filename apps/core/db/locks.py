"""Advisory locks, for one transaction or across many. Each dies with its holder's connection."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error as DatabaseError

from apps.core.db.sql import require_transaction, run_sql
from apps.core.errors import BridgeError
from timetabler_bridge.poll import wait_until

# The first half of an advisory lock's key. The sides' flags have 1 and 2.
PROCEDURE, IMPORT, SUBMISSION, TOKENS, CATALOGUE, IMPORT_QUEUE = 3, 4, 5, 6, 7, 8
BOOKING_IMPORT, PLACING, NUMBERING = 9, 10, 11
WAIT_SECONDS = 2  # PostgreSQL needs a moment to notice that a holder was killed.

TRY_LOCK = "SELECT pg_try_advisory_lock(%s::int, %s::int)"
HELD = """
    SELECT 1 FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE datname = current_database() AND locktype = 'advisory' AND (classid, objid) = (%s::oid, %s::oid)
"""


def transaction_lock(kind: int, id: int) -> None:
    """Wait for a lock, and hold it until the caller's transaction ends."""
    require_transaction()
    run_sql("SELECT pg_advisory_xact_lock(%s::int, %s::int)", [kind, id])


@contextmanager
def session_lock(
    kind: int, id: int, *, busy: BridgeError, wait_seconds: float | None = None
) -> Iterator[None]:
    """Hold a lock for the length of the block, or raise `busy` if somebody else has it."""
    key = [kind, id]
    if not wait_until(lambda: run_sql(TRY_LOCK, key)[0][0], wait_seconds or WAIT_SECONDS):
        raise busy
    try:
        yield
    finally:
        with suppress(DatabaseError):
            run_sql("SELECT pg_advisory_unlock(%s::int, %s::int)", key)


def is_locked(kind: int, id: int) -> bool:
    return bool(run_sql(HELD, [kind, id]))
