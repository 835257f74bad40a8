from django.db import transaction
from django.utils import timezone

from apps.core import metrics
from apps.core.models import Scope
from apps.core.refusals import count_refusal
from apps.ledger.models import Reservation
from timetabler_bridge.reservations import Verdict


def report_closed(scope: Scope, reservation: Reservation, verdict: Verdict) -> None:
    """Count the end of a hold once it has committed. Every rejection and void passes here exactly once."""

    def report() -> None:
        metrics.RESERVATIONS.labels(scope.key, verdict.outcome).inc()
        if verdict.outcome != "applied":
            ids = {"reservation_id": reservation.key, "correlation_id": reservation.correlation_id}
            count_refusal(scope, verdict.reason, cause=None, origin=reservation.origin, **ids)
        elif reservation.lease_expires_at:
            margin = (reservation.lease_expires_at - timezone.now()).total_seconds()
            metrics.LEASE_MARGIN.labels(scope.key).observe(max(margin, 0))

    transaction.on_commit(report, robust=True)
