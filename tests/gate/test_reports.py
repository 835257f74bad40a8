"""The seal, the verdict and the page, with no database."""

import dataclasses
import json
import re
from datetime import timedelta

import pytest
from msgspec.structs import replace

from tests.gate.reports import BEGAN, passing_report, sealed
from timetabler_bridge import evidence as e
from timetabler_bridge.acceptance.phase1 import plan as phase1
from timetabler_bridge.acceptance.phase2 import plan as phase2
from timetabler_bridge.evidence.checks import is_complete, is_correct, judge, measure
from timetabler_bridge.evidence.page import render_report
from timetabler_bridge.evidence.requirements import DISASTER_RECOVERY_KINDS, REQUIREMENTS, check_plan
from timetabler_bridge.evidence.seal import MAX_REPORT_BYTES, open_report, seal_report

GOOD = passing_report()


def unmet(**changes):
    checks = judge(passing_report(**changes))
    return {check.name: check.standing for check in checks if check.standing != "present"}


def test_a_report_survives_its_seal_and_an_editors_saving():
    document = seal_report(GOOD, key="k")
    resaved = json.dumps(json.loads(document), indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert open_report(resaved, key="k") == open_report(document, key="") == GOOD
    assert is_complete(GOOD)


def test_an_altered_report_is_refused():
    failed = sealed(key="k", rollback=e.RollbackReadiness("failed"))
    with pytest.raises(e.InvalidEvidence, match="altered"):
        open_report(failed.replace(b'"failed","detail"', b'"passed","detail"'), key="k")


@pytest.mark.parametrize("other_key", ["", "another"])
def test_a_report_sealed_again_without_the_key_is_refused(other_key):
    with pytest.raises(e.InvalidEvidence, match="BRIDGE_EVIDENCE_KEY"):
        open_report(sealed(key=other_key), key="k")


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (b"", "not a sealed report"),
        (b"\xff\xfe{", "not a sealed report"),
        (b"<!doctype html>", "not a sealed report"),
        (sealed().replace(b'"format_version":1', b'"format_version":2'), "format_version"),
        (sealed().replace(b'"compared":40', b'"compared":40.5'), "compared"),
        (sealed().replace(b'"phase":1', b'"passed":true,"phase":1'), "unknown field `passed`"),
        (sealed().replace(b"2 cores", rb"\u0000"), "hardware"),
        (b" " * (MAX_REPORT_BYTES + 1), "at most"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_report_is_refused_with_its_cause(document, cause):
    with pytest.raises(e.InvalidEvidence, match=cause):
        open_report(document, key="")


@pytest.mark.parametrize("field", ["steps", "invariants", "thresholds", "suites"])
def test_each_required_result_is_missed_when_it_is_left_out(field):
    results = getattr(GOOD, field)
    for left_out in results:
        assert list(unmet(**{field: [each for each in results if each is not left_out]}).values()) == [
            "missing"
        ]


def test_a_report_of_the_first_plan_needs_none_of_the_seconds_thresholds():
    earlier = [each for each in GOOD.thresholds if not each.name.startswith(("boundary", "restart"))]
    plan = replace(GOOD.plan, thresholds=[e.Limit(each.name, each.limit) for each in earlier])
    assert unmet(plan=plan, thresholds=earlier) == {}
    later = replace(plan, version=phase1.VERSION, settings=phase1.FULL)
    assert unmet(plan=later, thresholds=earlier).keys() == REQUIREMENTS[1].since.keys()


def test_a_threshold_that_the_plan_adds_is_required_too():
    plan = replace(GOOD.plan, thresholds=[*GOOD.plan.thresholds, e.Limit("memory_growth_per_mille", 100)])
    assert unmet(plan=plan) == {"memory_growth_per_mille": "missing"}


def test_a_plan_that_has_not_run_proves_nothing():
    planned = e.Report(1, "full", "run-1", "staging", "", "", GOOD.plan, BEGAN, BEGAN)
    steps = [check.standing for check in judge(planned) if check.group == "Steps"]
    assert steps == ["missing"] * 21
    assert not is_correct(planned)
    assert not is_complete(planned)


def test_a_later_pass_does_not_hide_a_failure():
    failure = e.InvariantResult("sequence_gap", "failed")
    assert unmet(invariants=[failure, *GOOD.invariants]) == {"sequence_gap": "failing"}
    assert unmet(steps=[*GOOD.steps, e.StepResult("PROVISION", "provision", "failed")]) == {
        "PROVISION": "failing"
    }


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"profile": "quick"}, {"profile": "failing"}),
        ({"environment": "production"}, {"environment": "failing"}),
        ({"started_at": BEGAN - timedelta(seconds=1)}, {"plan": "failing"}),
        ({"rollback": None}, {"rollback": "missing"}),
        ({"reconciliation": None}, {"reconciliation": "missing"}),
        ({"reconciliation": e.Reconciliation(False, 0)}, {"reconciliation": "missing"}),
        ({"reconciliation": e.Reconciliation(True, 40)}, {"reconciliation": "failing"}),
        ({"suites": [GOOD.suites[0], e.SuiteResult("booking", "passed", 9, 1)]}, {"booking": "failing"}),
        ({"suites": [GOOD.suites[0], e.SuiteResult("booking", "passed", 0)]}, {"booking": "missing"}),
    ],
)
def test_the_verdict_comes_from_the_contents(changes, expected):
    assert unmet(**changes) == expected


