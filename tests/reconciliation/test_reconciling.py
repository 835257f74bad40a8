import csv
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection

from apps.adapter.models import Cursor
from apps.booking.models import Allocation, Mirror, Resource
from apps.core.db.sql import run_sql
from apps.core.errors import BridgeError
from apps.core.models import AuditEntry
from apps.reconciliation import comparison, runs, worksheet
from apps.reconciliation.models import Run
from tests.factories import AllocationFactory, ResourceFactory, RunFactory
from tests.reconciliation.tools import (
    HOUR,
    found,
    holdings,
    invent_mirror,
    mirror,
    on_each_page,
    open_alerts,
    repair,
    report,
)
from tests.support import activity, deleted, deliver, eventually, location, manage, write


def allocations(scope, id):
    return Allocation.objects.filter(scope=scope, owner=f"activity:{id}")


def allocate(scope, owner, **fields):
    AllocationFactory(scope=scope, owner=owner, **HOUR | fields)


def assert_found_and_repaired(scope, healthy, expected):
    damaged = holdings(scope)
    assert found(report(scope)) == expected
    assert holdings(scope) == damaged

    first, last = repair(scope)
    assert (found(first), first.divergence, last.divergence) == (expected, len(expected), 0)
    assert holdings(scope) == healthy
    audited = AuditEntry.objects.filter(scope=scope, action="mirror.repair", actor="operator")
    assert sorted(name for entry in audited for name in entry.details["aggregates"]) == sorted(expected)

    entries = audited.count()
    assert repair(scope).first.divergence == 0
    assert (holdings(scope), audited.all().count()) == (healthy, entries)
    return first


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(comparison, "BATCH_ALLOCATIONS", 100)
    monkeypatch.setattr(worksheet, "BATCH_AGGREGATES", 2)


def test_deleted_mirrors_are_found_and_restored(mirrored):
    healthy = holdings(mirrored)
    for id in ("A1", "A2", "A39", "R3", "spring"):
        mirror(mirrored, id).delete()
    allocations(mirrored, "A1").delete()

    names = ("activity:A1", "activity:A2", "activity:A39", "location:R3", "term:spring")
    assert_found_and_repaired(mirrored, healthy, dict.fromkeys(names, ("missing", "no_mirror")))


def test_an_aged_mirror_is_reported_with_its_version_gap_and_replaced(mirrored):
    healthy = holdings(mirrored)
    mirror(mirrored, "A0").update(version=1, sequence=2)
    allocations(mirrored, "A0").update(resource="location:R0")

    run = assert_found_and_repaired(mirrored, healthy, {"activity:A0": ("stale", "older_version")})
    finding = run.findings.get()
    assert (finding.mirror_version, finding.source_version, finding.source_sequence) == (1, 2, 6)


def test_content_altered_at_the_same_version_is_found_in_mirrors_and_projections(mirrored):
    healthy = holdings(mirrored)
    mirror(mirrored, "A1").update(state={"name": "Other"})
    mirror(mirrored, "s1").update(state=None)
    allocations(mirrored, "A2").first().delete()
    allocations(mirrored, "A3").update(share_key="x")
    allocations(mirrored, "A4").update(status="pending")
    allocate(mirrored, "activity:A5", **allocations(mirrored, "A5").values("resource", "start", "end")[0])
    allocate(mirrored, "location:R4")
    Resource.objects.filter(key="location:R2").update(exclusive=False)
    Resource.objects.filter(key="staff:s2").delete()

    projections = [*(f"activity:A{n}" for n in range(2, 6)), "location:R2", "location:R4", "staff:s2"]
    expected = dict.fromkeys(["activity:A1", "staff:s1"], ("stale", "content"))
    assert_found_and_repaired(
        mirrored, healthy, expected | dict.fromkeys(projections, ("stale", "projection"))
    )


def test_invented_versions_are_found_and_put_back(mirrored):
    healthy = holdings(mirrored)
    mirror(mirrored, "A1").update(version=99)
    mirror(mirrored, "A2").update(version=99, sequence=9999)

    expected = dict.fromkeys(["activity:A1", "activity:A2"], ("stale", "unknown_version"))
    assert_found_and_repaired(mirrored, healthy, expected)


