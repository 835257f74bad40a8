"""The verdict on a report, derived from its contents every time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from timetabler_bridge.commits import is_release
from timetabler_bridge.evidence import Limit, Report, Result, ThresholdResult
from timetabler_bridge.evidence.requirements import REQUIREMENTS, Requirements, standard_limits

CheckStatus = Literal["present", "failing", "missing"]
STATUS_OF: dict[Result, CheckStatus] = {"passed": "present", "not_run": "missing", "failed": "failing"}
Results = Iterable[tuple[str, Result, str]]  # Each one's name, result and detail.


@dataclass(frozen=True)
class Check:
    """Whether one required piece of evidence is there."""

    group: str
    name: str
    standing: CheckStatus
    detail: str = ""


def measure(limit: Limit, measured: int | None) -> ThresholdResult:
    is_met = measured is not None and measured <= limit.limit
    return ThresholdResult(limit.name, limit.limit, measured, is_met)


def is_joint(agreed_by: list[str]) -> bool:
    """Whether the names are those of at least two people."""
    return len({name.strip().casefold() for name in agreed_by} - {""}) >= 2


def judge(report: Report) -> list[Check]:
    """Say of everything that the phase requires whether it is present, failing or missing."""
    required = REQUIREMENTS[report.phase].of_version(report.plan.version)
    steps = [(step.id, step.result, step.detail) for step in report.steps]
    invariants = [(each.name, each.result, each.detail) for each in report.invariants]
    limits = [*required.thresholds, *(limit.name for limit in report.plan.thresholds)]
    rollback = [("rollback", report.rollback.result, report.rollback.detail)] if report.rollback else []
    return [
        *_run_checks(report, required),
        *_checks("Steps", [step.id for step in report.plan.steps] + list(required.steps), steps),
        *_checks("Invariants", list(required.invariants), invariants),
        *_checks("Reconciliation", ["reconciliation"], _reconciliation_results(report)),
        *_checks("Thresholds", limits, _threshold_results(report)),
        *_checks("Test suites", ["timetabler", "booking"], _suite_results(report)),
        *_checks("Rollback readiness", ["rollback"], rollback),
    ]


def is_correct(report: Report) -> bool:
    """Whether every step, invariant and the reconciliation passed: all that `quick` judges."""
    groups = ("Steps", "Invariants", "Reconciliation")
    return all(check.standing == "present" for check in judge(report) if check.group in groups)


def is_complete(report: Report) -> bool:
    """Whether the report is evidence that its phase is complete."""
    return all(check.standing == "present" for check in judge(report))


def _checks(group: str, required: list[str], results: Results) -> Iterator[Check]:
    """Judge every name, required or not, by its worst result: a later pass hides no failure."""
    best_first = sorted(results, key=lambda entry: list(STATUS_OF).index(entry[1]))
    found = {name: Check(group, name, STATUS_OF[result], detail) for name, result, detail in best_first}
    for name in dict.fromkeys([*required, *found]):
        yield found.get(name, Check(group, name, "missing"))


def _run_checks(report: Report, required: Requirements) -> Iterator[Check]:
    eased = [
        f"{name} is {value}, and must be {required.bounds[name]}"
        for name, value in report.plan.settings.items()
        if name in required.bounds and not required.bounds[name].admits(value)
    ]
    light = [
        f"{name} {least}"
        for name, least in required.least_load_of(report.plan.version).items()
        if not isinstance(planned := report.plan.settings.get(name), int) or planned < least
    ]
    for name, holds, rule in (
        ("profile", report.profile == "full", "Only the full profile counts"),
        ("environment", report.environment != "production", "The run is made outside production"),
        ("plan", report.plan.recorded_at <= report.started_at, "The plan is recorded before the run"),
        ("load", not light, f"The plan asks for at least {', '.join(light) or 'the standard load'}"),
        ("configuration", not eased, "; ".join(eased) or "No setting makes the run easier to pass"),
        ("commit", is_release(report.commit), "The run is of a known commit, with no uncommitted edits"),
    ):
        yield Check("Run", name, "present" if holds else "failing", rule)


def _suite_results(report: Report) -> Results:
    for suite in report.suites:
        detail = f"{suite.passed} passed, {suite.failed} failed, {suite.skipped} skipped. {suite.detail}"
        result = suite.result if suite.passed and not suite.skipped else "not_run"
        yield suite.side, "failed" if suite.failed or suite.result == "failed" else result, detail.strip()


def _reconciliation_results(report: Report) -> Results:
    if done := report.reconciliation:
        found = sum(done.findings.values())
        detail = f"{found} findings among {done.compared} compared, {'' if done.filtered else 'un'}filtered"
        result: Result = "failed" if found or done.filtered else "passed" if done.compared else "not_run"
        yield "reconciliation", result, detail


def _threshold_results(report: Report) -> Results:
    standard = {limit.name: limit.limit for limit in standard_limits(report.phase)}
    planned = {limit.name: limit for limit in report.plan.thresholds}
    for each in report.thresholds:
        limit = planned.get(each.name)
        if limit is None or limit.limit != each.limit:
            yield each.name, "failed", "Its limit was not recorded before the run"
        elif limit.limit > standard.get(each.name, limit.limit) and not is_joint(limit.agreed_by):
            detail = f"Its limit is looser than {standard[each.name]}, without joint approval"
            yield each.name, "failed", detail
        elif each.measured is None:
            yield each.name, "not_run", f"Not measured; the limit is {limit.limit}"
        else:
            agreed = f", agreed by {' and '.join(limit.agreed_by)}" if limit.agreed_by else ""
            detail = f"Measured {each.measured}; the limit is {limit.limit}{agreed}"
            yield each.name, "passed" if each.measured <= limit.limit else "failed", detail
