"""Telling the publisher, through PostgreSQL, that a stream has something to send."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import structlog
from django.db import Error, connection, transaction

from apps.core.db.sql import run_sql
from apps.core.models import Side

log = structlog.get_logger(__name__)

CHANNEL = "bridge_outbox"
PAYLOAD = re.compile(rf"([0-9]{{1,18}}) ({'|'.join(Side.values)})")


class StreamId(NamedTuple):
    scope_id: int
    side: str


def notify_on_commit(scope_id: int, side: str) -> None:
    """Notify the publisher just after the commit. If that is lost, a sweep finds the work.

    Inside the transaction, a notification would hold a lock on the whole cluster until the commit had reached
    the disk and any synchronous replica, so the writers of all scopes would commit one at a time. By itself
    it waits for neither, and it cannot fail a write.
    """

    def notify() -> None:
        try:
            run_sql("SELECT pg_notify(%s, %s)", [CHANNEL, f"{scope_id} {side}"])
        except Error as error:
            log.warning("notification_failed", error=type(error).__name__)

    transaction.on_commit(notify, robust=True)


def listen() -> None:
    """Subscribe this thread's connection, for as long as it stays open."""
    run_sql(f"LISTEN {CHANNEL}")


def notified_streams(seconds: float) -> Iterator[StreamId]:
    """Yield each stream as it is notified, for so long. The connection can do nothing else meanwhile."""
    with connection.wrap_database_errors:
        for notification in connection.connection.notifies(timeout=seconds):
            if named := PAYLOAD.fullmatch(notification.payload):
                yield StreamId(int(named[1]), named[2])
