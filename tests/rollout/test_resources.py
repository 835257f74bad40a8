"""Bootstrap and projection revision, and the batches that they share."""

import threading
from concurrent.futures import ThreadPoolExecutor
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import DatabaseError, connection

from apps.core.db.sql import run_sql
from apps.core.models import AuditEntry, Flags, Mode, Side
from apps.outbox.models import Aggregate
from apps.timetable.backfill import batches
from apps.timetable.models import Location, Staff
from tests.support import activity, change_sets, deleted, deliver, eventually, location, manage, staff, write
from timetabler_bridge.wire import open_envelope

BOOTSTRAP, REVISE = ("bootstrap_resources",), ("revise_projection", "--operation-key", "v2")
either = pytest.mark.parametrize("command", [BOOTSTRAP, REVISE], ids=["bootstrap", "revision"])
RESOURCES = ["location:1", "location:2", "location:3", "staff:1", "staff:2"]


@pytest.fixture
def run(scope, write_uncaptured):
    """Run a command on five resources and an activity, none of which the outbox has seen."""
    rooms = [location("1"), location("2", archived=True), location("3")]
    write_uncaptured(*rooms, staff("1"), staff("2", archived=True), activity("A", "1"))
    return lambda *arguments: manage(*arguments, "--scope", scope.key)


def members(scope, after=0):
    payloads = change_sets(scope).filter(sequence__gt=after).values_list("payload", flat=True)
    return [m for payload in payloads for m in open_envelope(bytes(payload), scope_key=scope.key).members]


def versions(found):
    return [(str(member.key), member.event_version) for member in found]


def all_at(version):
    return [(key, version) for key in RESOURCES]


def in_snapshot(api):
    envelopes = api.get("outbox/snapshot").json()["envelopes"]
    return [
        (f"{member['aggregate_type']}:{member['aggregate_id']}", member["event_version"])
        for envelope in envelopes
        for member in envelope["members"]
    ]


def test_bootstrap_emits_each_resource_once_in_bounded_change_sets(scope, run, api, timetable_rows):
    before = timetable_rows()

    report = run(*BOOTSTRAP, "--batch-size", 2, "--operator", "operator", "--reason", "attach")

    assert (report["emitted"], report["skipped"], report["sequences"]) == (5, 0, [1, 2, 3])
    assert list(change_sets(scope).values_list("member_count", flat=True)) == [2, 2, 1]
    assert versions(members(scope)) == in_snapshot(api) == all_at(1)
    assert [member.state["archived"] for member in members(scope)] == [False, True, False, False, True]
    assert timetable_rows() == before
    entries = AuditEntry.objects.filter(scope=scope, reason="attach").order_by("pk")
    assert [entry.action for entry in entries] == [*["bootstrap.batch"] * 3, "bootstrap.finished"]


def test_bootstrap_again_emits_nothing(run, outbox_rows):
    run(*BOOTSTRAP)
    before = outbox_rows()
    assert run(*BOOTSTRAP)["skipped"] == 5
    assert outbox_rows() == before


def test_bootstrap_replaces_a_stale_state_and_names_the_prior_one(scope, run, api):
    run(*BOOTSTRAP)
    write(scope, location("1", capacity=10))
    Location.objects.filter(scope=scope, key="1").update(capacity=20)

    run(*BOOTSTRAP)

    [member] = members(scope, after=2)
    assert versions([member]) == [("location:1", 3)]
    assert (member.previous_state["capacity"], member.state["capacity"]) == (10, 20)
    assert write(scope, activity("B", "1")).source_sequence == 4
    deliver(scope)
    assert [row["owner"] for row in api.occupancy()] == ["activity:B"]


def test_bootstrap_buries_a_resource_that_was_deleted_without_capture(scope, run):
    run(*BOOTSTRAP)
    Staff.objects.filter(scope=scope, key="2").delete()

    assert [run(*BOOTSTRAP)["emitted"] for _ in range(2)] == [1, 0]

    [member] = members(scope, after=1)
    assert (member.event_type, member.event_version) == ("staff.deleted", 2)


@either
def test_a_tombstone_is_kept(command, scope, run):
    write(scope, deleted("staff", "2"))

    run(*command)

    assert [str(member.key) for member in members(scope, after=1)] == RESOURCES[:-1]
    head = Aggregate.objects.get(scope=scope, aggregate_type="staff", aggregate_id="2")
    assert (head.version, head.deleted) == (1, True)
    assert not Staff.objects.filter(scope=scope, key="2")


@either
@pytest.mark.parametrize(
    ("table", "fails_when"),
    [
        ("outbox_stream", "last_sequence = 2"),
        ("outbox_aggregate", "sequence = 2"),
        ("outbox_memberentry", "sequence = 2"),
        ("outbox_changeset", "sequence = 2"),
        ("core_auditentry", "details ->> 'sequence' = '2'"),
    ],
)
def test_a_failed_batch_rolls_back_whole_and_the_run_resumes(
    command, table, fails_when, scope, run, outbox_rows
):
    run_sql("SET CONSTRAINTS ALL IMMEDIATE")
    run_sql(f"ALTER TABLE {table} ADD CONSTRAINT fault CHECK (NOT ({fails_when}))")

    with pytest.raises(DatabaseError, match="fault"):
        run(*command, "--batch-size", 2)

    [stream], heads, entries, stored = outbox_rows()
    assert (stream["last_sequence"], len(entries), len(stored)) == (1, 2, 1)
    assert [head["version"] for head in heads if head["version"]] == [1, 1]
    run_sql(f"ALTER TABLE {table} DROP CONSTRAINT fault")
    report = run(*command, "--batch-size", 2)
    assert (report["skipped"], report["sequences"]) == (2, [2, 3])
    assert versions(members(scope)) == all_at(1)


