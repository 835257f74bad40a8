"""Recording and reading heartbeats. Celery loads this before Django's models, so it is written in SQL."""

import threading
import time

import structlog
from django.conf import settings
from django.db import Error, connection

from apps.core.db.sql import run_sql

log = structlog.get_logger(__name__)

SWEEPS = "sweeps"  # No process of its own: beat has queued a sweep, and a worker has run it.
BEATS_PER_TIMEOUT = 6
# One statement, so that a process which freezes cannot keep the row locked against its copies.
RECORD = """
    INSERT INTO heartbeats_heartbeat (process, recorded_at) VALUES (%s, clock_timestamp())
    ON CONFLICT (process) DO UPDATE SET recorded_at = excluded.recorded_at
"""
AGES = "SELECT process, extract(epoch FROM clock_timestamp() - recorded_at)::float FROM heartbeats_heartbeat"


def heartbeat_ages() -> dict[str, float]:
    """Give the seconds since each process's last heartbeat."""
    return dict(run_sql(AGES))


def record_heartbeat(process: str) -> None:
    """A failure is only logged. It must not stop real work, and the missing heartbeat reports it."""
    try:
        run_sql(RECORD, [process])
    except Error as error:
        log.warning("heartbeat_failed", process=process, error=type(error).__name__)
        connection.close()


def interval_seconds() -> float:
    return settings.BRIDGE_HEARTBEAT_TIMEOUT_SECONDS / BEATS_PER_TIMEOUT


class Pulse:
    """Paces the heartbeats of a loop that comes round more often than they are needed."""

    def __init__(self, process: str) -> None:
        self._process, self._due_at = process, 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def postpone(self) -> None:
        self._due_at = time.monotonic() + interval_seconds()

    def beat(self) -> None:
        self.postpone()
        record_heartbeat(self._process)


def beat_in_background(process: str) -> None:
    """Record heartbeats for as long as this process runs."""

    def run() -> None:
        while True:
            record_heartbeat(process)
            time.sleep(interval_seconds())

    threading.Thread(target=run, name="heartbeat", daemon=True).start()
