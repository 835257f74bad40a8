from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import CommandParser

from apps.core.errors import Invalid, or_not_found
from apps.core.management.base import ScopeCommand
from apps.core.models import Scope, Side
from apps.cutover.evidence import approve_evidence, export_evidence, import_evidence
from apps.cutover.gates import deciding_evidence, gate_status
from apps.cutover.models import Evidence
from timetabler_bridge.evidence.requirements import REQUIREMENTS
from timetabler_bridge.evidence.seal import MAX_REPORT_BYTES


class Command(ScopeCommand):
    help = "Import, export or approve a completion report, or show what the evidence gate still lacks."
    side = Side.BOOKING

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["import", "export", "status", "approve"])
        parser.add_argument("file", nargs="?", type=Path, help="The report to import, or a new file for it.")
        parser.add_argument("--phase", type=int, choices=list(REQUIREMENTS), default=1)
        parser.add_argument("--digest", help="The report to approve. To export, the deciding one by default.")
        parser.add_argument("--owner-of", choices=Side.values, help="The side that you approve for.")

    def run(self, action: str, file: Path, phase: int, digest: str | None, **options: Any) -> object:
        scope = self.scope
        needs = {"status": [], "approve": ["digest", "owner_of", "operator", "reason"]}.get(action, ["file"])
        for name in needs:
            if not self.options[name]:
                raise Invalid(name.replace("_", "-"), f"Is needed to {action}")
        by = self.by
        try:
            if action == "import":
                with file.open("rb") as source:
                    document = source.read(MAX_REPORT_BYTES + 1)
                phase = import_evidence(scope=scope, document=document, by=by).phase
            elif action == "export":
                evidence = _find(scope, phase, digest)
                with file.open("xb") as output:
                    output.write(export_evidence(evidence=evidence, by=by))
                return {"file": str(file), "digest": evidence.digest}
        except OSError as error:
            raise Invalid("file", f"{error.strerror}: {file}") from None
        if action == "approve":
            approver = User.objects.filter(username=by.name).first()
            if approver is None:
                raise Invalid("operator", "Must be the name of a console user")
            evidence = _find(scope, phase, digest)
            approve_evidence(evidence=evidence, side=options["owner_of"], approver=approver, reason=by.reason)
            phase = evidence.phase
        return _status(scope, phase)


def _find(scope: Scope, phase: int, digest: str | None) -> Evidence:
    reports = Evidence.objects.filter(scope=scope)
    evidence = reports.filter(digest=digest).first() if digest else deciding_evidence(scope, phase)
    return or_not_found(evidence, "The scope has no such report.")


def _status(scope: Scope, phase: int) -> dict[str, object]:
    status = gate_status(scope, phase)

    def names(kind: str) -> list[str]:
        return [f"{check.group}: {check.name}" for check in status.unmet if check.standing == kind]

    return {
        "phase": phase,
        "gate": status.state,
        "run_id": status.evidence and status.evidence.run_id,
        "digest": status.evidence and status.evidence.digest,
        "present": len(status.checks) - len(status.unmet),
        "failing": names("failing"),
        "missing": names("missing"),
    }
