"""One run: read the whole snapshot, note what looks wrong, and only then judge and repair it."""

from collections.abc import Sequence
from itertools import chain

import structlog
from django.db import transaction
from django.utils import timezone

from apps.adapter.change_sets import lock_cursor
from apps.adapter.queries import applied_sequence
from apps.booking.catalogue.lookalikes import report_lookalikes
from apps.booking.models import Mirror
from apps.core.alerts import raise_alert, resolve_alert
from apps.core.audit import audit
from apps.core.errors import BridgeError, NotAllowedNow
from apps.core.flags import lock_flags, read_flags
from apps.core.models import Alert, Scope, Side
from apps.core.ports import timetabler
from apps.core.telemetry import tracing
from apps.reconciliation.comparison import Fact, compare, in_batches
from apps.reconciliation.models import Finding, Run
from apps.reconciliation.open_work import judge_open_work
from apps.reconciliation.owners import judge_owners, owner_batches
from apps.reconciliation.repair import REFRESHED, repair_findings, repair_mirrors
from apps.reconciliation.snapshot import facts_at
from apps.reconciliation.worksheet import Worksheet, open_worksheet
from timetabler_bridge.references import OccurrenceRef

log = structlog.get_logger(__name__)

FAILED_ALERT = "reconciliation_failed"


class SourceBehind(BridgeError):
    """Timetabler's stream is shorter than what has been applied from it."""

    code = "source_behind"


def perform(run: Run) -> Run:
    """Carry out a run, and record how it ended. If the snapshot fails, nothing is named or changed."""
    try:
        with tracing.span("reconciliation.run", scope=run.scope.key, run=run.pk, action=run.action):
            _perform(run)
            tracing.annotate(watermark=run.watermark, compared=run.compared, findings=run.divergence)
    except Exception as error:
        fail(run, error.code if isinstance(error, BridgeError) else type(error).__name__)
        raise
    log.info("reconciled", scope=run.scope.key, run=run.pk, action=run.action, **counts_of(run))
    return run


def fail(run: Run, error: str) -> None:
    with transaction.atomic():
        Run.objects.filter(pk=run.pk).update(state=Run.State.FAILED, error=error, finished_at=timezone.now())
        warning = Alert.Severity.WARNING
        raise_alert(run.scope, Side.BOOKING, FAILED_ALERT, severity=warning, run=run.pk, error=error)


def counts_of(run: Run) -> dict[str, int]:
    """Give the published summary, whose keys are fixed. Ambiguous and stuck work counts as stale."""
    stale = run.stale + run.ambiguous + run.stuck
    return {"watermark": run.watermark or 0, "missing": run.missing, "stale": stale, "orphaned": run.orphaned}


def _perform(run: Run) -> None:
    scope = run.scope
    watermark = _fix_watermark(run)
    if run.action == Run.Action.UNDO_SEED:
        _refuse_undoing_bookings(scope, watermark)
    with open_worksheet() as sheet:
        # This look takes no lock, so a healthy mirror never holds up the adapter. Suspects are judged later.
        for facts in in_batches(facts_at(scope, watermark)):
            sheet.note(facts, [fact for fact, _ in compare(scope, facts, later=range(0))])
            run.compared += len(facts)
            run.save(update_fields=["compared", "progressed_at"])
        sheet.suspect_unseen(scope)
        for facts in sheet.suspects():
            _judge_suspects(run, facts, watermark)
        if read_flags(scope, Side.BOOKING).seeded:
            _check_reservations(run, sheet)
    with transaction.atomic(durable=True):
        if run.action == Run.Action.SEED:
            _move_cursor(run, watermark)
        elif run.action != Run.Action.UNDO_SEED:
            _record(run, _unfinished_seed(scope))
        run.state, run.error, run.finished_at = Run.State.COMPLETE, "", timezone.now()
        run.save()
        resolve_alert(scope, Side.BOOKING, FAILED_ALERT)
        report_lookalikes(scope)  # A pair may be older than this check, or its last booking may have ended.


def _refuse_undoing_bookings(scope: Scope, watermark: int) -> None:
    """A booking keeps the version and token of an edit, so its next request would overwrite that unseen."""
    ahead = Mirror.objects.filter(scope=scope, aggregate_type="activity", sequence__gt=watermark)
    if ahead.filter(aggregate_id__startswith=OccurrenceRef.prefix).exists():
        raise NotAllowedNow(
            "This seed has already updated bookings, so it cannot be undone. Run the seed again."
        )


