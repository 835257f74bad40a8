"""Figures, test suites, targets and options: all that needs no running stack."""

import sys
from contextlib import nullcontext
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from django.core.management import CommandError
from django.db import InternalError
from msgspec.structs import replace

from apps.inspection import stored_state
from tests.acceptance.support import record_for
from tests.gate.reports import passing_report
from tests.support import manage
from timetabler_bridge import evidence
from timetabler_bridge.acceptance import cli, reports
from timetabler_bridge.acceptance.checker.facts import Told
from timetabler_bridge.acceptance.cli import build_parser
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.measurements import Sample, cpu_share, percentile, sustained_windows
from timetabler_bridge.acceptance.pacer import run_lanes
from timetabler_bridge.acceptance.phase1 import plan as phase1
from timetabler_bridge.acceptance.phase1.figures import latencies, steady_overrun, worst_percentile
from timetabler_bridge.acceptance.phase1.impact import impact_figures
from timetabler_bridge.acceptance.phase2.actions import admitted
from timetabler_bridge.acceptance.site_target import SiteTarget
from timetabler_bridge.acceptance.suites import read_suites, run_suites
from timetabler_bridge.acceptance.target import Usage
from timetabler_bridge.evidence.checks import is_correct, measure
from timetabler_bridge.evidence.requirements import REQUIREMENTS
from timetabler_bridge.evidence.seal import open_report
from timetabler_bridge.launcher.cores import divide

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


def test_the_boundary_and_the_restarts_are_each_judged_by_themselves():
    steady = {"LOAD-02": [100] * 6000}
    found = latencies(
        {
            "apply": steady | {"LOAD-04": [50, 3200, 900]},
            "end_to_end": steady | {"LOAD-04": [4300], "LOAD-06": [100] * 90 + [9000] * 10},
            "lock_wait": steady,
        }
    )
    assert (found["boundary_apply_ms"], found["boundary_end_to_end_ms"]) == (3200, 4300)
    assert (found["restart_end_to_end_p95_ms"], found["end_to_end_p95_ms"]) == (9000, 100)


def test_the_booking_impact_comes_with_an_interval_that_shows_its_noise():
    off = [[1000] * 20] * 10
    assert set(impact_figures(off, [[1100] * 20] * 10).values()) == {100}
    assert impact_figures(off, [[3000] * 20, *off[1:]]) == {
        "impact_per_mille": 2000,
        "impact_low_per_mille": 0,
        "impact_high_per_mille": 2000,
    }


@pytest.mark.parametrize(
    ("cores", "layout"),
    [({3}, None), ({2, 5}, ({2}, {5}, {2}, {5})), ({0, 1, 2, 3}, ({0}, {3}, {1, 2}, {1, 2}))],
)
def test_the_sides_never_share_a_core(cores, layout):
    assert divide(frozenset(cores)) == layout


@pytest.mark.parametrize(("idle_seconds", "share"), [(None, 750), (30, 750), (10, 900), (0, 1000)])
def test_a_busy_load_generator_cannot_hide_a_target_that_takes_all_the_rest(idle_seconds, share):
    window = [Sample(0, Usage(0, 2, 1, 2, 1, 0)), Sample(60, Usage(90, 2, 1, 2, 1, idle_seconds))]
    assert cpu_share(window) == share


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


def test_the_suites_run_without_the_runs_own_settings(tmp_path, monkeypatch):
    results = junit(tmp_path, outbox="", adapter="")
    script = "import os, sys; sys.exit(2 if 'BRIDGE_EVIDENCE_KEY' in os.environ else 0)"
    monkeypatch.setattr("timetabler_bridge.acceptance.suites.PYTHON_MODULE", [sys.executable, "-c", script])
    monkeypatch.setenv("BRIDGE_EVIDENCE_KEY", "the site's key")
    assert [suite.result for suite in run_suites(results)] == ["passed", "passed"]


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