def test_orphans_are_removed_but_nothing_of_resource_bookings_own(mirrored, api, make_scope):
    api.put("resources/van", {"name": "Van"})
    trip = {"version": 1, "title": "Trip", "resources": ["local:van"], **HOUR}
    assert api.put("bookings/trip", trip).status_code == 200
    healthy, neighbour = holdings(mirrored), make_scope()
    invent_mirror(neighbour, "ghost")
    invent_mirror(mirrored, "ghost")
    invent_mirror(mirrored, "future", version=5, sequence=9999)
    invent_mirror(mirrored, "van", type="local")
    mirror(mirrored, "A39").update(version=1, state={"name": "Class A39"})
    for owner in ("activity:A39", "activity:ghost", "activity:bare", "untagged"):
        allocate(mirrored, owner)
    ResourceFactory(scope=mirrored, key="location:bare", name="Bare")

    names = ["activity:ghost", "activity:future", "activity:bare", "location:bare", "local:van", "untagged"]
    expected = dict.fromkeys(names, ("orphaned", "unknown_at_source"))
    assert_found_and_repaired(
        mirrored, healthy, expected | {"activity:A39": ("orphaned", "deleted_at_source")}
    )
    assert mirror(neighbour, "ghost").exists()


def test_lag_is_not_drift(mirrored):
    write(mirrored, activity("new", "R1"), deleted("activity", "A1"))
    run = report(mirrored)
    assert (run.watermark, run.source_sequence, run.compared, run.divergence) == (7, 8, 54, 0)


def test_a_reconciliation_under_live_writes_finds_nothing(mirrored, monkeypatch):
    numbers = itertools.count(1)

    def go_on_working(page):
        n = next(numbers)
        write(
            mirrored,
            *(activity(f"A{38 - n}", "R1"), activity(f"A{n}", "R2"), deleted("activity", f"A{10 + n}")),
            *(activity(f"new{n}", f"new{n}"), location(f"new{n}"), activity("A39", "R1", name=f"Back {n}")),
        )
        deliver(mirrored)

    with monkeypatch.context() as patch:
        on_each_page(patch, go_on_working)
        run = repair(mirrored).first
    assert (run.watermark, found(run)) == (7, {})
    after = report(mirrored)
    assert (after.watermark, found(after)) == (14, {})


def test_repair_leaves_a_mirror_that_was_applied_meanwhile(mirrored, monkeypatch):
    def overtake(page):
        if page.next_after is None:
            write(mirrored, activity("A1", "R7"), activity("ghost", "R7"))
            deliver(mirrored)

    mirror(mirrored, "A1").delete()
    allocate(mirrored, "activity:ghost")
    on_each_page(monkeypatch, overtake)

    assert found(repair(mirrored).first) == {}
    assert mirror(mirrored, "A1").get().version == 2
    assert [allocations(mirrored, id).get().resource for id in ("A1", "ghost")] == ["location:R7"] * 2


def test_repair_catches_up_with_a_change_that_an_invented_version_hid(mirrored, monkeypatch):
    def change_once(page):
        if (page.watermark, page.next_after) == (7, None):
            write(mirrored, activity("A1", "R7"))
            deliver(mirrored)

    mirror(mirrored, "A1").update(version=99)
    on_each_page(monkeypatch, change_once)

    assert repair(mirrored).last.divergence == 0
    assert (mirror(mirrored, "A1").get().version, allocations(mirrored, "A1").get().resource) == (
        2,
        "location:R7",
    )


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("locked", "version"), [(True, 2), (False, 1)], ids=["locked", "control"])
def test_the_adapter_waits_for_a_repair_that_is_in_flight(mirrored, monkeypatch, locked, version):
    """With no lock, the repair writes version 1 over the version 2 that came after it had looked."""
    mirror(mirrored, "A1").delete()
    write(mirrored, activity("A1", "R7"))
    rewrite, applied = runs.repair_mirrors, threading.Event()
    waiting = "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"

    def apply():
        try:
            deliver(mirrored)
        finally:
            applied.set()
            connection.close()

    with ThreadPoolExecutor(1) as pool:

        def rewrite_once_the_adapter_has_tried(*arguments):
            pool.submit(apply)
            eventually(lambda: applied.is_set() or run_sql(f"SELECT EXISTS ({waiting})")[0][0])
            rewrite(*arguments)

        monkeypatch.setattr(runs, "repair_mirrors", rewrite_once_the_adapter_has_tried)
        if not locked:
            monkeypatch.setattr(runs, "lock_cursor", lambda scope: Cursor.objects.get(scope=scope))
        runs.perform(RunFactory(scope=mirrored, action="repair"))
    assert mirror(mirrored, "A1").get().version == version


