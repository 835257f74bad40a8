"""Making reservations. Only Timetabler's receipt ends a hold, even after its lease: see `closure`."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from django.db import transaction
from django.db.models.functions import Greatest, Now

from apps.core import errors
from apps.core.continuity import require_continuity
from apps.core.db import locks
from apps.core.db.rows import load_row
from apps.core.db.sql import run_sql
from apps.core.db.statistics import note_rows
from apps.core.flags import lock_flags
from apps.core.models import Flags, Mode, Scope, Side
from apps.core.telemetry import tracing
from apps.core.telemetry.correlation import current_correlation_id
from apps.core.telemetry.refusals import count_refusal
from apps.ledger.claims import check_claim_count, grant_claims, lock_resources
from apps.ledger.models import Claim, Reservation
from timetabler_bridge.claims import MAX_CONFLICTS, ClaimRequest, OccupancyRow, claims_of, wishes_digest

State = Reservation.State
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
FIND = "SELECT {columns} FROM ledger_reservation WHERE key = %s AND scope_id + 0 = %s"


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
    with transaction.atomic():
        flags = lock_flags(scope, Side.BOOKING)
        if reservation := place_hold(scope, flags, key, wishes, origin=origin, lease_seconds=lease_seconds):
            return reservation
        existing = Reservation.objects.get(scope=scope, key=key)
    if existing.wishes_hash != wishes_digest(wishes):
        raise errors.RequestIdReused(request_id=key)
    return existing


def place_hold(
    scope: Scope,
    flags: Flags,
    key: str,
    wishes: Mapping[str, ClaimRequest],
    *,
    origin: str,
    lease_seconds: float | None,
) -> Reservation | None:
    """Reserve under flags that are locked already, unless the id is in use. A refusal needs a rollback."""
    check_claim_count(wishes)
    claims = sorted(claims_of(wishes))
    hold = {"scope": scope.pk, "key": key, "origin": origin, "lease": lease_seconds, "owners": sorted(wishes)}
    hold |= {"hash": wishes_digest(wishes), "correlation": current_correlation_id()}
    with tracing.span(
        "ledger.reserve", scope=scope.key, reservation_id=key, origin=origin, claims=len(claims)
    ):
        ids = lock_resources(scope, (claim.resource for claim in claims))
        if reservation := load_row(Reservation, HOLD, hold):
            require_enforcing(flags)
            require_continuity(scope, Side.BOOKING)
            firm = _standing_firm(scope, wishes)
            grant_claims(scope, claims, ids, owners=wishes.keys() - firm, hold=reservation)
            if firm:  # Its own room has grown into a class, which asks for no new claim.
                raise errors.ResourceConflict(conflicts=_claimed_by(scope, firm))
            note_rows(Claim, scope.pk, len(claims))
    return reservation


def _standing_firm(scope: Scope, wishes: Mapping[str, ClaimRequest]) -> set[str]:
    """Give the owners to be displaced that have a booking request under way. Their claims still conflict.

    Passing over them would turn down an accepted request, which may be about to move or cancel the date.
    """
    if not (displaced := [owner for owner, request in wishes.items() if request.displaced]):
        return set()
    requests = Reservation.objects.filter(scope=scope, state=State.HELD, origin=Reservation.Origin.BOOKING)
    named = requests.filter(owners__overlap=displaced).values_list("owners", flat=True)
    return set(displaced).intersection(owner for owners in named for owner in owners)


def _claimed_by(scope: Scope, owners: Collection[str]) -> list[OccupancyRow]:
    claims = Claim.objects.filter(scope=scope, owner__in=owners).order_by("during", "owner")
    rows = claims.values_list("resource__key", "during", "owner").distinct()[:MAX_CONFLICTS]
    return [OccupancyRow(key, during.lower, during.upper, owner, "pending") for key, during, owner in rows]


def renew(*, scope: Scope, key: str, token: int, lease_seconds: float) -> None:
    """Extend a hold's lease. This only delays its voiding, so no safety depends on it."""
    reservation = get_reservation(scope, key, token=token)
    held = Reservation.objects.filter(pk=reservation.pk, state=State.HELD)
    later = Greatest("lease_expires_at", Now() + timedelta(seconds=lease_seconds))
    if not (held.exclude(lease_expires_at=None).update(lease_expires_at=later) or held.exists()):
        raise errors.NotAllowedNow("The reservation is no longer held.")


def get_reservation(scope: Scope, key: str, *, token: int) -> Reservation:
    reservation = errors.or_not_found(load_row(Reservation, FIND, [key, scope.pk]))
    if token != reservation.fencing_token:
        count_refusal(scope, StaleFencingToken.code, reservation_id=key)
        raise StaleFencingToken(reservation_id=key)
    return reservation
