"""Importing, exporting and approving completion reports."""

from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from apps.core.access.models import operator_name, scopes_for
from apps.core.audit import Operator, audit
from apps.core.errors import BridgeError, Invalid, NotAllowedNow
from apps.core.flags import lock_flags
from apps.core.models import Scope, Side
from apps.cutover import gates
from apps.cutover.models import Approval, Evidence
from timetabler_bridge.evidence import InvalidEvidence
from timetabler_bridge.evidence.seal import digest_of, open_report

MAX_CLOCK_SKEW = timedelta(minutes=10)


class NotAnApprover(BridgeError):
    """This person may not give this approval."""

    code = "not_an_approver"
    status = 403


def import_evidence(*, scope: Scope, document: bytes, by: Operator) -> Evidence:
    """Keep a sealed report, passing or not. Importing it again changes nothing."""
    try:
        report = open_report(document, key=settings.BRIDGE_EVIDENCE_KEY)
    except InvalidEvidence as error:
        raise Invalid("file", str(error)) from None
    if report.finished_at > timezone.now() + MAX_CLOCK_SKEW:
        raise Invalid("file", "The run ends in the future, so it would outrank every later one.")
    digest = digest_of(report)
    columns = {name: getattr(report, name) for name in ("phase", "profile", "run_id", "finished_at")}
    with transaction.atomic():
        lock_flags(scope, Side.BOOKING, exclusive=True)
        of_this_run = Evidence.objects.filter(scope=scope, run_id=report.run_id)
        stored = set(of_this_run.values_list("digest", flat=True))
        if digest not in stored and stored - {digest_of(replace(report, suites=[]))}:
            raise Invalid(
                "file", "Another report of this run is stored. It can only gain test results, once."
            )
        defaults = {**columns, "document": document, "imported_by": by.name}
        evidence, created = Evidence.objects.get_or_create(scope=scope, digest=digest, defaults=defaults)
        if created:
            _audit(evidence, "evidence.import", by)
    return evidence


def export_evidence(*, evidence: Evidence, by: Operator) -> bytes:
    """Give the file as it came. Approvals stay behind: each site's approvers give their own."""
    with transaction.atomic():
        _audit(evidence, "evidence.export", by)
    return bytes(evidence.document)


def approve_evidence(*, evidence: Evidence, side: str, approver: User, reason: str) -> None:
    """Record one side's approval of the report that decides the gate. Repeating it changes nothing."""
    scope = evidence.scope
    permission = f"cutover.approve_for_{side}_evidence"
    if not (approver.has_perm(permission) and scopes_for(approver).contains(scope)):
        raise NotAnApprover(f"{approver} needs the permission {permission} and a grant for {scope}.")
    with transaction.atomic():
        lock_flags(scope, Side.BOOKING, exclusive=True)
        status = gates.gate_status(scope, evidence.phase)
        if status.evidence != evidence:
            raise NotAllowedNow(
                f"Only the newest report of a full phase {evidence.phase} run can be approved."
            )
        if status.faults:
            raise gates.refusal(f"The phase {evidence.phase} report cannot be approved", status.faults)
        given = dict(evidence.approvals.values_list("side", "approver"))
        if given.get(side) == approver.pk:
            return
        if side in given:
            raise NotAllowedNow(f"Phase {evidence.phase} is approved for {Side(side).label} already.")
        if approver.pk in given.values():
            raise NotAnApprover("The two approvals must come from two different people.")
        Approval.objects.create(evidence=evidence, side=side, approver=approver, reason=reason)
        _audit(evidence, "evidence.approve", Operator(operator_name(approver), reason), owner_of=side)


def _audit(evidence: Evidence, action: str, by: Operator, **details: object) -> None:
    audit(evidence.scope, Side.BOOKING, action, evidence, by=by, digest=evidence.digest, **details)
