"""The Phase 1 plan, and the report that a run of it leaves."""

from collections.abc import Sequence

from msgspec.structs import replace

from timetabler_bridge import evidence
from timetabler_bridge.acceptance.checker.invariants import check
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.folder import Folder
from timetabler_bridge.acceptance.phase1 import end_to_end, figures, impact, load
from timetabler_bridge.acceptance.phase1.boundary import boundary
from timetabler_bridge.acceptance.reports import compile_report
from timetabler_bridge.acceptance.runner import FINAL, Record, Run, Step
from timetabler_bridge.acceptance.target import Target
from timetabler_bridge.evidence.requirements import REQUIREMENTS, standard_limits
from timetabler_bridge.launcher.output import console

PHASE, VERSION, BROKERS = 1, "2", 1
FULL = {"seed": 1, "backlog_rate": 50} | REQUIREMENTS[PHASE].least_load_of(VERSION)
QUICK = FULL | {
    "limit_divisor": 20,
    "booking_seconds": 2,
    "impact_windows": 2,
    "impact_window_seconds": 1,
    "steady_seconds": 3,
    "burst_size": 80,
    "restart_seconds": 4,
    "backlog_size": 150,
    "backlog_rate": 100,
    "stability_seconds": 3,
}
PROFILES = {"quick": QUICK, "full": FULL}
LIMITS = [
    *standard_limits(PHASE),
    evidence.Limit("memory_growth_per_mille", 100),
    evidence.Limit("steady_overrun_per_mille", 100),
]
STEPS = [
    Step("PROVISION", "provision", "A campus to work on", load.provision, checked=False),
    *end_to_end.STEPS,
    Step("LOAD-01", "load", "The booking API alone", load.baseline, checked=False),
    Step("LOAD-02", "load", "Steady writes from the API and the engine", load.steady),
    Step("LOAD-03", "load", "A burst", load.burst),
    Step("LOAD-05", "load", "Bookings beside many writers, with the integration off and on", impact.compare),
    # Straight after the burst, this would make one long stretch of full CPU out of two short ones.
    Step("LOAD-04", "load", "Change sets at, and one over, each limit", boundary),
    Step("LOAD-06", "restart", "The publisher and consumers killed under load", load.kills),
    Step("LOAD-07", "load", "A backlog drained", load.backlog),
    Step("LOAD-08", "load", "Stability", load.stability, checked=False),
    FINAL,
]


def run_plan(
    target: Target, folder: Folder, record: Record, steps: Sequence[Step] = STEPS
) -> evidence.Report:
    run = Run(target, folder, fitted(record, target), check)
    if any(side.scopes_with_reverse_delivery for side in run.before):
        raise AcceptanceError("Reverse delivery is on in a scope that has not been cut over. Turn it off.")
    run.execute(steps)
    return _report(run)


def fitted(record: Record, target: Target) -> Record:
    """Record the release that E2E-13 goes back to. With none, the report must not claim that it did."""
    if target.previous_release:
        return record.with_settings(previous_release=target.previous_release)
    console.print(
        "This run cannot go back to the previous release, so it cannot open the gate. That needs a checkout "
        "with its whole history, or a site's `previous_release` with a `deploy` command.",
        style="yellow",
    )
    return record.with_settings(release_rollbacks=0)


def _report(run: Run) -> evidence.Report:
    samples = figures.timings(run)
    taken = [
        replace(result, figures=result.figures | figures.step_figures(result.id, samples, run.told))
        for result in run.results
    ]
    measured = figures.measured(run, samples, {step.id: step.figures for step in taken})
    return compile_report(run, PHASE, taken, measured, figures.series(run), figures.methods(run))
