"""A gate in an operator's words. Each sentence names its phase."""

import re

from django.utils.text import capfirst

from apps.core.models import Side
from apps.cutover.gates import APPROVALS, GateStatus
from apps.cutover.releases import deployed_commit, is_deployed
from timetabler_bridge.commits import is_release
from timetabler_bridge.evidence import Report
from timetabler_bridge.evidence.checks import Check, is_joint
from timetabler_bridge.evidence.requirements import REQUIREMENTS

MAX_UNMET_NAMED = 4
NAMES = {
    **{(APPROVALS, side.value): f"the approval for {side.label}" for side in Side},
    **{("Test suites", side.value): f"{side.label}'s test suite" for side in Side},
    ("Run", "report"): "the report of a full run",
    ("Run", "configuration"): "the run's settings",
    ("Run", "commit"): "the run's release",
    ("Reconciliation", "reconciliation"): "the final reconciliation",
    ("Rollback readiness", "rollback"): "the rehearsal of a rollback",
}
PATTERNS = {
    "Run": "the run's {}",
    "Steps": "step {}",
    "Invariants": "the invariant {}",
    "Thresholds": "the threshold {}",
}
COMPLAINTS = {
    ("Run", "configuration"): "a setting made the run easier than the standard one",
    ("Run", "commit"): "the run was of unknown or uncommitted code",
}


def name_of(check: Check) -> str:
    return NAMES.get((check.group, check.name)) or PATTERNS.get(check.group, "{}").format(check.name)


def title_of(check: Check) -> str:
    """Put what an invariant or a threshold means before its name."""
    for required in REQUIREMENTS.values():
        if check.group == "Invariants" and check.name in required.invariants:
            return f"{required.invariants[check.name]} ({check.name})"
        if check.group == "Thresholds" and check.name in required.thresholds:
            return f"{required.thresholds[check.name][1]} ({check.name})"
    return capfirst(name_of(check))


def complaint_of(check: Check) -> str:
    return COMPLAINTS.get((check.group, check.name)) or f"{name_of(check)} is {check.standing}"


def summary_of(phase: int, gate: GateStatus) -> str:
    """Faults in the report come before its approvals, which nobody can give until those are mended."""
    if gate.sandbox:
        return f"Phase {phase} needs no evidence in a sandbox."
    if not gate.unmet:
        return f"Phase {phase} is proved, and approved for both sides."
    if not (unmet := gate.faults):
        sides = " and ".join(Side(check.name).label for check in gate.unmet)
        return f"Phase {phase} is closed: it awaits approval for {sides}."
    named = ", ".join(map(complaint_of, unmet[:MAX_UNMET_NAMED]))
    more = f", and {len(unmet) - MAX_UNMET_NAMED} more" if unmet[MAX_UNMET_NAMED:] else ""
    return f"Phase {phase} is closed: {named}{more}."


def release_of(report: Report) -> str:
    """Set the release that a report tested beside the deployed one. A difference is for its approvers."""
    tested, deployed = (
        re.sub(r"^([0-9a-f]{12})[0-9a-f]{28}", r"\1", commit) for commit in (report.commit, deployed_commit())
    )
    if is_deployed(report.commit):
        return f"The run tested release {tested}, which is the one deployed here."
    if is_release(deployed):
        return f"The run tested release {tested}, but {deployed} is deployed here."
    return f"The run tested release {tested}, and it cannot be told whether that runs here ({deployed})."


def agreed_limits_of(report: Report) -> list[str]:
    """Name each limit that is looser than the standard, so that nobody approves one unawares."""
    standard = REQUIREMENTS[report.phase].thresholds
    return [
        f"{' and '.join(limit.agreed_by)} agreed to a limit of {limit.limit:,} for "
        f"“{standard[limit.name][1]}” ({limit.name}). The standard is {standard[limit.name][0]:,}."
        for limit in report.plan.thresholds
        if limit.name in standard and limit.limit > standard[limit.name][0] and is_joint(limit.agreed_by)
    ]
