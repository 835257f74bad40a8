"""Ending holds as Timetabler's receipts say, in a fixed number of statements."""

from collections.abc import Mapping, Sequence

import structlog
from django.db import transaction
from django.utils import timezone

from apps.core.alerts import raise_alert
from apps.core.audit import Operator, audit
from apps.core.db.rows import load_rows
from apps.core.db.sql import JsonRows, require_transaction, run_prepared
from apps.core.models import Scope, Side
from apps.core.telemetry import metrics, tracing
from apps.core.telemetry.refusals import count_refusal
from apps.ledger.models import Reservation
from timetabler_bridge.reservations import ReservationOutcome

log = structlog.get_logger(__name__)

State = Reservation.State
CONTRADICTION_ALERT = "receipt_contradicts_ledger"
AUTHORITY = "reservation authority"

LOCK_RESERVATIONS = """
    SELECT {columns} FROM ledger_reservation WHERE key = ANY(%s::text[]) AND scope_id + 0 = %s
    ORDER BY fencing_token FOR NO KEY UPDATE
"""
# It locks every owner, and returns those that have not been confirmed at a higher token already.
ADVANCE_OWNERS = """
    INSERT INTO ledger_ownership AS old (scope_id, owner, fencing_token)
    SELECT %s, owner, token FROM json_to_recordset(%s) AS (owner text, token bigint) ORDER BY owner
    ON CONFLICT ON CONSTRAINT ownership_once DO UPDATE SET fencing_token = excluded.fencing_token
    WHERE old.fencing_token < excluded.fencing_token
    RETURNING owner
"""
# A claim that its owner has already stays as it is. That is most of a term that moves by a week, and
# confirming a claim is the ledger's dearest step. A window finds them, with no join to be misplanned.
COMPARE_CLAIMS = """
    SELECT coalesce(array_agg(id) FILTER (WHERE NOT is_held AND is_alone), '{}'),
        coalesce(array_agg(id) FILTER (WHERE is_held AND is_alone), '{}')
    FROM (
        SELECT id, is_held, bool_and(is_held) OVER alike = bool_or(is_held) OVER alike AS is_alone
        FROM json_to_recordset(%s) AS winner (owner text, hold bigint), LATERAL (
            SELECT id, resource_id, during, holder, hold_id IS NOT NULL AS is_held FROM ledger_claim
            WHERE scope_id = %s AND owner = winner.owner AND coalesce(hold_id, winner.hold) = winner.hold
            OFFSET 0
        ) claim
        WINDOW alike AS (PARTITION BY resource_id, during, owner, holder)
    ) compared
"""
DROP_CLAIMS = "DELETE FROM ledger_claim WHERE id = ANY(%s::bigint[])"
CONFIRM_CLAIMS = "UPDATE ledger_claim SET hold_id = NULL WHERE id = ANY(%s::bigint[])"
CLOSE = """
    WITH dropped AS (DELETE FROM ledger_claim WHERE hold_id = ANY(%(ids)s::bigint[]))
    UPDATE ledger_reservation hold
    SET state = CASE receipt.outcome WHEN 'applied' THEN 'confirmed' ELSE 'released' END,
        outcome = receipt.outcome, reason = receipt.reason, source_sequence = receipt.source_sequence,
        closed_at = statement_timestamp()
    FROM json_to_recordset(%(receipts)s)
        AS receipt (reservation_id text, outcome text, reason text, source_sequence bigint)
    WHERE hold.id = ANY(%(ids)s::bigint[]) AND hold.key || '' = receipt.reservation_id
"""


def close_reservations(scope: Scope, receipts: Sequence[ReservationOutcome]) -> None:
    """Confirm what Timetabler applied and release what it never will. A repeat changes nothing.

    Neither the lease nor the mode is checked: Timetabler has committed, so a late confirmation must land.
    """
    require_transaction()
    by_key = {receipt.reservation_id: receipt for receipt in receipts}
    held = []
    for reservation in load_rows(Reservation, LOCK_RESERVATIONS, [list(by_key), scope.pk]):
        receipt = by_key[reservation.key]
        if reservation.state == State.HELD:
            held.append((reservation, receipt))
        elif (reservation.state == State.CONFIRMED) != (receipt.outcome == "applied"):
            raise_alert(scope, Side.BOOKING, CONTRADICTION_ALERT, reservation.key, outcome=receipt.outcome)
    if not held:
        return
    # They are in order of token, so each owner is left with its highest.
    applied = (each for each, receipt in held if receipt.outcome == "applied")
    if latest := {owner: each for each in applied for owner in each.owners}:
        keys = sorted({each.key for each in latest.values()})
        with tracing.span("ledger.confirm", scope=scope.key, reservation_id=keys[0], reservations=len(keys)):
            _confirm(scope, latest)
    ids, closing = [each.pk for each, _ in held], JsonRows([receipt for _, receipt in held])
    run_prepared(CLOSE, {"ids": ids, "receipts": closing})
    for reservation, receipt in held:
        if receipt.outcome != "applied":
            by = Operator(AUTHORITY, receipt.reason)
            audit(scope, Side.BOOKING, "reservation.release", reservation.key, by=by, outcome=receipt.outcome)
        _report_on_commit(scope, reservation, receipt)


def _confirm(scope: Scope, latest: Mapping[str, Reservation]) -> None:
    """Replace each owner's claims with those of its hold, unless a higher token has replaced them already."""
    tokens = JsonRows([{"owner": owner, "token": hold.fencing_token} for owner, hold in latest.items()])
    behind = run_prepared(ADVANCE_OWNERS, [scope.pk, tokens])
    winners = JsonRows([{"owner": owner, "hold": latest[owner].pk} for (owner,) in behind])
    [(left, taken)] = run_prepared(COMPARE_CLAIMS, [winners, scope.pk])
    for statement, ids in ((DROP_CLAIMS, left), (CONFIRM_CLAIMS, taken)):
        if ids:
            run_prepared(statement, [ids])


def _report_on_commit(scope: Scope, reservation: Reservation, receipt: ReservationOutcome) -> None:
    """Count the end of a hold once it has committed. Every rejection and void passes here exactly once."""

    def report() -> None:
        ending = {"outcome": receipt.outcome, "reason": receipt.reason}
        ids = {"reservation_id": reservation.key, "correlation_id": reservation.correlation_id}
        log.info("reservation_closed", **ids, **ending)
        metrics.RESERVATIONS.labels(scope.key, receipt.outcome).inc()
        if receipt.outcome != "applied":
            count_refusal(scope, receipt.reason, cause=None, origin=reservation.origin, **ids)
        elif reservation.lease_expires_at:
            margin = (reservation.lease_expires_at - timezone.now()).total_seconds()
            metrics.LEASE_MARGIN.labels(scope.key).observe(max(margin, 0))

    transaction.on_commit(report, robust=True)
