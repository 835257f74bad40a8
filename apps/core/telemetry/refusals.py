"""Counting refused reservations by cause, so that a spike can be told from a fault."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from django.utils import timezone

from apps.core.db.sql import run_sql
from apps.core.errors import BridgeError, ResourceConflict
from apps.core.models import Scope
from apps.core.telemetry import metrics

log = structlog.get_logger(__name__)

CONTENTION, STALE_FEED = "contention", "stale_feed"
CLOCK_OR_ZONE, AUTHORITY_FAULT = "clock_or_zone", "authority_fault"
STALLED_WRITE, LEASE_EXPIRED = "stalled_write", "lease_expired"
MAX_SKEW_SECONDS = 2
# A conflict can have any of the first three causes, and a wrong clock can end a lease. Other codes have one.
CAUSES = {
    "superseded": CONTENTION,
    "overtaken": CONTENTION,
    "edited_in_timetabler": STALE_FEED,
    "share_key_differs": STALE_FEED,
    "resource_closed": STALE_FEED,
    "stale_fencing_token": STALE_FEED,
    LEASE_EXPIRED: STALLED_WRITE,
    "authority_unavailable": AUTHORITY_FAULT,
    "claims_differ": AUTHORITY_FAULT,
    "not_reserved": AUTHORITY_FAULT,
    "mirror_only": AUTHORITY_FAULT,
    "paused": AUTHORITY_FAULT,
}
SERIES = [
    *CAUSES.items(),
    (LEASE_EXPIRED, CLOCK_OR_ZONE),
    *((ResourceConflict.code, c) for c in (CONTENTION, STALE_FEED, CLOCK_OR_ZONE)),
]


def count_refusal(scope: Scope, code: str, *, cause: str | None = None, **evidence: object) -> None:
    """Count and log a refusal. A code with no cause, such as that of a bad request, is passed over."""
    if code == LEASE_EXPIRED and abs(skew := _database_skew_seconds()) > MAX_SKEW_SECONDS:
        cause, evidence["skew_seconds"] = CLOCK_OR_ZONE, round(skew)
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


def _database_skew_seconds() -> float:
    """The least by which the clock that ends leases is ahead of this host's. A slow answer adds nothing."""
    before = timezone.now()
    [(theirs,)] = run_sql("SELECT clock_timestamp()")
    return float((theirs - min(max(theirs, before), timezone.now())).total_seconds())