@pytest.fixture
def accept_all(tmp_path, monkeypatch):
    """Run `accept all --profile full`, with these reports in place of the two half-hour runs."""
    suites, records = [], []

    def run(outcomes, *arguments):
        def run_plan(target, folder, record):
            records.append(record.plan)
            return outcomes[len(records) - 1]

        for plan in cli.PLANS.values():
            monkeypatch.setattr(plan, "run_plan", run_plan)
        monkeypatch.setattr(cli, "_target", lambda *_, **__: nullcontext(SimpleNamespace(commit="0123abc")))
        monkeypatch.setattr(cli, "checkout_commit", lambda: "0123abc")
        monkeypatch.setattr(cli, "run_suites", lambda file: suites.append(file) or passing_report().suites)
        options = build_parser().parse_args(["all", "--profile=full", f"--output={tmp_path}", *arguments])
        status = options.command(options)
        files = {file.parent.name: file.read_bytes() for file in tmp_path.glob("*/report.json")}
        sealed = {name: open_report(content, key="") for name, content in files.items()}
        return SimpleNamespace(status=status, reports=sealed, suites=suites, plans=records)

    return run


@pytest.mark.parametrize("key", ["", "a-key-of-this-test"])
def test_a_full_run_warns_if_it_has_no_key_to_seal_with(accept_all, monkeypatch, capsys, key):
    monkeypatch.setenv(reports.KEY_VARIABLE, key)
    accept_all([passing_report(phase=phase, suites=[]) for phase in (1, 2)])
    assert ("BRIDGE_EVIDENCE_KEY is not set" in capsys.readouterr().err) == (not key)


def test_all_runs_the_suites_once_and_seals_them_into_both_reports(accept_all):
    bare = [passing_report(phase=phase, suites=[]) for phase in (1, 2)]
    agreed = ["--limit=lease_used_per_mille=600", "--agreed-by=one", "--agreed-by=other"]

    done = accept_all(bare, "--set=seed=7", "--set=races=30", *agreed)

    assert (done.status, len(done.suites)) == (0, 1)
    assert done.reports == {"phase1": passing_report(phase=1), "phase2": passing_report(phase=2)}
    assert [(plan.settings["seed"], plan.settings.get("races")) for plan in done.plans] == [
        (7, None),
        (7, 30),
    ]
    looser = [limit for plan in done.plans for limit in plan.thresholds if limit.agreed_by]
    assert looser == [evidence.Limit("lease_used_per_mille", 600, ["one", "other"])]


@pytest.mark.parametrize(("lacking", "made"), [("steps", {"phase1"}), ("thresholds", {"phase1", "phase2"})])
def test_all_stops_at_a_wrong_result_but_not_at_a_slow_one(accept_all, lacking, made):
    done = accept_all([passing_report(**{lacking: []}), passing_report(phase=2)])
    assert (done.status, done.reports.keys(), len(done.suites)) == (1, made, len(made) - 1)


def test_a_run_that_cannot_go_back_a_release_is_no_evidence(report):
    record = phase1.fitted(record_for("full"), SimpleNamespace(previous_release=None))
    assert reports.has_passed(tested := replace(report, suites=passing_report().suites))
    assert not reports.has_passed(replace(tested, plan=replace(report.plan, settings=record.plan.settings)))


def test_a_booking_that_is_turned_away_is_not_accepted_and_is_sent_again_when_told(monkeypatch):
    busy, waits = Told("s", "", "booking", "b", {}, 503, {"code": "busy"}, 1, 3), []
    monkeypatch.setattr("time.sleep", waits.append)
    assert (busy.accepted, busy.unknown) == (False, False)
    assert admitted(iter([busy, busy, replace(busy, status=200, reply={})]).__next__).accepted
    assert waits == [3, 3]


@pytest.mark.parametrize(
    ("sandbox", "harm", "message"),
    [
        (False, "a=lost-mirror", "Only a sandbox"),
        (True, "a", "harms are"),
        (True, "a=lost-mirror", "nothing of"),
    ],
)
def test_only_what_a_sandbox_has_can_be_damaged(make_scope, sandbox, harm, message):
    options = ("--scope", make_scope(sandbox=sandbox).key, "--operator", "test", "--reason", "Test")
    with pytest.raises(CommandError, match=message):
        manage("damage_scope", "booking", harm, *options)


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
