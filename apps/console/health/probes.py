"""Asking PostgreSQL, Redis and Kafka whether they answer, without waiting long for one that does not.

Each probe makes a new connection. An old one can go on working while a server takes no others.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

import structlog
from celery import current_app
from django.db import connection

from apps.console.health.cluster import inspect_cluster
from apps.console.health.evidence import AVAILABLE, UNAVAILABLE, Kafka
from apps.core.db.sql import run_sql

log = structlog.get_logger(__name__)

T = TypeVar("T")
PROBE_SECONDS = 5
# A server that freezes in mid-reply never hangs up. Waiting on it for good would hide its replacement.
ABANDON_SECONDS = 30
READ_ONLY = "read_only"


class Probe(Generic[T]):
    """A question that is asked on a thread. Callers share one in flight, so a silent server costs one."""

    def __init__(self, name: str, ask: Callable[[], T], silence: T, seconds: float = PROBE_SECONDS) -> None:
        self._name, self._ask, self._silence, self._seconds = name, ask, silence, seconds
        self._lock = threading.Lock()
        self._flight: Future[T] | None = None
        self._deadline = 0.0

    def start(self) -> Callable[[], T]:
        """Begin to ask. The function that is returned waits for the answer, until the time is up."""
        with self._lock:
            is_abandoned = time.monotonic() > self._deadline + ABANDON_SECONDS
            if self._flight is None or self._flight.done() or is_abandoned:
                self._flight, self._deadline = Future(), time.monotonic() + self._seconds
                threading.Thread(target=self._run, args=[self._flight], daemon=True).start()
            flight, deadline = self._flight, self._deadline

        def answer() -> T:
            try:
                return flight.result(max(deadline - time.monotonic(), 0))
            except TimeoutError:
                return self._silence

        return answer

    def _run(self, flight: Future[T]) -> None:
        try:
            flight.set_result(self._ask())
        except Exception as error:  # Whatever it is, its message can hold a host or a credential.
            log.warning("probe_failed", probe=self._name, error=type(error).__name__)
            flight.set_result(self._silence)


def _ask_postgres() -> str:
    try:
        [(is_read_only,)] = run_sql("SELECT current_setting('transaction_read_only')::bool")
    finally:
        connection.close()
    return READ_ONLY if is_read_only else AVAILABLE


def _ask_redis() -> str:
    with current_app.connection_for_write() as broker:  # Celery's own settings, for TLS and timeouts.
        broker.ensure_connection(max_retries=0).default_channel.client.ping()
    return AVAILABLE


postgres = Probe("postgres", _ask_postgres, UNAVAILABLE)
redis = Probe("redis", _ask_redis, UNAVAILABLE)
kafka = Probe("kafka", inspect_cluster, Kafka(UNAVAILABLE))