def _check_reservations(run: Run, sheet: Worksheet) -> None:
    """Open work comes first, since ending it frees its owners for their own repairs."""
    owners = (judge_owners(run.scope, batch) for batch in owner_batches(run.scope, sheet))
    for findings in chain(judge_open_work(run.scope), owners):
        with transaction.atomic(durable=True):
            _record(run, findings)
        if run.action == Run.Action.REPAIR:
            repair_findings(run, findings)


def _record(run: Run, findings: Sequence[Finding]) -> None:
    for finding in findings:
        finding.run = run
        setattr(run, finding.kind, getattr(run, finding.kind) + 1)
    Finding.objects.bulk_create(findings)
    run.save()


def _fix_watermark(run: Run) -> int:
    """Compare at what has been applied, so that lag is not drift. Only a seed goes further."""
    applied = applied_sequence(run.scope)
    source = timetabler().status(run.scope.key).source_sequence
    if source < applied:
        raise SourceBehind(
            f"Change set {applied} has been applied here, but Timetabler's stream ends at {source}. "
            "If its database was restored from a backup, run `recover`.",
            applied_sequence=applied,
            source_sequence=source,
        )
    watermark = source if run.action == Run.Action.SEED else applied
    run.state, run.watermark, run.source_sequence = Run.State.RUNNING, watermark, source
    run.save()
    return watermark


def _judge_suspects(run: Run, suspects: Sequence[Fact], watermark: int) -> None:
    """Judge a batch while no change set can be applied. Findings, repairs and audit commit together."""
    scope = run.scope
    with transaction.atomic(durable=True):
        lock_flags(scope, Side.BOOKING)
        # A seed that was interrupted has left true mirrors ahead of the cursor.
        seeded_to = 0 if run.action == Run.Action.UNDO_SEED else _seeded_to(scope)
        reached = max(lock_cursor(scope).applied_sequence, seeded_to)
        found = compare(scope, suspects, later=range(watermark + 1, reached + 1))
        for _, finding in found:
            finding.repaired = _repairs(run, finding)
        _record(run, [finding for _, finding in found])
        if faulty := [fact for fact, finding in found if finding.repaired]:
            repair_mirrors(scope, faulty)
            details = {"watermark": watermark, "aggregates": [fact.name for fact in faulty]}
            audit(scope, Side.BOOKING, "mirror.repair", run.pk, by=run.by, **details)


def _repairs(run: Run, finding: Finding) -> bool:
    if run.action == Run.Action.REFRESH:
        return finding.cause in REFRESHED
    return run.action != Run.Action.REPORT


def _unfinished_seed(scope: Scope) -> list[Finding]:
    """Each such mirror is true, but together with the rest they show a timetable that never existed."""
    if (seeded_to := _seeded_to(scope)) <= applied_sequence(scope):
        return []
    lock_flags(scope, Side.BOOKING)
    applied = lock_cursor(scope).applied_sequence
    if not (
        ahead := Mirror.objects.filter(scope=scope, sequence__gt=applied, sequence__lte=seeded_to).count()
    ):
        return []
    evidence = {"mirrors_ahead": ahead, "applied_sequence": applied}
    cause = Finding.Cause.UNFINISHED_SEED
    return [Finding.of(cause, "seed", "", source_sequence=seeded_to, evidence=evidence)]


def _seeded_to(scope: Scope) -> int:
    """Take the latest seed's word, not the highest: a restore may have shortened Timetabler's stream."""
    seeds = Run.objects.filter(scope=scope, action=Run.Action.SEED).exclude(watermark=None)
    return seeds.order_by("pk").values_list("watermark", flat=True).last() or 0


def _move_cursor(run: Run, watermark: int) -> None:
    lock_flags(run.scope, Side.BOOKING)
    cursor = lock_cursor(run.scope)
    previous = cursor.applied_sequence
    cursor.applied_sequence = max(previous, watermark)
    cursor.save(update_fields=["applied_sequence"])
    audit(run.scope, Side.BOOKING, "mirror.seed", run.pk, by=run.by, previous=previous, **counts_of(run))
