from datetime import timedelta

import pytest
from django.utils import timezone

from apps.core.flags import set_flags
from apps.core.models import AuditEntry, Scope, Side
from apps.reconciliation import tasks
from apps.reconciliation.models import Run
from apps.reconciliation.reconciler import new_run
from apps.reconciliation.run_requests import request_run
from apps.reconciliation.schedule import SCHEDULE, tidy_runs
from tests.reconciliation.tools import found, holdings, invent_mirror, mirror, open_alerts
from tests.support import OPERATOR


@pytest.fixture(autouse=True)
def _work_at_once(monkeypatch):
    monkeypatch.setattr(tasks, "dispatch_on_commit", lambda task, *arguments: task(*arguments))


def test_beat_reports_once_an_interval_and_removes_nothing(scope, settings):
    invent_mirror(scope, "ghost")
    tasks.sweep_reconciliations()
    assert not Run.objects.exists()

    long_ago = timezone.now() - timedelta(hours=2)
    Scope.objects.update(created_at=long_ago)
    tasks.sweep_reconciliations()
    tasks.sweep_reconciliations()
    assert list(Run.objects.values_list("action", "state", "orphaned")) == [("report", "complete", 1)]
    assert mirror(scope, "ghost").exists()
    assert list(open_alerts(scope)) == ["reconciliation_diverged"]

    Run.objects.update(started_at=long_ago)
    for interval, runs in ((0, 1), (3 * 3600, 1), (3600, 2)):
        settings.BRIDGE_RECONCILE_INTERVAL_SECONDS = interval
        tasks.sweep_reconciliations()
        assert Run.objects.count() == runs


def test_a_scheduled_run_has_missing_and_stale_mirrors_repaired_and_no_others(mirrored):
    def an_hour_later():
        long_ago = timezone.now() - timedelta(hours=2)
        Scope.objects.update(created_at=long_ago)
        Run.objects.update(started_at=long_ago)
        tasks.sweep_reconciliations()
        return found(Run.objects.latest("pk"))

    whole = holdings(mirrored)
    mirror(mirrored, "A1").delete()
    mirror(mirrored, "A0").update(version=1)
    invent_mirror(mirrored, "ghost")
    set_flags(scope=mirrored, side=Side.BOOKING, by=OPERATOR, application=False)
    assert len(an_hour_later()) == 3
    set_flags(scope=mirrored, side=Side.BOOKING, by=OPERATOR, application=True)

    assert an_hour_later() == {"activity:ghost": ("orphaned", "unknown_at_source")}
    entry = AuditEntry.objects.get(action="mirror.repair")
    assert (entry.actor, sorted(entry.details["aggregates"])) == ("schedule", ["activity:A0", "activity:A1"])
    assert list(open_alerts(mirrored)) == ["reconciliation_diverged"]
    mirror(mirrored, "ghost").delete()
    assert holdings(mirrored) == whole


def test_a_requested_repair_survives_a_lost_message_and_runs_once(scope):
    invent_mirror(scope, "ghost")
    run = request_run(scope=scope, action=Run.Action.REPAIR, by=OPERATOR)

    tasks.sweep_reconciliations()
    assert not mirror(scope, "ghost").exists()
    invent_mirror(scope, "ghost")
    tasks.run_reconciliation(run.pk)

    assert mirror(scope, "ghost").exists()
    entries = AuditEntry.objects.filter(subject=run.pk, reason=OPERATOR.reason).order_by("pk")
    assert [entry.action for entry in entries] == ["reconciliation.request", "mirror.repair"]


def test_dead_runs_are_closed_and_only_scheduled_reports_are_forgotten(scope):
    scheduled, asked = (new_run(scope, Run.Action.REPORT, by) for by in (SCHEDULE, OPERATOR))
    tidy_runs(timezone.now())
    assert set(Run.objects.values_list("state", flat=True)) == {"running"}

    tidy_runs(timezone.now() + timedelta(hours=1))
    scheduled.refresh_from_db()
    assert (scheduled.state, scheduled.error) == ("failed", "interrupted")

    tidy_runs(timezone.now() + timedelta(days=31))
    assert list(Run.objects.all()) == [asked]


def test_a_worker_takes_queued_runs_one_at_a_time(make_scope, monkeypatch):
    first, second = (new_run(make_scope(), Run.Action.REPORT, SCHEDULE, Run.State.QUEUED) for _ in range(2))
    start, order = tasks.start_queued_run, []

    def start_with_a_rival_wake_up(run_id):
        order.append(run_id)
        tasks.run_reconciliation(second.pk)
        start(run_id)

    monkeypatch.setattr(tasks, "start_queued_run", start_with_a_rival_wake_up)
    tasks.sweep_reconciliations()

    assert order == [first.pk, second.pk]
    assert set(Run.objects.values_list("state", flat=True)) == {"complete"}
