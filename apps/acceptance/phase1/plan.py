"""The Phase 1 plan, and the report that a run of it leaves."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from msgspec.structs import replace

from apps.acceptance.checker.invariants import check
from apps.acceptance.errors import AcceptanceError
from apps.acceptance.folder import Folder
from apps.acceptance.phase1 import end_to_end, figures, load
from apps.acceptance.runner import Record, Run, Step
from apps.acceptance.target import Target
from timetabler_bridge import evidence

PHASE, VERSION = 1, "1"
FULL = {"seed": 1, "backlog_rate": 100} | evidence.REQUIREMENTS[PHASE].least_load
QUICK = FULL | {
    "booking_seconds": 2,
    "steady_seconds": 3,
    "burst_size": 80,
    "restart_seconds": 4,
    "backlog_size": 150,
    "stability_seconds": 3,
}
PROFILES = {"quick": QUICK, "full": FULL}
LIMITS = [
    *evidence.standard_limits(PHASE),
    evidence.Limit("memory_growth_per_mille", 100),
    evidence.Limit("steady_overrun_per_mille", 100),
]


def finish(run: Run) -> None:
    """Check before reconciling, so that nothing could mend what the checker should see."""
    run.check(list(run.clients))
    with ThreadPoolExecutor() as pool:
        list(pool.map(run.reconcile, run.clients))
    run.note(compared=sum(len(facts.booking.mirrors) for facts in run.facts.values()))


FINAL = Step("FINAL", "end_to_end", "Every scope checked and reconciled", finish)
STEPS = [load.PROVISION, *end_to_end.STEPS, *load.STEPS, FINAL]


def run_plan(
    target: Target, folder: Folder, record: Record, steps: Sequence[Step] = STEPS
) -> evidence.Report:
    run = Run(target, folder, record, check)
    if any(side.scopes_with_reverse_delivery for side in run.before):
        raise AcceptanceError("Reverse delivery is on in a scope that has not been cut over. Turn it off.")
    run.execute(steps)
    return _report(run)


def _report(run: Run) -> evidence.Report:
    samples, plan = figures.timings(run), run.record.plan
    taken = {
        result.id: replace(
            result, figures=result.figures | figures.step_figures(result.id, samples, run.told)
        )
        for result in run.results
    }
    steps = {s.id: taken.get(s.id, evidence.StepResult(s.id, s.kind, "not_run")) for s in plan.steps}
    measured = figures.measured(run, samples, {id: step.figures for id, step in steps.items()})
    recovery = [step for step in steps.values() if step.kind in ("restart", "rollback")]
    results = {step.result for step in recovery}
    return evidence.Report(
        phase=PHASE,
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
        thresholds=[evidence.measure(limit, measured.get(limit.name)) for limit in plan.thresholds],
        reconciliation=evidence.Reconciliation(
            filtered=False, compared=steps[FINAL.id].figures.get("compared", 0), findings=dict(run.findings)
        ),
        rollback=evidence.RollbackReadiness(
            "failed" if "failed" in results else "not_run" if "not_run" in results else "passed",
            ", ".join(f"{step.id} {step.result}" for step in recovery),
        ),
        series=figures.series(run),
    )
