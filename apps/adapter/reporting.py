from collections.abc import Sequence

import structlog
from django.db import transaction
from django.utils import timezone

from apps.core import metrics
from apps.core.models import Scope
from timetabler_bridge.reservations import BOOKING_ORIGIN
from timetabler_bridge.wire import Envelope

log = structlog.get_logger(__name__)


def report_applied(scope: Scope, envelopes: Sequence[Envelope], seconds: float) -> None:
    """Count and log a batch of change sets once it has committed."""

    def report() -> None:
        metrics.APPLY_TIME.labels(scope.key).observe(seconds)
        metrics.DELIVERIES.labels(scope.key, "applied").inc(len(envelopes))
        metrics.ECHOES.labels(scope.key).inc(sum(each.origin == BOOKING_ORIGIN for each in envelopes))
        now, delay, scoped = timezone.now(), metrics.MIRROR_DELAY.labels(scope.key), log.bind(scope=scope.key)
        for envelope in envelopes:
            delay.observe(max(now.timestamp() - envelope.captured_at.timestamp(), 0))
            scoped.info(
                "change_set_applied",
                sequence=envelope.source_sequence,
                event_id=envelope.event_id,
                request_id=envelope.request_id,
                correlation_id=envelope.correlation_id,
            )

    transaction.on_commit(report, robust=True)
