"""The Phase 1 plan, and the report that a run of it leaves."""

from collections.abc import Sequence

from msgspec.structs import replace

from timetabler_bridge import evidence
from timetabler_bridge.acceptance.checker.invariants import check
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.phase1 import end_to_end, figures, load
from timetabler_bridge.acceptance.reports import compile_report
from timetabler_bridge.acceptance.runner import FINAL, Record, Run, Step
from timetabler_bridge.acceptance.target import Target
from timetabler_bridge.evidence.requirements import REQUIREMENTS, standard_limits

PHASE, VERSION, BROKERS = 1, "1", 1
FULL = {"seed": 1, "backlog_rate": 100} | REQUIREMENTS[PHASE].least_load
QUICK = FULL | {
    "limit_divisor": 20,
    "booking_seconds": 2,
    "steady_seconds": 3,
    "burst_size": 80,
    "restart_seconds": 4,
    "backlog_size": 150,
    "stability_seconds": 3,
}
PROFILES = {"quick": QUICK, "full": FULL}
LIMITS = [
    *standard_limits(PHASE),
    evidence.Limit("memory_growth_per_mille", 100),
    evidence.Limit("steady_overrun_per_mille", 100),
]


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
    samples = figures.timings(run)
    taken = [
        replace(result, figures=result.figures | figures.step_figures(result.id, samples, run.told))
        for result in run.results
    ]
    measured = figures.measured(run, samples, {step.id: step.figures for step in taken})
    return compile_report(run, PHASE, taken, measured, figures.series(run))
