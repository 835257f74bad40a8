"""Getting past a claim that stands only because the ledger was not told how a hold ended.

Both sides use this, so it reaches the receipts and the ledger through the ports.
"""

import threading
from collections.abc import Callable
from typing import TypeVar

from apps.core.errors import ResourceConflict
from apps.core.models import Scope
from apps.core.ports import PortRefused, PortUnavailable, authority, timetabler
from timetabler_bridge.reservations import BlockingHold, ReservationOutcome

T = TypeVar("T")

MAX_ROUNDS = 50  # A refusal names only its first conflicts, so a large write may need several.
# Each lookup in a frozen Timetabler takes a whole time-out. Half of a web worker's threads may wait so.
_lookups = threading.BoundedSemaphore(4)
LOOKUP_QUEUE_SECONDS = 2


def past_stale_claims(scope: Scope, attempt: Callable[[], T]) -> T:
    """Make an attempt that reserves. While ending the holds in its way may help, end them and try again."""
    for _ in range(MAX_ROUNDS):
        try:
            return attempt()
        except ResourceConflict as conflict:
            if not _settle_any(scope, conflict):
                raise
    return attempt()


def _settle_any(scope: Scope, conflict: ResourceConflict) -> bool:
    settled = False
    for hold in conflict.holds:
        try:
            receipt = _receipt_of(scope, hold)
        except (PortUnavailable, PortRefused):
            break  # Nothing shows that the claim is stale.
        if receipt and not _stands(conflict, receipt):
            # If this gets no answer, the caller is told to try later, and not that the resource is taken.
            conclude = authority().confirm if receipt.outcome == "applied" else authority().release
            conclude(scope.key, verdict=receipt, fencing_token=hold.fencing_token)
            settled = True
    return settled


def _stands(conflict: ResourceConflict, receipt: ReservationOutcome) -> bool:
    """Say whether the claims in the way are all this hold's own, and committed. Confirming keeps those."""
    is_alone = len(conflict.holds) == 1 and all(row.status == "pending" for row in conflict.rows)
    is_overtaken = any(hold.void_reason for hold in conflict.holds)  # Then confirming drops its claims.
    return is_alone and not is_overtaken and receipt.outcome == "applied"


def _receipt_of(scope: Scope, hold: BlockingHold) -> ReservationOutcome | None:
    if not _lookups.acquire(timeout=LOOKUP_QUEUE_SECONDS):
        raise PortUnavailable()
    try:
        if hold.void_reason:
            return timetabler().void(scope.key, reservation_id=hold.reservation_id, reason=hold.void_reason)
        return timetabler().verdict(scope.key, reservation_id=hold.reservation_id)
    finally:
        _lookups.release()
