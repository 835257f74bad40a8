"""Figures, test suites, targets and options: all that needs no running stack."""

import sys
from datetime import UTC, datetime

import pytest
from django.db import InternalError
from msgspec.structs import replace

from apps.inspection import stored_state
from tests.acceptance.support import record_for
from timetabler_bridge import evidence
from timetabler_bridge.acceptance import reports
from timetabler_bridge.acceptance.cli import build_parser
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.measurements import Sample, cpu_share, percentile, sustained_windows
from timetabler_bridge.acceptance.pacer import run_lanes
from timetabler_bridge.acceptance.phase1.figures import steady_overrun, worst_percentile
from timetabler_bridge.acceptance.suites import read_suites
from timetabler_bridge.acceptance.target import SiteTarget, Usage
from timetabler_bridge.evidence.checks import is_correct, measure
from timetabler_bridge.evidence.requirements import REQUIREMENTS

SITE = """
commit = "c0ffee"
hardware = "Two hosts"
timetabler = {{ url = "http://127.0.0.1:1/", manage = {echo} }}
booking = {{ url = "http://127.0.0.1:1", manage = {echo} }}
kafka = {{ bootstrap_servers = "127.0.0.1:1" }}
[commands]
"""


def junit(path, **outcomes):
    cases = "".join(
        f'<testcase classname="tests.{folder}.test_x" name="test_y">{mark}</testcase>'
        for folder, mark in outcomes.items()
    )
    (path / "junit.xml").write_text(f"<testsuites><testsuite>{cases}</testsuite></testsuites>")
    return path / "junit.xml"


