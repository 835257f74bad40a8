"""A request id is used once. A repeat gets the receipt that stands."""

import structlog
from django.db import IntegrityError, transaction

from apps.core.alerts import raise_alert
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
    rejected = Receipt.Outcome.REJECTED
    return (
        receipts.exclude(outcome=rejected).first() or receipts.filter(outcome=rejected).order_by("pk").last()
    )


def claim_request_id(
    scope: Scope, *, request_id: str, request_hash: str, origin: str, actor: str
) -> tuple[Receipt, bool]:
    """Insert a receipt, and say whether it is new. A twin in flight is waited for."""
    try:
        with transaction.atomic():
            receipt = Receipt.objects.create(
                scope=scope,
                request_id=request_id,
                request_hash=request_hash,
                outcome=Receipt.Outcome.NO_OP,
                origin=origin,
                actor=actor,
                correlation_id=current_correlation_id(),
            )
    except IntegrityError:
        existing = Receipt.objects.exclude(outcome=Receipt.Outcome.REJECTED).get(
            scope=scope, request_id=request_id
        )
        if existing.request_hash != request_hash:
            raise RequestIdReused(request_id=request_id) from None
        return existing, False
    return receipt, True


def report_reuse(scope: Scope, *, request_id: str, origin: str) -> None:
    """Raise the alarm, after the rollback, about an id that came back with other content."""
    metrics.WRITES.labels(scope.key, origin, "hash_mismatch").inc()
    log.error(MISMATCH_ALERT, severity="high", scope=scope.key, request_id=request_id, origin=origin)
    raise_alert(
        scope,
        Side.TIMETABLER,
        MISMATCH_ALERT,
        origin,
        request_id=request_id,
        correlation_id=current_correlation_id(),
    )
