"""Logs, metrics and heartbeats for Celery's workers and beat."""

from typing import Any

from celery import signals
from structlog.contextvars import bind_contextvars, unbind_contextvars

from apps.core.heartbeats.pulse import SWEEPS, Pulse, beat_in_background
from apps.core.telemetry import metrics
from apps.core.telemetry.processes import start_service

_sweeps = Pulse(SWEEPS)


def connect() -> None:
    signals.setup_logging.connect(_keep_our_logging)
    signals.celeryd_after_setup.connect(_worker_started)
    signals.beat_init.connect(_beat_started)
    signals.task_prerun.connect(_task_started)
    signals.task_postrun.connect(_task_ended)


def _keep_our_logging(**_: Any) -> None:
    """Celery installs handlers of its own unless this signal has a receiver."""


def _worker_started(instance: Any, **_: Any) -> None:
    queues = instance.app.amqp.queues.consume_from
    start_service("publisher" if "publisher" in queues else "worker")
    for queue, process in (("publisher", "publisher"), ("default", "worker")):  # One worker may serve both.
        if queue in queues:
            beat_in_background(process)


def _beat_started(**_: Any) -> None:
    start_service("beat")
    beat_in_background("beat")


def _task_started(task: Any, task_id: str, **_: Any) -> None:
    bind_contextvars(task=task.name, task_id=task_id)


def _task_ended(task: Any, state: str | None, **_: Any) -> None:
    unbind_contextvars("task", "task_id")
    metrics.TASKS.labels(task.name, "succeeded" if state == "SUCCESS" else "failed").inc()
    if state == "SUCCESS":
        metrics.TASK_ENDED.labels(task.name).set_to_current_time()
        if _sweeps.is_due and task.name in task.app.conf.beat_schedule:
            _sweeps.beat()
