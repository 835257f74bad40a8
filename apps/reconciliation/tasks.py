from contextlib import suppress

from celery import shared_task
from django.utils import timezone

from apps.core.errors import BridgeError
from apps.core.task_dispatch import dispatch_on_commit, single_flight
from apps.reconciliation.models import Run
from apps.reconciliation.schedule import queue_due_runs, start_queued_run, tidy_runs


@shared_task(name="apps.reconciliation.tasks.run_reconciliation")
def run_reconciliation(run_id: int) -> None:
    with single_flight("reconciliation") as is_ours:
        if not is_ours:
            return
        with suppress(BridgeError):  # The run and its alert hold the code.
            start_queued_run(run_id)
    _dispatch_oldest_queued()


@shared_task(name="apps.reconciliation.tasks.sweep_reconciliations")
def sweep_reconciliations() -> None:
    now = timezone.now()
    tidy_runs(now)
    queue_due_runs(now)
    _dispatch_oldest_queued()


def _dispatch_oldest_queued() -> None:
    if run := Run.objects.filter(state=Run.State.QUEUED).order_by("pk").first():
        dispatch_on_commit(run_reconciliation, run.pk)
