from contextlib import suppress

from celery import shared_task
from django.utils import timezone

from apps.core.errors import BridgeError
from apps.core.waking import sole_turn, wake_on_commit
from apps.reconciliation.models import Run
from apps.reconciliation.schedule import queue_due_runs, start_queued_run, tidy_runs


@shared_task
def run_reconciliation(run_id: int) -> None:
    with sole_turn("reconciliation") as is_ours:
        if not is_ours:
            return
        with suppress(BridgeError):  # The run and its alert hold the code.
            start_queued_run(run_id)
    _wake_oldest_queued()


@shared_task
def sweep_reconciliations() -> None:
    now = timezone.now()
    tidy_runs(now)
    queue_due_runs(now)
    _wake_oldest_queued()


def _wake_oldest_queued() -> None:
    if run := Run.objects.filter(state=Run.State.QUEUED).order_by("pk").first():
        wake_on_commit(run_reconciliation, run.pk)
