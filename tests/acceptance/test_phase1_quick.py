"""The quick profile, run as a user runs it."""

import json

import pytest

from tests.acceptance.support import run_quick
from timetabler_bridge import evidence
from timetabler_bridge.acceptance.phase1 import load, plan
from timetabler_bridge.evidence.checks import is_complete
from timetabler_bridge.evidence.requirements import REQUIREMENTS

MEMBERS = 250  # A twentieth of the usual limit.


@pytest.fixture(scope="module")
def quick(split_stack, tmp_path_factory):
    return run_quick("phase1", split_stack, tmp_path_factory.mktemp("quick"))


def test_every_step_and_invariant_passes(quick):
    _, report = quick
    assert {step.result for step in report.steps} == {"passed"}
    assert {step.id for step in report.steps} >= REQUIREMENTS[1].steps.keys()
    assert {each.name for each in report.invariants if each.result == "passed"} >= set(
        REQUIREMENTS[1].invariants
    )
    assert report.reconciliation.compared > MEMBERS + load.ACTIVITIES


def test_change_sets_reach_each_lowered_limit(quick):
    [figures] = [step.figures for step in quick[1].steps if step.id == "LOAD-04"]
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
    # These need a longer run than this one may be.
    assert unmeasured <= {"cpu_sustained_per_mille", "memory_sustained_per_mille", "memory_growth_per_mille"}


def test_a_planned_backlog_is_judged_by_its_drain_time(quick):
    [figures] = [step.figures for step in quick[1].steps if step.id == "LOAD-07"]
    assert figures["apply_samples"] == figures["writes"] == 150
    assert "drain_ms" in figures
    assert "end_to_end_samples" not in figures


def test_quick_is_no_evidence_and_keeps_no_secret(quick):
    folder, report = quick
    assert not is_complete(report)
    assert not [file.name for file in folder.rglob("*.*") if b'"tb_' in file.read_bytes()]
