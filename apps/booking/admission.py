"""Turning booking requests away at the door, where a refusal costs nothing, when they could only queue."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

from apps.core.db.sql import run_prepared
from apps.core.errors import BridgeError
from apps.core.models import Scope

THREADS_FOR_A_SCOPE = 6  # Of a web worker's eight.
STALL_SECONDS = 3

WAITING = """
    SELECT count(*)
    FROM (SELECT FROM adapter_workflow WHERE scope_id = %s AND closed_at IS NULL LIMIT %s) open
"""


class Busy(BridgeError):
    """Too many bookings are waiting, so this request was not accepted. Repeat it in a moment."""

    code = "busy"
    status = 503


def require_room_in_backlog(scope: Scope, limit: int = 0) -> None:
    limit = limit or settings.BRIDGE_MAX_WAITING_BOOKINGS
    if run_prepared(WAITING, [scope.pk, limit])[0][0] >= limit:
        raise Busy()


class Bulkhead:
    """One scope's share of a process's threads.

    A large write keeps its rooms locked for many seconds. The bookings that wait for it would take every
    thread, and no other scope would be answered. So requests queue for a share only while that queue moves.
    """

    def __init__(self) -> None:
        self._free = threading.Semaphore(THREADS_FOR_A_SCOPE)
        self._moved_at = 0.0

    @contextmanager
    def admitting(self) -> Iterator[None]:
        while not self._free.acquire(timeout=max(self._moved_at + STALL_SECONDS - time.monotonic(), 0)):
            if time.monotonic() > self._moved_at + STALL_SECONDS:
                raise Busy()
        self._moved_at = time.monotonic()
        try:
            yield
        finally:
            self._free.release()


bulkheads: defaultdict[int, Bulkhead] = defaultdict(Bulkhead)
