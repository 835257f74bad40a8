"""Runs that a worker carries out. Each is a queued row first, so a lost message only delays it."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from apps.adapter.restores import awaits_recovery
from apps.core.audit import Operator
from apps.core.flags import read_flags
from apps.core.models import Scope, Side
from apps.reconciliation.models import Run
from apps.reconciliation.reconciler import carry_out, new_run
from apps.reconciliation.repair import REFRESHED
from apps.reconciliation.runs import fail

SCHEDULE = Operator("schedule", "Periodic check")
SCHEDULED_REPAIR = Operator(SCHEDULE.name, "The periodic check found missing or stale mirrors")
SILENCE_LIMIT = timedelta(minutes=10)
KEEP_SCHEDULED_RUNS = timedelta(days=30)


def queue_due_runs(now: datetime) -> None:
    """Queue a report for each scope that has gone a whole interval without a run."""
    if settings.BRIDGE_RECONCILE_INTERVAL_SECONDS <= 0:
        return
    since = now - timedelta(seconds=settings.BRIDGE_RECONCILE_INTERVAL_SECONDS)
    recent = Run.objects.filter(Q(started_at__gt=since) | Q(state__in=Run.OPEN), scope=OuterRef("pk"))
    for scope in Scope.objects.filter(~Exists(recent), created_at__lte=since):
        new_run(scope, Run.Action.REPORT, SCHEDULE, Run.State.QUEUED)


def tidy_runs(now: datetime) -> None:
    """Close the runs whose process died, and forget old scheduled reports. Other runs are kept."""
    for run in Run.objects.filter(state=Run.State.RUNNING, progressed_at__lt=now - SILENCE_LIMIT):
        fail(run, "interrupted")
    scheduled = Run.objects.filter(action=Run.Action.REPORT, operator=SCHEDULE.name, reason=SCHEDULE.reason)
    scheduled.filter(finished_at__lt=now - KEEP_SCHEDULED_RUNS).delete()


def start_queued_run(run_id: int) -> None:
    """Carry out a run, unless another worker has taken it."""
    now = timezone.now()
    queued = Run.objects.filter(pk=run_id, state=Run.State.QUEUED)
    if queued.update(state=Run.State.RUNNING, started_at=now, progressed_at=now):
        run = carry_out(Run.objects.get(pk=run_id)).first
        if (
            run.by == SCHEDULE
            and run.findings.filter(cause__in=REFRESHED).exists()
            and _may_refresh(run.scope)
        ):
            new_run(run.scope, Run.Action.REFRESH, SCHEDULED_REPAIR, Run.State.QUEUED)


def _may_refresh(scope: Scope) -> bool:
    """Not if an operator has stopped the adapter, nor after a restore, when Timetabler may be wrong."""
    return read_flags(scope, Side.BOOKING).application and not awaits_recovery(scope)
