"""Making and ending reservations. Only Timetabler's receipt ends a hold, even after its lease."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

import structlog
from django.conf import settings
from django.db import transaction
from django.db.models.functions import Greatest, Now
from django.utils import timezone

from apps.core import errors
from apps.core.alerts import raise_alert
from apps.core.audit import Operator, audit
from apps.core.continuity import require_continuity
from apps.core.db import locks
from apps.core.db.sql import load_prepared, require_transaction, run_prepared, run_sql
from apps.core.flags import lock_flags
from apps.core.models import Flags, Mode, Scope, Side
from apps.core.telemetry import metrics
from apps.core.telemetry.correlation import current_correlation_id
from apps.core.telemetry.refusals import count_refusal
from apps.ledger.claims import insert_claims, lock_resources, refuse_conflicts
from apps.ledger.models import Claim, Ownership, Reservation
from timetabler_bridge.claims import ClaimRequest, claims_of, wishes_digest
from timetabler_bridge.reservations import ReservationOutcome

log = structlog.get_logger(__name__)

State = Reservation.State
CONTRADICTION_ALERT = "receipt_contradicts_ledger"
AUTHORITY = "reservation authority"
TOKEN_MARGIN = 1_000_000

# Run under the resources' locks: a request may pass over its owners' earlier holds only because its
# token is the higher, so that Timetabler can never commit one of them after it.
HOLD = """
    INSERT INTO ledger_reservation (
        scope_id, key, fencing_token, origin, state, owners, wishes_hash, correlation_id,
        lease_expires_at, lookups, last_error, outcome, reason
    ) VALUES (
        %(scope)s, %(key)s, nextval('ledger_fencing_token'), %(origin)s, 'held', %(owners)s, %(hash)s,
        %(correlation)s, statement_timestamp() + make_interval(secs => %(lease)s), 0, '', '', ''
    ) ON CONFLICT ON CONSTRAINT reservation_once DO NOTHING
    RETURNING {columns}
"""
LOCK_OWNERS = """
    INSERT INTO ledger_ownership (scope_id, owner)
    SELECT %s, owner FROM unnest(%s::text[]) AS owner ORDER BY owner
    ON CONFLICT ON CONSTRAINT ownership_once DO UPDATE SET fencing_token = ledger_ownership.fencing_token
    RETURNING owner, fencing_token
"""


class StaleFencingToken(errors.BridgeError):
    """This token is not the reservation's. Look up its status before acting."""

    code = "stale_fencing_token"


def next_token() -> int:
    return int(run_sql("SELECT nextval('ledger_fencing_token')")[0][0])


def skip_tokens_to(token: int) -> None:
    """Make every later token higher than this one, which was issued before the database was restored."""
    with transaction.atomic():
        run_sql("SELECT pg_advisory_xact_lock(%s, 0)", [locks.TOKENS])
        if next_token() <= token:
            # Other scopes go on drawing tokens. The margin keeps this from ever being a step back.
            run_sql("SELECT setval('ledger_fencing_token', %s)", [token + TOKEN_MARGIN])


def require_enforcing(flags: Flags) -> None:
    if flags.mode != Mode.ENFORCING:
        raise errors.Paused() if flags.mode == Mode.PAUSED else errors.MirrorOnly()


def reserve(
    *, scope: Scope, key: str, wishes: Mapping[str, ClaimRequest], origin: str, lease_seconds: float | None
) -> Reservation:
    """Hold all that the owners want, or nothing. A repeat gets the same reservation."""
    limit = settings.BRIDGE_MAX_ALLOCATIONS
    if sum(len(request.resources) * len(request.periods) for request in wishes.values()) > limit:
        raise errors.TooLarge(f"wishes: Over {limit} claims", field="wishes")
    claims, wishes_hash = sorted(claims_of(wishes)), wishes_digest(wishes)
    with transaction.atomic():
        flags = lock_flags(scope, Side.BOOKING)
        ids = lock_resources(scope, (claim.resource for claim in claims))
        hold = {"scope": scope.pk, "key": key, "origin": origin, "lease": lease_seconds, "hash": wishes_hash}
        hold |= {"owners": sorted(wishes), "correlation": current_correlation_id()}
        if reservation := load_prepared(Reservation, HOLD, hold):
            require_enforcing(flags)
            require_continuity(scope, Side.BOOKING)
            refuse_conflicts(claims, ids, owners=wishes)
            insert_claims(scope, claims, ids, hold=reservation)
            return reservation
        existing = Reservation.objects.get(scope=scope, key=key)
    if existing.wishes_hash != wishes_hash:
        raise errors.RequestIdReused(request_id=key)
    return existing


