"""Sealing a run's report, and telling the user whether it passed."""

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace
from rich.console import Console
from rich.table import Table

from timetabler_bridge import evidence
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.runner import FINAL, Run
from timetabler_bridge.acceptance.suites import read_suites
from timetabler_bridge.evidence.checks import is_complete, is_correct, judge, measure
from timetabler_bridge.evidence.page import render_report
from timetabler_bridge.evidence.seal import open_report, seal_report

REPORT, WITH_SUITES = "report", "report-with-suites"
KEY_VARIABLE = "BRIDGE_EVIDENCE_KEY"


def compile_report(
    run: Run,
    phase: int,
    taken: Sequence[evidence.StepResult],
    measured: Mapping[str, int | None],
    series: list[evidence.Series],
    methods: Mapping[str, str],
) -> evidence.Report:
    plan = run.record.plan
    steps = {s.id: evidence.StepResult(s.id, s.kind, "not_run") for s in plan.steps}
    steps |= {step.id: step for step in taken if step.id in steps}
    recovery = [step for step in steps.values() if step.kind in ("restart", "rollback")]
    results = {step.result for step in recovery}
    return evidence.Report(
        phase=phase,
        profile=run.record.profile,
        run_id=run.id,
        environment=run.before[0].environment,
        commit=run.record.commit,
        hardware=run.target.hardware,
        plan=plan,
        started_at=run.started_at,
        finished_at=datetime.now(UTC),
        steps=list(steps.values()),
        invariants=run.invariant_results(),
        thresholds=[measure(limit, measured.get(limit.name)) for limit in plan.thresholds],
        reconciliation=evidence.Reconciliation(
            filtered=False, compared=steps[FINAL.id].figures.get("compared", 0), findings=dict(run.findings)
        ),
        rollback=evidence.RollbackReadiness(
            "failed" if "failed" in results else "not_run" if "not_run" in results else "passed",
            ", ".join(f"{step.id} {step.result}" for step in recovery),
        ),
        series=series,
        methods=dict(methods),
    )


def seal(folder: Folder, report: evidence.Report, name: str = REPORT) -> Path:
    sealed = folder.write(f"{name}.json", seal_report(report, key=os.environ.get(KEY_VARIABLE, "")))
    folder.write(f"{name}.html", render_report(report).encode())
    return sealed


def attach_suites(folder: Folder, *, suites: Path, commit: str) -> evidence.Report:
    """Seal a second report, with the test results that the first one lacks and nothing else changed."""
    sealed = (folder.path / f"{REPORT}.json").read_bytes()
    report = open_report(sealed, key=os.environ.get(KEY_VARIABLE, ""))
    if report.suites:
        raise AcceptanceError("The report holds test results already, and they are never replaced.")
    if commit != report.commit or not commit.isalnum() or commit == "unknown":
        raise AcceptanceError(
            f"The run was of {report.commit}, and this checkout is {commit}. "
            "Test results can be attached only from the same commit, with no edits."
        )
    report = replace(report, suites=read_suites(suites))
    seal(folder, report, WITH_SUITES)
    return report


def has_passed(report: evidence.Report) -> bool:
    return is_complete(report) if report.profile == "full" else is_correct(report)


def summarise(report: evidence.Report, folder: Folder) -> None:
    out = Console(markup=False, highlight=False)
    if report.profile == "full":
        table = Table("Threshold", "Measured", "Limit", "", box=None, pad_edge=False)
        for each in report.thresholds:
            figure = "none" if each.measured is None else str(each.measured)
            table.add_row(each.name, figure, str(each.limit), "met" if each.met else "MISSED")
        out.print(table)
        for check in judge(report):
            if check.standing != "present" and check.group != "Thresholds":
                out.print(f"{check.group}: {check.name} is {check.standing}. {check.detail}")
    out.print(f"Correctness: {'passed' if is_correct(report) else 'FAILED'}")
    verdict = "passed" if has_passed(report) else "FAILED"
    out.print(f"Phase {report.phase}, {report.profile}: {verdict}. Evidence: {folder.path}", soft_wrap=True)
