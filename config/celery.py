"""The Celery app and its beat schedule. Redis carries only wake-ups: all state is in PostgreSQL."""

import os
from typing import Any

from celery import Celery, signals
from django.db import close_old_connections

from apps.core.telemetry import celery_signals

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")  # Django's checks would load every view into each worker.

# A task, the seconds between its runs, and the side that runs it (None for both).
SWEEPS: list[tuple[str, float, str | None]] = [
    ("apps.outbox.tasks.sweep_outbox", 5, None),
    ("apps.timetable.tasks.send_engine_requests", 1, "timetabler"),
    ("apps.timetable.tasks.sweep_engine_responses", 1, "timetabler"),
    ("apps.timetable.tasks.sweep_commands", 2, "timetabler"),
    ("apps.timetable.tasks.sweep_uploads", 5, "timetabler"),
    ("apps.timetable.tasks.watch_imports", 10, "timetabler"),
    ("apps.booking.tasks.sweep_messages", 2, "booking"),
    ("apps.booking.imports.tasks.sweep_booking_uploads", 5, "booking"),
    ("apps.booking.imports.tasks.sweep_waiting_bookings", 5, "booking"),
    ("apps.booking.tasks.sweep_approvals", 60, "booking"),
    ("apps.adapter.tasks.sweep_workflows", 2, "booking"),
    ("apps.adapter.tasks.sweep_held_records", 2, "booking"),
    ("apps.cutover.tasks.sweep_queued_steps", 2, "booking"),
    ("apps.cutover.tasks.sweep_ingress", 2, "booking"),
    ("apps.cutover.tasks.sweep_restores", 5, "booking"),
    ("apps.reconciliation.tasks.sweep_reconciliations", 15, "booking"),
    ("apps.console.tasks.watch_outbox", 10, None),
    ("apps.console.tasks.watch_adapters", 10, "booking"),
    ("apps.console.tasks.watch_confirmations", 10, "booking"),
]

app = Celery("timetabler_bridge")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()


def schedule_sweeps(sender: Any, **_: Any) -> None:
    from django.conf import settings

    for task, seconds, side in SWEEPS:
        if side is None or side in settings.BRIDGE_SIDES:
            # The expiry keeps sweeps from piling up behind a stopped worker.
            options = {"expires": seconds * 2}
            sender.conf.beat_schedule[task] = {"task": task, "schedule": seconds, "options": options}


def drop_broken_connections(**_: Any) -> None:
    close_old_connections()


app.on_after_configure.connect(schedule_sweeps)
signals.task_prerun.connect(drop_broken_connections)
celery_signals.connect()
