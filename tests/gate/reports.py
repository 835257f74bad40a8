"""Made-up completion reports."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from timetabler_bridge import evidence as e
from timetabler_bridge.evidence.checks import measure
from timetabler_bridge.evidence.requirements import REQUIREMENTS, standard_limits
from timetabler_bridge.evidence.seal import seal_report

BEGAN = datetime(2024, 1, 8, 9, tzinfo=UTC)


def passing_report(run_id="run-1", day=0, phase=1, newest=False, **changes):
    """Its plan is of version 1. With `newest`, it has the steps and invariants that came later too."""
    required, began = REQUIREMENTS[phase], BEGAN + timedelta(days=day)
    required = required if newest else required.of_version("1")
    steps = [e.PlannedStep(id, kind) for id, kind in required.steps.items()]
    report = e.Report(
        phase=phase,
        profile="full",
        run_id=run_id,
        environment="staging",
        commit="0123abc",
        hardware="2 cores",
        plan=e.Plan("1", began, steps, standard_limits(phase), required.least_load),
        started_at=began,
        finished_at=began + timedelta(minutes=30),
        steps=[e.StepResult(step.id, step.kind, "passed", figures={"change_sets": 3}) for step in steps],
        invariants=[e.InvariantResult(name, "passed") for name in required.invariants],
        thresholds=[measure(limit, limit.limit) for limit in standard_limits(phase)],
        suites=[e.SuiteResult(side, "passed", passed=10) for side in ("timetabler", "booking")],
        reconciliation=e.Reconciliation(filtered=False, compared=40),
        rollback=e.RollbackReadiness("passed"),
        series=[
            e.Series("Commit to mirror", "ms", [(second * 1000, 40 + second % 17) for second in range(180)]),
            e.Series("Lag", "change sets", [(0, 0), (5000, 2000), (60_000, 0)]),
        ],
    )
    return replace(report, **changes)


def sealed(run_id="run-1", key="", **changes):
    return seal_report(passing_report(run_id, **changes), key=key)
