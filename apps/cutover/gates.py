"""The evidence gate: whether a scope has shown, and both approvers agreed, that a phase is complete."""

from contextlib import suppress
from dataclasses import dataclass

from apps.core.access.models import operator_name
from apps.core.errors import BridgeError
from apps.core.models import Scope, Side
from apps.cutover.models import Evidence
from timetabler_bridge.evidence import InvalidEvidence, Report
from timetabler_bridge.evidence.checks import Check, judge

APPROVALS = "Approvals"
MAX_NAMED = 8


class GateClosed(BridgeError):
    """The phase's evidence is incomplete, failing or not yet approved."""

    code = "gate_closed"


@dataclass(frozen=True)
class GateStatus:
    evidence: Evidence | None
    checks: list[Check]
    sandbox: bool

    @property
    def unmet(self) -> list[Check]:
        return [check for check in self.checks if check.standing != "present"]

    @property
    def faults(self) -> list[Check]:
        """What is wrong with the report itself. Until there is nothing, it cannot be approved."""
        return [check for check in self.unmet if check.group != APPROVALS]

    @property
    def report(self) -> Report | None:
        return report_of(self.evidence) if self.evidence else None

    @property
    def state(self) -> str:
        return "skipped" if self.sandbox else "closed" if self.unmet else "open"


def deciding_evidence(scope: Scope, phase: int) -> Evidence | None:
    """The `full` run that ended last. Importing an older, better report therefore changes nothing."""
    reports = Evidence.objects.filter(scope=scope, phase=phase, profile="full")
    return reports.order_by("finished_at", "pk").last()


def gate_status(scope: Scope, phase: int) -> GateStatus:
    evidence = deciding_evidence(scope, phase)
    missing = Check("Run", "report", "missing", f"No report of a full phase {phase} run has been imported")
    return GateStatus(evidence, checks_of(evidence) if evidence else [missing], scope.sandbox)


def report_of(evidence: Evidence) -> Report | None:
    """Give nothing for a report whose seal is broken. Its checks say so."""
    with suppress(InvalidEvidence):
        return evidence.open()
    return None


def checks_of(evidence: Evidence) -> list[Check]:
    try:
        return [*_approval_checks(evidence), *judge(evidence.open())]
    except InvalidEvidence as error:
        return [Check("Run", "seal", "failing", str(error))]


def require_gate(scope: Scope, phase: int) -> None:
    """Refuse unless the phase is proved and approved. Call it under Resource Booking's flags lock."""
    status = gate_status(scope, phase)
    if status.state == "closed":
        raise refusal(f"The phase {phase} gate is closed", status.unmet)


def refusal(headline: str, unmet: list[Check]) -> GateClosed:
    named = [f"{check.name} is {check.standing} ({check.group.lower()})" for check in unmet[:MAX_NAMED]]
    more = f", and {len(unmet) - MAX_NAMED} more" if len(unmet) > MAX_NAMED else ""
    return GateClosed(f"{headline}: {', '.join(named)}{more}.", unmet=len(unmet))


def _approval_checks(evidence: Evidence) -> list[Check]:
    approvals = evidence.approvals.select_related("approver__identity")
    given = {
        each.side: f"{operator_name(each.approver)}, {each.approved_at:%F %T %Z}: {each.reason}"
        for each in approvals
    }
    return [
        Check(APPROVALS, side, "present" if side in given else "missing", given.get(side, ""))
        for side in Side.values
    ]