@pytest.mark.parametrize(("name", "least"), REQUIREMENTS[1].least_load.items())
def test_a_full_run_with_a_lighter_load_is_no_evidence(name, least):
    def judged(settings):
        return unmet(plan=replace(GOOD.plan, settings=settings))

    others = {other: value for other, value in GOOD.plan.settings.items() if other != name}
    assert judged(others | {name: least + 1}) == {}
    assert judged(others | {name: least - 1}) == judged(others) == {"load": "failing"}


def test_a_threshold_is_judged_by_its_figures_and_the_limit_recorded_before():
    def judged(result, planned=GOOD.plan.thresholds[0]):
        plan = replace(GOOD.plan, thresholds=[planned, *GOOD.plan.thresholds[1:]])
        return list(unmet(plan=plan, thresholds=[result, *GOOD.thresholds[1:]]).values())

    stricter, looser = e.Limit("end_to_end_p95_ms", 100), e.Limit("end_to_end_p95_ms", 9000)
    assert judged(e.ThresholdResult(looser.name, 5000, 5001, met=True)) == ["failing"]
    assert judged(measure(stricter, 101), stricter) == ["failing"]
    assert judged(measure(stricter, None), stricter) == ["missing"]
    assert judged(measure(looser, 6000)) == ["failing"]
    for second in ("owner 1", "Owner 1 ", ""):
        assert judged(measure(looser, 6000), replace(looser, agreed_by=["owner 1", second])) == ["failing"]
    assert judged(measure(looser, 6000), replace(looser, agreed_by=["owner 1", "owner 2"])) == []


@pytest.mark.parametrize("kind", DISASTER_RECOVERY_KINDS)
def test_disaster_recovery_is_refused_as_evidence(kind):
    with pytest.raises(e.InvalidEvidence, match="DR-1 is disaster recovery"):
        sealed(plan=replace(GOOD.plan, steps=[*GOOD.plan.steps, e.PlannedStep("DR-1", kind)]))
    with pytest.raises(e.InvalidEvidence, match="DR-1 is disaster recovery"):
        sealed(steps=[*GOOD.steps, e.StepResult("DR-1", kind, "passed")])


def test_the_restart_and_rollback_steps_are_still_demanded():
    kept = [step for step in GOOD.plan.steps if step.kind not in ("restart", "rollback")]
    with pytest.raises(e.InvalidEvidence, match=r"E2E-09 \(restart\), E2E-13 \(rollback\), LOAD-06"):
        check_plan(1, replace(GOOD.plan, steps=kept))


def test_the_page_plots_each_series_and_keeps_text_as_text():
    series = [e.Series('"><i>', "ms", [(0, 0), (2000, 400), (4000, 200)]), e.Series("One", "ms", [(5, 0)])]
    page = render_report(passing_report(hardware="<script>", series=[*series, e.Series("None", "ms", [])]))
    lines = re.findall(r'<polyline points="(.*?)"', page)
    assert len(lines) == 2
    assert lines[0].split()[1:] == ["64.0,190.0", "257.0,10.0", "450.0,100.0"]
    assert "&lt;script&gt;" in page
    assert not re.search(r'<script|"><i>|src=|https?:', page)
    assert "Complete:" in page
    assert "Failed or unfinished" in render_report(passing_report(steps=[]))


@pytest.mark.parametrize("commit", ["unknown", " Unknown ", "", "0123abc+modified"])
def test_a_run_of_code_that_nobody_can_name_is_no_evidence(commit):
    assert unmet(commit=commit) == {"commit": "failing"}


@pytest.mark.parametrize("version", ["1", phase2.VERSION])
@pytest.mark.parametrize(
    "eased",
    [
        {"lease_seconds": 3600},
        {"booking_lease_seconds": 3600},
        {"site_lease_seconds": 3600},
        {"port_timeout_seconds": 16},
        {"races": 1},
        {"races": "many"},
        {"longest_fault_seconds": 13},
    ],
    ids=str,
)
def test_a_run_with_an_easier_setting_is_no_evidence(version, eased):
    def faults(settings):
        report = passing_report(phase=2, newest=version == phase2.VERSION)
        checks = judge(replace(report, plan=replace(report.plan, version=version, settings=settings)))
        return {check.name: check.detail for check in checks if check.standing != "present"}

    [(name, value)] = eased.items()
    assert faults(phase2.FULL) == {}
    assert faults(phase2.FULL | eased)["configuration"].startswith(f"{name} is {value}, and must be ")


@pytest.mark.parametrize("plan", [phase1, phase2])
def test_the_gate_bounds_every_setting_that_could_ease_a_full_run(plan):
    required = REQUIREMENTS[plan.PHASE]
    harmless = {"seed", "backlog_rate"}
    assert plan.FULL.keys() <= {*harmless, *required.bounds, *required.least_load_of(plan.VERSION)}


def test_what_a_later_plan_added_is_asked_only_of_its_own_reports(monkeypatch):
    known = REQUIREMENTS[1]
    added = {"thresholds": known.thresholds | {"new_ms": (5, "")}, "since": known.since | {"new_ms": 3}}
    monkeypatch.setitem(REQUIREMENTS, 1, dataclasses.replace(known, **added))

    def is_evidence(version):
        return is_complete(replace(GOOD, plan=replace(GOOD.plan, version=version, settings=phase1.FULL)))

    assert [version for version in ("1", "2", "3", "4", "draft") if is_evidence(version)] == ["1", "2"]


def test_the_page_says_how_a_threshold_was_measured():
    document = sealed(methods={"apply_p95_ms": "Timed in the adapter"})
    assert "Timed in the adapter" in render_report(open_report(document, key=""))
    assert b"methods" not in sealed()
