"""Giving the ledger its baseline at cutover."""

from collections.abc import Iterable
from itertools import islice

from apps.core.db.sql import require_transaction
from apps.core.errors import NotAllowedNow
from apps.core.models import Scope
from apps.ledger.claims import insert_claims, lock_resources
from apps.ledger.models import Claim, Ownership, Reservation
from timetabler_bridge.claims import ClaimSpec

BATCH_CLAIMS = 5000


def seed_claims(scope: Scope, claims: Iterable[ClaimSpec], *, token: int, spared_prefix: str) -> int:
    """Replace the confirmed claims on every resource but those spared, and return how many there now are.

    The caller holds Resource Booking's flags, paused. The exclusion constraint refuses claims that clash.
    """
    require_transaction()
    if Reservation.objects.filter(scope=scope, state=Reservation.State.HELD).exists():
        raise NotAllowedNow("The ledger cannot be seeded while a reservation is held.")
    Claim.objects.filter(scope=scope).exclude(resource__key__startswith=spared_prefix).delete()
    Ownership.objects.filter(scope=scope).update(fencing_token=token)
    remaining, count = iter(claims), 0
    while batch := list(islice(remaining, BATCH_CLAIMS)):
        insert_claims(scope, batch, lock_resources(scope, (claim.resource for claim in batch)))
        count += len(batch)
    return count
