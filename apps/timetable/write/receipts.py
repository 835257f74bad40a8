"""A request id is used once. A repeat gets the first receipt."""

import structlog

from apps.core.alerts import raise_alert
from apps.core.db.rows import insert_row
from apps.core.errors import RequestIdReused
from apps.core.models import Scope, Side
from apps.core.telemetry import metrics
from apps.core.telemetry.correlation import current_correlation_id
from apps.timetable.models import Receipt

log = structlog.get_logger(__name__)

MISMATCH_ALERT = "receipt_hash_mismatch"


def find_receipt(scope: Scope, request_id: str) -> Receipt | None:
    """Return the receipt that used up the id or, failing that, its latest rejection."""
    receipts = Receipt.objects.filter(scope=scope, request_id=request_id)
    rejections = receipts.filter(outcome=Receipt.Outcome.REJECTED).order_by("pk")
    return receipts.exclude(outcome=Receipt.Outcome.REJECTED).first() or rejections.last()


def claim_request_id(receipt: Receipt) -> tuple[Receipt, bool]:
    """Insert a receipt unless its id has one. Say whether it is new. A twin in flight is waited for."""
    receipt.outcome, receipt.correlation_id = Receipt.Outcome.NO_OP, current_correlation_id()
    if insert_row(receipt, on_conflict="ON CONFLICT DO NOTHING"):
        return receipt, True
    used = Receipt.objects.exclude(outcome=Receipt.Outcome.REJECTED)
    existing = used.get(scope=receipt.scope, request_id=receipt.request_id)
    if existing.request_hash != receipt.request_hash:
        raise RequestIdReused(request_id=receipt.request_id)
    return existing, False


def report_reuse(scope: Scope, *, request_id: str, origin: str) -> None:
    """Raise the alarm, after the rollback, about an id that came back with other content."""
    metrics.WRITES.labels(scope.key, origin, "hash_mismatch").inc()
    log.error(MISMATCH_ALERT, severity="high", scope=scope.key, request_id=request_id, origin=origin)
    cause = current_correlation_id()
    raise_alert(scope, Side.TIMETABLER, MISMATCH_ALERT, origin, request_id=request_id, correlation_id=cause)