@pytest.fixture(autouse=True)
def checkout_tests(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("tests")
    monkeypatch.setattr("timetabler_bridge.acceptance.suites.TESTS", folder)
    return folder


@pytest.fixture
def report():
    """A full run that was correct and met every threshold, and has no test results yet."""
    plan, now = record_for("full").plan, datetime.now(UTC)
    return evidence.Report(
        *(1, "full", "run", "staging", "c0ffee", "", plan, now, now),
        steps=[evidence.StepResult(step.id, step.kind, "passed") for step in plan.steps],
        invariants=[evidence.InvariantResult(name, "passed") for name in REQUIREMENTS[1].invariants],
        thresholds=[measure(limit, 0) for limit in plan.thresholds],
        reconciliation=evidence.Reconciliation(filtered=False, compared=1),
        rollback=evidence.RollbackReadiness("passed"),
    )


def test_percentiles_are_nearest_rank():
    assert [percentile(range(100, 0, -1), rank) for rank in (95, 99)] == [95, 99]
    assert (percentile([3, 9], 95), percentile([], 95)) == (9, None)


def test_a_long_quiet_step_does_not_hide_a_slow_one():
    assert worst_percentile({"quiet": [10] * 6000, "burst": [9000] * 100}, 95) == 9000
    assert worst_percentile({"one": [9000] * 50, "other": [10] * 50}, 95) == 9000


@pytest.mark.parametrize(("sending_ms", "overrun"), [(179_900, 0), (198_000, 100), (360_000, 1000)])
def test_a_target_that_cannot_take_the_steady_rate_shows_an_overrun(sending_ms, overrun):
    steps = {
        "LOAD-02": {"writes": 1800, "sending_ms": sending_ms},
        "LOAD-08": {"writes": 6000, "sending_ms": 600_000},
    }
    assert steady_overrun(steps, 10) == overrun
    assert steady_overrun({"LOAD-02": {}}, 10) is None


@pytest.mark.parametrize(("busy_seconds", "share"), [(30, 500), (60, 1000)])
def test_cpu_is_judged_over_sixty_seconds(busy_seconds, share):
    samples = [Sample(at, Usage(2 * min(at, busy_seconds), 2, 1, 2, 1)) for at in range(0, 200, 2)]
    assert max(map(cpu_share, sustained_windows(samples, 200))) == share
    assert list(sustained_windows(samples[:30], 60)) == []


@pytest.mark.parametrize("silent_from", [0, 120, 230])
def test_a_minute_with_no_samples_leaves_cpu_and_memory_unmeasured(silent_from):
    times = [at for at in range(0, 300, 2) if not silent_from <= at < silent_from + 70]
    assert list(sustained_windows([Sample(at, Usage(0, 2, 1, 2, 1)) for at in times], 300)) == []


@pytest.mark.parametrize("missed", REQUIREMENTS[1].thresholds)
def test_a_missed_threshold_fails_only_the_full_verdict(report, tmp_path, missed):
    report = replace(report, suites=read_suites(junit(tmp_path, outbox="", adapter="")))
    assert reports.has_passed(report)
    limits = report.plan.thresholds
    slow = replace(report, thresholds=[measure(t, t.limit + (t.name == missed)) for t in limits])
    assert is_correct(slow)
    assert not reports.has_passed(slow)
    assert reports.has_passed(replace(slow, profile="quick"))


@pytest.mark.parametrize(
    ("outcomes", "results"),
    [
        ({"outbox": "", "adapter": "<failure/>"}, ["passed", "failed"]),
        ({"outbox": "", "adapter": "", "core": "<error/>"}, ["failed", "failed"]),
        ({"outbox": "", "core": ""}, ["passed", "not_run"]),
    ],
)
def test_tests_count_for_the_side_of_their_folder(tmp_path, outcomes, results):
    assert [suite.result for suite in read_suites(junit(tmp_path, **outcomes))] == results


@pytest.mark.parametrize(
    ("file", "results"),
    [
        ("adapter/test_x.py", ["passed", "passed"]),
        ("adapter/test_other.py", ["passed", "not_run"]),
        ("races/test_x.py", ["not_run", "not_run"]),
    ],
)
def test_results_that_leave_out_a_test_file_are_no_suite(tmp_path, checkout_tests, file, results):
    (checkout_tests / file).parent.mkdir()
    (checkout_tests / file).touch()
    assert [suite.result for suite in read_suites(junit(tmp_path, outbox="", adapter=""))] == results


def test_suites_are_attached_once_and_only_from_the_same_commit(report, tmp_path):
    folder, suites = Folder(tmp_path), junit(tmp_path, outbox="", adapter="")
    reports.seal(folder, report)
    assert not reports.has_passed(report)
    for commit in ("decade", "c0ffee+modified"):
        with pytest.raises(AcceptanceError, match="same commit"):
            reports.attach_suites(folder, suites=suites, commit=commit)
    assert reports.has_passed(reports.attach_suites(folder, suites=suites, commit="c0ffee"))
    with pytest.raises(AcceptanceError, match="never replaced"):
        reports.attach_suites(folder, suites=suites, commit="c0ffee")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "speed=3"], "not one of"),
        (["--set", "writers=0"], "whole number"),
        (["--limit", "apply_p95_ms=9000", "--agreed-by", "operator"], "agreement"),
        (["--suites", __file__], "not JUnit XML"),
        (["--target", __file__], "does not describe a target"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(tmp_path, arguments, message):
    options = build_parser().parse_args(["phase1", "--output", str(tmp_path), *arguments])
    with pytest.raises(AcceptanceError, match=message):
        options.command(options)


def test_a_site_is_driven_by_its_own_commands_and_restored_after_a_failure(tmp_path):
    calls = tmp_path / "calls"
    echo = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
    commands = "".join(
        f"{name} = {['sh', '-c', f'echo {name} $* >> {calls}', 'sh']}\n"
        for name in ("stop", "start", "kill", "configure", "usage", "logs")
    )
    (tmp_path / "site.toml").write_text(SITE.format(echo=echo) + commands)
    site = SiteTarget(tmp_path / "site.toml")
    assert site.manage("booking", "flags", "a b") == ["flags", "a b", "--json"]
    with pytest.raises(ZeroDivisionError), site.configured({"BRIDGE_MAX_MEMBERS": "2"}, "web"):
        raise ZeroDivisionError
    assert calls.read_text().splitlines() == [
        *("stop web", "configure BRIDGE_MAX_MEMBERS=2", "start web"),
        *("stop web", "configure", "start web"),
    ]


def test_a_failing_lane_stops_the_others():
    done = []
    with pytest.raises(ZeroDivisionError):
        run_lanes([[(0, lambda: 1 / 0)], [(30, lambda: done.append("late"))]])
    assert not done


def test_inspection_cannot_write(transactional_db, scope, monkeypatch):
    assert stored_state.inspect_scopes(side="booking", keys=[scope.key])["scopes"][scope.key]["inbox"] == []
    monkeypatch.setattr(stored_state, "DEADLOCKS", "UPDATE core_scope SET timezone = 'UTC' RETURNING 1")
    with pytest.raises(InternalError, match="read-only transaction"):
        stored_state.inspect_scopes(side="booking", keys=[])
