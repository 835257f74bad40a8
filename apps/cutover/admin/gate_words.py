"""A gate in an operator's words. Each sentence names its phase."""

from apps.core.models import Side
from apps.cutover.gates import APPROVALS, GateStatus
from timetabler_bridge.evidence.checks import Check

MAX_UNMET_NAMED = 4
NAMES = {
    **{(APPROVALS, side.value): f"the approval for {side.label}" for side in Side},
    **{("Test suites", side.value): f"{side.label}'s test suite" for side in Side},
    ("Run", "report"): "the report of a full run",
    ("Reconciliation", "reconciliation"): "the final reconciliation",
    ("Rollback readiness", "rollback"): "the rehearsal of a rollback",
}
PATTERNS = {
    "Run": "the run's {}",
    "Steps": "step {}",
    "Invariants": "the invariant {}",
    "Thresholds": "the threshold {}",
}


def name_of(check: Check) -> str:
    return NAMES.get((check.group, check.name)) or PATTERNS.get(check.group, "{}").format(check.name)


def summary_of(phase: int, gate: GateStatus) -> str:
    """Faults in the report come before its approvals, which nobody can give until those are mended."""
    if gate.sandbox:
        return f"Phase {phase} needs no evidence in a sandbox."
    if not gate.unmet:
        return f"Phase {phase} is proved, and approved for both sides."
    if not (unmet := gate.faults):
        sides = " and ".join(Side(check.name).label for check in gate.unmet)
        return f"Phase {phase} is closed: it awaits approval for {sides}."
    named = ", ".join(f"{name_of(check)} is {check.standing}" for check in unmet[:MAX_UNMET_NAMED])
    more = f", and {len(unmet) - MAX_UNMET_NAMED} more" if unmet[MAX_UNMET_NAMED:] else ""
    return f"Phase {phase} is closed: {named}{more}."