def renew(*, scope: Scope, key: str, token: int, lease_seconds: float) -> None:
    """Extend a hold's lease. This only delays its voiding, so no safety depends on it."""
    reservation = get_reservation(scope, key, token=token)
    held = Reservation.objects.filter(pk=reservation.pk, state=State.HELD)
    later = Greatest("lease_expires_at", Now() + timedelta(seconds=lease_seconds))
    if not (held.exclude(lease_expires_at=None).update(lease_expires_at=later) or held.exists()):
        raise errors.NotAllowedNow("The reservation is no longer held.")


def get_reservation(scope: Scope, key: str, *, token: int) -> Reservation:
    reservation = errors.or_not_found(Reservation.objects.filter(scope=scope, key=key).first())
    if token != reservation.fencing_token:
        count_refusal(scope, StaleFencingToken.code, reservation_id=key)
        raise StaleFencingToken(reservation_id=key)
    return reservation


def close_reservations(scope: Scope, receipts: Sequence[ReservationOutcome]) -> None:
    """Confirm what Timetabler applied and release what it never will. A repeat changes nothing.

    Neither the lease nor the mode is checked: Timetabler has committed, so a late confirmation must land.
    """
    require_transaction()
    by_key = {receipt.reservation_id: receipt for receipt in receipts}
    held = []
    locked = Reservation.objects.select_for_update(no_key=True).filter(scope=scope, key__in=by_key)
    for reservation in locked.order_by("fencing_token"):
        receipt = by_key[reservation.key]
        if reservation.state == State.HELD:
            held.append((reservation, receipt))
        elif (reservation.state == State.CONFIRMED) != (receipt.outcome == "applied"):
            raise_alert(scope, Side.BOOKING, CONTRADICTION_ALERT, reservation.key, outcome=receipt.outcome)
    owners = {owner for each, receipt in held if receipt.outcome == "applied" for owner in each.owners}
    tokens = dict(run_prepared(LOCK_OWNERS, [scope.pk, list(owners)])) if owners else {}
    for reservation, receipt in held:
        if receipt.outcome == "applied":
            _confirm(scope, reservation, tokens)
        else:
            by = Operator(AUTHORITY, receipt.reason)
            audit(scope, Side.BOOKING, "reservation.release", reservation.key, by=by, outcome=receipt.outcome)
        _close(reservation, receipt)
        _report_on_commit(scope, reservation, receipt)


def _confirm(scope: Scope, reservation: Reservation, tokens: dict[str, int]) -> None:
    """Replace the claims of each owner that has not been confirmed at a higher token already."""
    token = reservation.fencing_token
    behind = [owner for owner in reservation.owners if tokens[owner] < token]
    Claim.objects.filter(scope=scope, owner__in=behind, hold=None).delete()
    Claim.objects.filter(hold=reservation, owner__in=behind).update(hold=None)
    Ownership.objects.filter(scope=scope, owner__in=behind).update(fencing_token=token)
    tokens.update(dict.fromkeys(behind, token))


def _close(reservation: Reservation, receipt: ReservationOutcome) -> None:
    Claim.objects.filter(hold=reservation).delete()
    Reservation.objects.filter(pk=reservation.pk).update(
        state=State.CONFIRMED if receipt.outcome == "applied" else State.RELEASED,
        outcome=receipt.outcome,
        reason=receipt.reason,
        source_sequence=receipt.source_sequence,
        closed_at=Now(),
    )
    ending = {"outcome": receipt.outcome, "reason": receipt.reason}
    log.info("reservation_closed", reservation_id=reservation.key, **ending)


def _report_on_commit(scope: Scope, reservation: Reservation, receipt: ReservationOutcome) -> None:
    """Count the end of a hold once it has committed. Every rejection and void passes here exactly once."""

    def report() -> None:
        metrics.RESERVATIONS.labels(scope.key, receipt.outcome).inc()
        if receipt.outcome != "applied":
            ids = {"reservation_id": reservation.key, "correlation_id": reservation.correlation_id}
            count_refusal(scope, receipt.reason, cause=None, origin=reservation.origin, **ids)
        elif reservation.lease_expires_at:
            margin = (reservation.lease_expires_at - timezone.now()).total_seconds()
            metrics.LEASE_MARGIN.labels(scope.key).observe(max(margin, 0))

    transaction.on_commit(report, robust=True)