def test_a_revision_advances_each_resource_one_version(scope, run, api, timetable_rows):
    run(*BOOTSTRAP)
    before = timetable_rows()

    assert run(*REVISE, "--batch-size", 3)["sequences"] == [2, 3]

    first, revised = members(scope)[:5], members(scope, after=1)
    assert versions(revised) == in_snapshot(api) == all_at(2)
    assert [(m.event_type, m.state) for m in revised] == [(m.event_type, m.state) for m in first]
    assert {(m.origin, m.operation_key) for m in revised} == {("projection_revision", "v2")}
    assert timetable_rows() == before


def test_a_revision_key_emits_only_what_it_has_not_emitted(scope, run):
    run(*REVISE)
    write(scope, location("1", capacity=5), staff("3"))

    assert [run(*REVISE)["emitted"] for _ in range(2)] == [1, 0]

    assert versions(members(scope, after=2)) == [("staff:3", 2)]
    assert run("revise_projection", "--operation-key", "v3")["emitted"] == 6


def test_bootstrap_after_a_revision_emits_nothing(run, outbox_rows):
    run(*BOOTSTRAP)
    run(*REVISE)
    before = outbox_rows()
    assert run(*BOOTSTRAP)["emitted"] == 0
    assert outbox_rows() == before


@either
def test_two_runs_at_once_emit_each_resource_once(command, transactional_db, scope, run, monkeypatch):
    capture, holding, release = batches.capture, threading.Event(), threading.Event()

    def pause_the_first(**arguments):
        if not holding.is_set():
            holding.set()
            assert release.wait(60)
        return capture(**arguments)

    def worker(size):
        try:
            return run(*command, "--batch-size", size)["emitted"]
        finally:
            connection.close()

    monkeypatch.setattr(batches, "capture", pause_the_first)
    waiters = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with ThreadPoolExecutor() as pool:
        first = pool.submit(worker, 2)
        assert holding.wait(60)
        second = pool.submit(worker, 3)
        eventually(lambda: run_sql(waiters))
        release.set()

    assert first.result() + second.result() == 5
    assert sorted(versions(members(scope))) == all_at(1)


@either
@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ({"publication": True}, "--off publication"),
        ({"activation_approved": True}, "--off activation_approved"),
        ({"reverse_delivery": True, "mode": Mode.PAUSED}, "--off reverse_delivery"),
        ({"capture": False}, "--on capture"),
    ],
)
def test_each_guard_refuses_and_names_its_remedy(command, flags, remedy, scope, run):
    Flags.objects.filter(scope=scope, side=Side.TIMETABLER).update(**flags)

    with pytest.raises(CommandError, match=remedy):
        run(*command)

    assert not change_sets(scope)
    assert AuditEntry.objects.filter(scope=scope, action__endswith=".refused").count() == 1


@either
def test_guards_are_read_again_for_each_batch(command, scope, run, switch):
    class ApproveOnProgress(StringIO):
        def write(self, text):
            assert text.startswith("2 of 5 resources")
            switch(activation_approved=True)

    with pytest.raises(CommandError, match="not_allowed_now"):
        call_command(*command, "--scope", scope.key, "--batch-size", "2", stderr=ApproveOnProgress())

    assert len(members(scope)) == 2


@either
def test_batches_are_bounded_in_bytes(command, scope, run, settings):
    Location.objects.filter(scope=scope).update(name="é" * 500)
    settings.BRIDGE_MAX_ENVELOPE_BYTES = 2500

    assert run(*command)["change_sets"] == 4

    assert versions(members(scope)) == all_at(1)
    assert max(change_sets(scope).values_list("size", flat=True)) <= 2500


@either
def test_a_dry_run_counts_and_changes_nothing(command, run, outbox_rows):
    before = outbox_rows(), AuditEntry.objects.count()

    rehearsal = run(*command, "--dry-run", "--batch-size", 2)

    assert (outbox_rows(), AuditEntry.objects.count()) == before
    assert run(*command, "--batch-size", 2) == rehearsal | {"dry_run": False, "sequences": [1, 2, 3]}


@pytest.mark.parametrize(("row", "named"), [({"name": ""}, "staff:2"), ({"key": "a\tb"}, r"staff 'a\\tb'")])
def test_a_row_that_the_adapter_would_refuse_is_named_instead(row, named, scope, run):
    Staff.objects.filter(scope=scope, key="2").update(**row)
    with pytest.raises(CommandError, match=named):
        run(*BOOTSTRAP)
    assert not change_sets(scope)


@pytest.mark.parametrize(
    "arguments", [("--batch-size", "0"), ("--batch-size", "5001"), ("--operation-key", " ")]
)
def test_bad_arguments_are_named(arguments, run):
    with pytest.raises(CommandError, match=f"{arguments[0][2:]}: "):
        run(*REVISE, *arguments)
