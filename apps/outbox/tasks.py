import os
from typing import Any

import structlog
from celery import shared_task, signals
from django.conf import settings
from django.db import InterfaceError, OperationalError, connection

from apps.core.task_dispatch import dispatch_on_commit
from apps.core.telemetry import metrics
from apps.outbox.listener import Listener
from apps.outbox.notifications import StreamId
from apps.outbox.publisher import take_turn
from apps.outbox.queries import due_streams
from timetabler_bridge.kafka import KafkaBroker

log = structlog.get_logger(__name__)

broker = KafkaBroker(settings.BRIDGE_KAFKA)
_listeners: dict[int, Listener] = {}  # By process id, since the child of a forking pool has no threads.


@shared_task(name="apps.outbox.tasks.publish_stream")
def publish_stream(scope_id: int, side: str) -> None:
    if listener := _listeners.get(os.getpid()):
        listener.senders.wake(StreamId(scope_id, side))
    elif take_turn(scope_id, side, broker):
        dispatch_on_commit(publish_stream, scope_id, side)


@shared_task(name="apps.outbox.tasks.sweep_outbox")
def sweep_outbox() -> None:
    for scope_id, side in due_streams():
        dispatch_on_commit(publish_stream, scope_id, side)


def publish_in_sender(stream: StreamId) -> bool:
    """Take a turn outside a task. A failure counts as the task's, so that the same alert watches both."""
    was_connected = connection.connection is not None
    try:
        return take_turn(*stream, broker)
    except Exception as error:
        connection.close()
        if was_connected and isinstance(error, OperationalError | InterfaceError):
            return True  # The connection may have died while it was idle, so try once on a new one.
        log.exception("publisher_turn_failed", scope_id=stream.scope_id, side=stream.side)
        metrics.TASKS.labels(publish_stream.name, "failed").inc()
        return False


def _start_listening(instance: Any, **_: Any) -> None:
    if "publisher" in instance.app.amqp.queues.consume_from:
        _listeners[os.getpid()] = listener = Listener(publish_in_sender)
        listener.start()
        # Wake-ups are rare, and a rate sees the first failure only if its counter was there at zero.
        metrics.WAKES.labels(publish_stream.name, "failed")


def _stop_listening(**_: Any) -> None:
    if listener := _listeners.get(os.getpid()):
        listener.stop()


signals.celeryd_after_setup.connect(_start_listening)
signals.worker_shutdown.connect(_stop_listening)
