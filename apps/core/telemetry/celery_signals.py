"""Logs and metrics for Celery's workers and beat."""

from typing import Any

from celery import signals
from structlog.contextvars import bind_contextvars, unbind_contextvars

from apps.core.telemetry import metrics
from apps.core.telemetry.processes import start_service


def connect() -> None:
    signals.setup_logging.connect(_keep_our_logging)
    signals.celeryd_after_setup.connect(_worker_started)
    signals.beat_init.connect(_beat_started)
    signals.task_prerun.connect(_task_started)
    signals.task_postrun.connect(_task_ended)


def _keep_our_logging(**_: Any) -> None:
    """Celery installs handlers of its own unless this signal has a receiver."""


def _worker_started(instance: Any, **_: Any) -> None:
    start_service("publisher" if "publisher" in instance.app.amqp.queues.consume_from else "worker")


def _beat_started(**_: Any) -> None:
    start_service("beat")


def _task_started(task: Any, task_id: str, **_: Any) -> None:
    bind_contextvars(task=task.name, task_id=task_id)


def _task_ended(task: Any, state: str | None, **_: Any) -> None:
    unbind_contextvars("task", "task_id")
    metrics.TASKS.labels(task.name, "succeeded" if state == "SUCCESS" else "failed").inc()
    if state == "SUCCESS":
        metrics.TASK_ENDED.labels(task.name).set_to_current_time()
