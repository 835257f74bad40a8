"""Counting refused reservations by cause, so that a spike can be told from a fault."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from apps.core.errors import BridgeError, ResourceConflict
from apps.core.models import Scope
from apps.core.telemetry import metrics

log = structlog.get_logger(__name__)

CONTENTION, STALE_FEED = "contention", "stale_feed"
CLOCK_OR_ZONE, AUTHORITY_FAULT = "clock_or_zone", "authority_fault"
# A conflict can have any of the first three causes. Each other code has one.
CAUSES = {
    "superseded": CONTENTION,
    "overtaken": CONTENTION,
    "edited_in_timetabler": STALE_FEED,
    "share_key_differs": STALE_FEED,
    "stale_fencing_token": STALE_FEED,
    "lease_expired": CLOCK_OR_ZONE,
    "authority_unavailable": AUTHORITY_FAULT,
    "claims_differ": AUTHORITY_FAULT,
    "not_reserved": AUTHORITY_FAULT,
    "mirror_only": AUTHORITY_FAULT,
    "paused": AUTHORITY_FAULT,
}
SERIES = [*CAUSES.items(), *((ResourceConflict.code, c) for c in (CONTENTION, STALE_FEED, CLOCK_OR_ZONE))]


def count_refusal(scope: Scope, code: str, *, cause: str | None = None, **evidence: object) -> None:
    """Count and log a refusal. A code with no cause, such as that of a bad request, is passed over."""
    if cause := cause or CAUSES.get(code):
        metrics.RESERVATION_REFUSALS.labels(scope.key, code, cause).inc()
        log.info("reservation_refused", scope=scope.key, code=code, cause=cause, **evidence)


@contextmanager
def counting_refusals(scope: Scope) -> Iterator[None]:
    try:
        yield
    except BridgeError as error:
        count_refusal(scope, error.code)
        raise