def lose_the_database(page):
    raise OperationalError


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (lose_the_database, "port_unavailable"),
        (lambda page: setattr(page, "next_after", None), "bad_snapshot"),
        (lambda page: setattr(page, "next_after", 1), "bad_snapshot"),
        (lambda page: setattr(page, "watermark", 6), "bad_snapshot"),
        (lambda page: page.envelopes[0].members.pop(), "bad_snapshot"),
        (lambda page: page.envelopes.append(page.envelopes[0]), "bad_snapshot"),
    ],
    ids=["outage", "cut short", "going back", "other watermark", "member lost", "envelope repeated"],
)
def test_a_snapshot_that_fails_half_way_names_and_removes_nothing(mirrored, monkeypatch, fault, code):
    invent_mirror(mirrored, "ghost")
    before = holdings(mirrored)
    with monkeypatch.context() as patch:
        on_each_page(patch, lambda page: page.next_after == 4 and fault(page))
        with pytest.raises(BridgeError) as refused:
            repair(mirrored)

    run = Run.objects.get()
    assert (refused.value.code, run.state, run.error, found(run)) == (code, "failed", code, {})
    assert holdings(mirrored) == before
    assert open_alerts(mirrored)["reconciliation_failed"]["error"] == code
    assert (repair(mirrored).first.orphaned, open_alerts(mirrored)) == (1, {})


def test_a_source_that_is_behind_the_mirror_is_not_believed(mirrored):
    Cursor.objects.update(applied_sequence=8)
    for command in (["reconcile", "--repair"], ["seed_mirror", "--operator", "o", "--reason", "r"]):
        with pytest.raises(CommandError, match="source_behind"):
            manage(*command, "--scope", mirrored.key)


def test_divergence_over_the_threshold_alerts_until_the_mirror_is_clean(mirrored, settings):
    settings.BRIDGE_RECONCILE_ALERT_THRESHOLD = 1
    mirror(mirrored, "A1").delete()
    report(mirrored)
    assert open_alerts(mirrored) == {}

    invent_mirror(mirrored, "ghost")
    run = report(mirrored)
    details = open_alerts(mirrored)["reconciliation_diverged"]
    assert [details[name] for name in ("run", "missing", "stale", "orphaned")] == [run.pk, 1, 0, 1]

    mirror(mirrored, "ghost").delete()
    report(mirrored)
    assert "reconciliation_diverged" in open_alerts(mirrored)
    repair(mirrored)
    assert open_alerts(mirrored) == {}


def test_the_command_prints_counts_before_repair_and_fails_while_divergence_remains(mirrored):
    mirror(mirrored, "A1").delete()
    counts = {"watermark": 7, "missing": 1, "stale": 0, "orphaned": 0}
    output = StringIO()
    with pytest.raises(CommandError, match="--repair") as failure:
        call_command("reconcile", "--scope", mirrored.key, "--json", stdout=output)
    assert (json.loads(output.getvalue()), failure.value.returncode) == (counts, 1)
    assert manage("reconcile", "--scope", mirrored.key, "--repair") == counts
    assert manage("reconcile", "--scope", mirrored.key) == counts | {"missing": 0}


def test_findings_are_exported_as_text_that_no_spreadsheet_will_run(scope, tmp_path, monkeypatch):
    monkeypatch.setattr("apps.reconciliation.export.PAGE_ROWS", 2)
    formulas, plain = ["=1+1", "+1", "-1", "@SUM(A1)", " =1"], ['Salle "é", 2', "a;=1"]
    write(scope, *map(location, formulas + plain))
    deliver(scope)
    Mirror.objects.all().delete()

    with pytest.raises(CommandError, match="Cannot write"):
        manage("reconcile", "--scope", scope.key, "--repair", "--csv", tmp_path / "no" / "such.csv")
    manage("reconcile", "--scope", scope.key, "--repair", "--csv", tmp_path / "findings.csv")

    rows = list(csv.DictReader((tmp_path / "findings.csv").read_text("utf-8-sig").splitlines()))
    assert sorted(row["aggregate_id"] for row in rows) == sorted([f"'{id}" for id in formulas] + plain)
    assert {(row["kind"], row["source_version"], row["repaired"]) for row in rows} == {
        ("missing", "1", "True")
    }
