"""Repairing mirrors, and bookings on Timetabler's resources. None writes a claim or frees a hold itself."""

from collections.abc import Sequence

from apps.adapter.hold_recovery import LEASE_EXPIRED, holds, settle_hold
from apps.adapter.projection import Sourced, remove_mirrors, write_mirrors
from apps.adapter.workflows import close_due_workflows
from apps.booking.occurrences import timetabled_occurrences
from apps.booking.queries import mirrored_allocations
from apps.core.audit import Operator, audit_alone
from apps.core.errors import NotAllowedNow
from apps.core.models import Scope, Side
from apps.core.ports import PortRefused, timetabler
from apps.outbox.replay import replay_change_set
from apps.reconciliation.comparison import Fact, mirrored_resources
from apps.reconciliation.models import Finding, Run
from timetabler_bridge.references import ActivityRef, owner_of
from timetabler_bridge.states import RESOURCE_TYPES

Cause = Finding.Cause

REFRESHED = (Cause.NO_MIRROR, Cause.OLDER_VERSION, Cause.UNKNOWN_VERSION, Cause.CONTENT, Cause.PROJECTION)
REEMITTED = (
    Cause.NO_CLAIM,
    Cause.UNCAPTURED,
    Cause.CLAIMS,
    Cause.LEDGER_TOKEN,
    Cause.OCCURRENCE,
    Cause.NO_OWNER,
)
REPLAYED = (Cause.DEAD_COMMAND, Cause.LOST_COMMAND, Cause.LOST_CANCELLATION)
SETTLED = (Cause.EXPIRED_HOLD, Cause.UNSETTLED)
REPAIRABLE = (*REEMITTED, *REPLAYED, *SETTLED, Cause.OPEN_WORKFLOW)


def repair_mirrors(scope: Scope, facts: Sequence[Fact]) -> None:
    """Make mirrors say what the snapshot says. The caller holds the adapter's cursor."""
    # Projecting would pass over a row of the wrong sort, such as an allocation whose owner is a room.
    mirrored_allocations(scope).filter(owner__in=[f.name for f in facts if f.key.type != "activity"]).delete()
    not_resources = [fact.name for fact in facts if fact.key.type not in RESOURCE_TYPES]
    mirrored_resources(scope).filter(key__in=not_resources).delete()
    remove_mirrors(scope, [fact.key for fact in facts if fact.member is None])
    write_mirrors(scope, [Sourced(sequence, member) for _, sequence, member in facts if sequence and member])


def repair_findings(run: Run, findings: Sequence[Finding]) -> None:
    """Repair what needs nobody's judgement, and mark each stored finding with what came of it."""
    scope = run.scope
    findings = [finding for finding in findings if finding.cause in REPAIRABLE]
    if not findings:
        return
    # First, because a repair commits on the other side: a crash must not leave one with no record here.
    causes = {str(finding): finding.cause for finding in findings}
    audit_alone(scope, Side.BOOKING, "reconciliation.repair", run.pk, by=run.by, findings=causes)
    _reemit(run, [finding for finding in findings if finding.cause in REEMITTED])
    for finding in findings:
        if finding.cause in REPLAYED:
            replay_change_set(scope=scope, side=Side.BOOKING, sequence=finding.evidence["command"], by=run.by)
        elif finding.cause in SETTLED:
            expired = finding.cause == Cause.EXPIRED_HOLD
            settle_hold(scope, finding.aggregate_id, void_reason=LEASE_EXPIRED if expired else None)
        elif finding.cause == Cause.OPEN_WORKFLOW:
            close_due_workflows(scope, reservation_ids=[finding.aggregate_id])
        else:
            continue
        finding.repaired = True
    Finding.objects.bulk_update(findings, ["repaired", "evidence"])


def restore_activity(*, scope: Scope, id: str, by: Operator) -> None:
    """Approve bringing back an activity that a run found gone with no tombstone. A repeat changes nothing."""
    reports = Finding.objects.filter(run__scope=scope, cause=Cause.NO_ACTIVITY, aggregate_id=id)
    finding, name = reports.order_by("pk").last(), ActivityRef(id)
    if finding is None:
        raise NotAllowedNow(f"No run has found {name} gone with no tombstone. Reconcile first.")
    if not finding.source_version:
        raise NotAllowedNow(f"The outbox has no state of {name} to restore. Write it in Timetabler.")
    audit_alone(scope, Side.BOOKING, "restore.approve", finding, by=by, version=finding.source_version)
    versions = {id: finding.source_version}
    timetabler().reemit(scope.key, versions=versions, restore=True, operator=by.name, reason=by.reason)
    reports.filter(source_version=finding.source_version).update(repaired=True)


def _reemit(run: Run, findings: Sequence[Finding]) -> None:
    """Try them together, since a swap passes only as one reservation, and then one by one."""
    owners = [owner_of(finding.aggregate_id) for finding in findings]
    # A new token would supersede a request that is on its way, and that request emits the owner anyway.
    holding = holds(run.scope).filter(owners__overlap=owners).values_list("owners", flat=True)
    busy = {owner for named in holding for owner in named}
    free = []
    for owner, finding in zip(owners, findings, strict=True):
        if owner in busy:
            finding.evidence["refused"] = "request_in_flight"
        else:
            free.append(finding)
    if free and not _reemit_together(run, free) and len(free) > 1:
        for finding in free:
            _reemit_together(run, [finding])


def _reemit_together(run: Run, findings: Sequence[Finding]) -> bool:
    for evidence in (finding.evidence for finding in findings):
        # An echo only ever raises an occurrence's token, so it could not correct one that was never issued.
        if evidence.get("occurrence_token", 0) > evidence["timetabler_token"]:
            timetabled_occurrences(run.scope).filter(
                pk=evidence["occurrence"], fencing_token=evidence["occurrence_token"]
            ).update(fencing_token=evidence["timetabler_token"])
    versions = {finding.aggregate_id: finding.source_version or 0 for finding in findings}
    try:
        timetabler().reemit(run.scope.key, versions=versions, operator=run.operator, reason=run.reason)
    except PortRefused as refusal:
        if len(findings) == 1:
            findings[0].evidence["refused"] = refusal.code
        return False
    for finding in findings:
        finding.repaired = True
    return True
