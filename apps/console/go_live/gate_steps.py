"""The steps that open the gates: each phase's report, and then its approvals."""

from collections.abc import Iterator

from django.utils.text import capfirst

from apps.console.go_live.steps import BLOCKED, DONE, SKIPPED, TO_DO, WAITING, Step, Visit
from apps.core.models import Side
from apps.cutover.admin.gate_words import agreed_limits_of, complaint_of, release_of, summary_of
from apps.cutover.gates import APPROVALS, GateStatus
from apps.cutover.models import Evidence, Gate
from timetabler_bridge.evidence import Report
from timetabler_bridge.evidence.requirements import REQUIREMENTS

MAX_FAULTS_SHOWN = 6
AGREED_BY = " --agreed-by NAME" * 2
LOOSER_LIMIT = (
    "If the hardware is the cause, one person from each side may agree to a looser limit. Put it for N and "
    "their names for NAME, and make a new run with this site's BRIDGE_EVIDENCE_KEY set. Its approvers will "
    "see the limit and both names."
)


def gate_steps(visit: Visit, gates: dict[int, GateStatus]) -> Iterator[Step]:
    if visit.scope.sandbox:
        yield Step("Prove and approve both phases", SKIPPED, ["A sandbox needs no evidence."])
        return
    yield from (_report(visit, phase, gate) for phase, gate in gates.items())
    yield from (_approvals(visit, phase, gate) for phase, gate in gates.items())


def _report(visit: Visit, phase: int, gate: GateStatus) -> Step:
    title = f"Import a passing phase {phase} report"
    upload = visit.action(Evidence, "upload", label=f"Upload the phase {phase} report")
    if not gate.evidence:
        advice = "Make both reports outside production, with this site's BRIDGE_EVIDENCE_KEY set:"
        lines = [f"No report of a full phase {phase} run has been imported. {advice}"]
        return Step(title, TO_DO, lines, [upload], ["./bridge accept all --profile full"])
    report, read = gate.report, visit.screen(f"Read the phase {phase} evidence", Gate)
    run = f"The run of {gate.evidence.finished_at:%d %b %Y} ({gate.evidence.run_id})"
    facts = [release_of(report), *agreed_limits_of(report)] if report else []
    if not gate.faults:
        return Step(title, DONE, [f"{run} passed.", *facts], [read])
    missed = _missed(report) if report else {}
    faults = [
        missed.get(check.name) or f"{capfirst(complaint_of(check))}. {check.detail}" for check in gate.faults
    ]
    more = [f"And {len(faults) - MAX_FAULTS_SHOWN} more."] if faults[MAX_FAULTS_SHOWN:] else []
    lines = [f"{run} does not prove the phase.", *facts, *faults[:MAX_FAULTS_SHOWN], *more]
    step = Step(title, BLOCKED, lines, [upload, read])
    # A looser limit is offered only where it would open the gate, and never for a fault of correctness.
    if report and {check.name for check in gate.faults} == missed.keys():
        kept = {limit.name: str(limit.limit) for limit in report.plan.thresholds if limit.agreed_by}
        limits = "".join(f" --limit {name}={n}" for name, n in (kept | dict.fromkeys(missed, "N")).items())
        step.lines.append(LOOSER_LIMIT)
        step.commands = [f"./bridge accept phase{phase} --profile full{limits} \\\n   {AGREED_BY}"]
    return step


def _missed(report: Report) -> dict[str, str]:
    """Describe each figure over its limit that better hardware could mend. A limit of none is not one."""
    standard = REQUIREMENTS[report.phase].thresholds
    return {
        each.name: f"“{standard[each.name][1]}” ({each.name}) was {each.measured:,}, "
        f"over its limit of {each.limit:,}."
        for each in report.thresholds
        if each.name in standard and each.measured and 0 < each.limit < each.measured
    }


def _approvals(visit: Visit, phase: int, gate: GateStatus) -> Step:
    title = f"Approve phase {phase} for both sides"
    if gate.faults or not gate.evidence:
        return Step(title, WAITING, [f"There is no passing phase {phase} report to approve yet."])
    given = [check for check in gate.checks if check.group == APPROVALS and check.standing == "present"]
    lines = [f"Approved for {Side(check.name).label} by {check.detail}" for check in given]
    if not gate.unmet:
        return Step(title, DONE, lines)
    buttons = [
        visit.action(
            Evidence, f"approve_for_{side}", gate.evidence.pk, label=f"Approve phase {phase} for {side.label}"
        )
        for side in (Side(check.name) for check in gate.unmet)
    ]
    lines.append(f"{summary_of(phase, gate)} Two different people must give the two approvals.")
    return Step(title, TO_DO, lines, buttons)
