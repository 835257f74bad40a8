"""Dispatching a task when a transaction commits. The work itself is a row, which a sweep also finds."""

import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import structlog
from django.db import transaction
from kombu.exceptions import OperationalError
from redis import RedisError

from apps.core.telemetry import metrics

log = structlog.get_logger(__name__)

# A silent Redis costs a sender a second, so after one failure we leave it alone for a while.
BACK_OFF_SECONDS = 5
TASK_EXPIRY_SECONDS = 30
_quiet_until = 0.0
_job_locks: dict[Hashable, threading.Lock] = {}


def dispatch(task: Any, *arguments: object) -> bool:
    """Send a task, and say whether Redis took it."""
    global _quiet_until
    if time.monotonic() < _quiet_until:
        return False
    try:
        task.apply_async(arguments, expires=TASK_EXPIRY_SECONDS)
    except (OperationalError, RedisError, OSError) as error:
        _quiet_until = time.monotonic() + BACK_OFF_SECONDS
        metrics.WAKES.labels(task.name, "failed").inc()
        log.warning("wake_failed", task=task.name, error=type(error).__name__)
        return False
    metrics.WAKES.labels(task.name, "sent").inc()
    return True


def dispatch_on_commit(task: Any, *arguments: object) -> None:
    transaction.on_commit(lambda: dispatch(task, *arguments), robust=True)


@contextmanager
def single_flight(*job: Hashable) -> Iterator[bool]:
    """Say whether no other thread of this process is at a job, and keep them off it meanwhile.

    Sweeps go on dispatching a job that is slow or stuck, which would otherwise take all a worker's threads.
    """
    lock = _job_locks.setdefault(job, threading.Lock())
    is_ours = lock.acquire(blocking=False)
    try:
        yield is_ours
    finally:
        if is_ours:
            lock.release()
