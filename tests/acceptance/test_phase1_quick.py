"""The quick profile, run as a user runs it."""

import json
import os
import subprocess
import sys

import psycopg
import pytest

from tests.acceptance.gates import gate_after
from tests.acceptance.support import run_quick
from timetabler_bridge import evidence
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.phase1 import load, plan
from timetabler_bridge.acceptance.phase1.end_to_end import expect_rollback
from timetabler_bridge.acceptance.stack_target import StackTarget
from timetabler_bridge.evidence.checks import is_complete
from timetabler_bridge.evidence.requirements import REQUIREMENTS
from timetabler_bridge.launcher.releases import PREVIOUS_RELEASE, released_processes

MEMBERS = 250  # A twentieth of the usual limit.


@pytest.fixture(scope="session")
def quick(split_stack, tmp_path_factory):
    return run_quick("phase1", split_stack, tmp_path_factory.mktemp("quick"))


def figures_of(quick, id):
    return next(step.figures for step in quick[1].steps if step.id == id)


def test_every_step_and_invariant_passes(quick):
    _, report = quick
    assert {step.result for step in report.steps} == {"passed"}
    assert {step.id for step in report.steps} >= REQUIREMENTS[1].steps.keys()
    assert {each.name for each in report.invariants if each.result == "passed"} >= set(
        REQUIREMENTS[1].invariants
    )
    assert report.reconciliation.compared > MEMBERS + load.ACTIVITIES


def test_change_sets_reach_each_lowered_limit(quick):
    figures = figures_of(quick, "LOAD-04")
    assert (figures["members"], figures["bytes"], figures["allocations"]) == (MEMBERS, 419_430, 15_000)
    assert "limit_divisor" not in plan.FULL


def test_restarts_and_a_rollback_end_with_nothing_lost_or_doubled(quick):
    _, report = quick
    assert report.rollback == evidence.RollbackReadiness(
        "passed", "E2E-09 passed, E2E-13 passed, LOAD-06 passed"
    )
    assert report.reconciliation.findings == {"missing": 0, "stale": 0, "orphaned": 0}
    assert not report.reconciliation.filtered


def test_thresholds_are_recorded_first_and_measured(quick):
    folder, report = quick
    recorded = json.loads((folder / "plan.json").read_text())["plan"]["thresholds"]
    assert {each["name"]: each["limit"] for each in recorded} == {t.name: t.limit for t in report.thresholds}
    assert report.plan.recorded_at <= report.started_at
    unmeasured = {each.name for each in report.thresholds if each.measured is None}
    assert unmeasured <= {"memory_growth_per_mille"}  # That needs a longer step than this run has.


def test_a_planned_backlog_is_judged_by_its_drain_time(quick):
    figures = figures_of(quick, "LOAD-07")
    assert figures["apply_samples"] == figures["writes"] == 150
    assert "drain_ms" in figures
    assert "end_to_end_samples" not in figures


def test_change_sets_that_wait_for_a_killed_process_are_timed_too(quick):
    figures = figures_of(quick, "LOAD-06")
    assert figures["end_to_end_samples"] == figures["writes"]
    measured = {each.name: each.measured for each in quick[1].thresholds}
    assert measured["restart_end_to_end_p99_ms"] == figures["end_to_end_p99_ms"]
    assert measured["boundary_apply_ms"] == figures_of(quick, "LOAD-04")["apply_max_ms"]


def test_both_arms_of_the_booking_impact_do_the_same_work_and_one_captures_none(quick):
    folder, report = quick
    told = [json.loads(line) for line in (folder / "journal.jsonl").read_text().splitlines()]
    moves = [each for each in told if each["kind"] == "write" and "-LOAD-05-" in each["id"]]
    on, off = (
        {each["id"]: each["body"] for each in moves if bool(each["reply"]["source_sequence"]) == is_captured}
        for is_captured in (True, False)
    )
    figures = figures_of(quick, "LOAD-05")
    assert on == off
    assert len(on) == figures["off_booking_requests"] == figures["on_booking_requests"] == 20
    assert "2 windows of 1 s" in report.methods["booking_p95_impact_per_mille"]


def test_the_sides_are_kept_apart_with_their_backends_and_then_let_go(split_stack):
    target, everywhere = StackTarget(split_stack), os.sched_getaffinity(0)
    with psycopg.connect(split_stack.state.database_url("booking")) as connection:
        pids = [split_stack.pid("publisher"), split_stack.pid("adapter"), connection.info.backend_pid]
        with target.apart():
            source, adapter, backend = map(os.sched_getaffinity, pids)
        assert [os.sched_getaffinity(pid) for pid in (0, *pids)] == [everywhere] * 4
    assert adapter == backend
    assert source.isdisjoint(adapter) == (len(everywhere) > 1)


def test_the_rollback_goes_back_to_the_previous_releases_own_code(quick, split_stack):
    assert quick[1].plan.settings["previous_release"] == PREVIOUS_RELEASE
    assert figures_of(quick, "E2E-13")["release_rollbacks"] == 1
    process, *_ = released_processes(split_stack.home, PREVIOUS_RELEASE)
    asked = [sys.executable, "-P", "-c", "import config; print(config.__file__)"]
    assert PREVIOUS_RELEASE in subprocess.check_output(asked, env=process.environment, text=True)


@pytest.mark.parametrize(
    ("booking", "fault"),
    [("abc", "still reports release abc"), ("7654321", "reports release 7654321, and not 1234567")],
)
def test_a_rollback_that_leaves_either_side_on_other_code_than_the_previous_releases_fails(booking, fault):
    today = {"timetabler": "abc", "booking": "abc"}
    expect_rollback(today, {"timetabler": None, "booking": "123456789"}, previous="1234567")
    with pytest.raises(AcceptanceError, match=f"the booking side {fault}"):
        expect_rollback(today, {"timetabler": None, "booking": booking}, previous="1234567")


def test_the_runners_own_report_opens_the_gate(quick, make_scope, monkeypatch):
    assert gate_after(make_scope(sandbox=False), quick[1], monkeypatch) == "open"


def test_quick_is_no_evidence_and_keeps_no_secret(quick):
    folder, report = quick
    assert not is_complete(report)
    assert not [file.name for file in folder.rglob("*.*") if b'"tb_' in file.read_bytes()]
