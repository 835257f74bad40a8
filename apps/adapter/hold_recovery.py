"""Ending holds and workflows as Timetabler's receipt says, and fetching that receipt if it does not come."""

import time
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from apps.adapter.queries import applied_sequence
from apps.adapter.workflows import close_workflows
from apps.booking.models import Workflow
from apps.core.alerts import raise_alert, resolve_alert
from apps.core.audit import Operator, audit
from apps.core.errors import NotAllowedNow
from apps.core.models import Alert, Scope, Side
from apps.core.ports import PortRefused, PortUnavailable, timetabler
from apps.core.telemetry.correlation import correlated
from apps.ledger.models import Reservation
from apps.ledger.reservations import close_reservations
from timetabler_bridge.reservations import ReservationOutcome

UNSETTLED_ALERT = "hold_unsettled"
LEASE_EXPIRED = "lease_expired"
LOOKUP_SECONDS = 3  # Most holds end by themselves sooner than this.
TURN_HOLDS = 200
TURN_SECONDS = 5
MAX_NAMED_OWNERS = 10


def holds(scope: Scope) -> QuerySet[Reservation]:
    return Reservation.objects.filter(scope=scope, state=Reservation.State.HELD)


def scopes_with_open_work() -> QuerySet[Scope]:
    held = Reservation.objects.filter(scope=OuterRef("pk"), state=Reservation.State.HELD)
    workflows = Workflow.objects.filter(scope=OuterRef("pk"), closed_at=None)
    alerts = Alert.objects.filter(scope=OuterRef("pk"), name=UNSETTLED_ALERT, resolved_at=None)
    return Scope.objects.filter(Exists(held) | Exists(workflows) | Exists(alerts))


def apply_outcome(scope: Scope, receipt: ReservationOutcome) -> None:
    """Act on a receipt. An applied request stays pending until the stream brings its echo."""
    with transaction.atomic(durable=True):
        close_reservations(scope, [receipt])
        if receipt.outcome != "applied":
            close_workflows(scope, 0, reservation_ids=[receipt.reservation_id])


def settle_hold(
    scope: Scope, reservation_id: str, *, void_reason: str | None = None
) -> ReservationOutcome | None:
    """Ask Timetabler about a reservation and act on its receipt. With a reason, void it if it has none.

    A lookup that finds nothing frees nothing, since the commit may land a moment later.
    """
    receipt: ReservationOutcome | None
    if void_reason:
        receipt = timetabler().void(scope.key, reservation_id=reservation_id, reason=void_reason)
    else:
        receipt = timetabler().verdict(scope.key, reservation_id=reservation_id)
    if receipt:
        apply_outcome(scope, receipt)
    return receipt


def settle_hold_manually(*, reservation: Reservation, void: bool, by: Operator) -> ReservationOutcome | None:
    """Settle one reservation now. The request is audited first, since a void may land with no answer."""
    if void and reservation.lease_expires_at is None:
        raise NotAllowedNow("A cancellation is never voided: its user has been told that it will arrive.")
    with transaction.atomic(durable=True):
        action = "reservation.void" if void else "reservation.look_up"
        audit(reservation.scope, Side.BOOKING, action, reservation.key, by=by)
    return settle_hold(reservation.scope, reservation.key, void_reason="voided_by_operator" if void else None)


def recover_overdue_holds(scope: Scope) -> None:
    """Take one turn at a scope's stuck work: look up old holds, void the expired, close what is due."""
    expired = Q(lease_expires_at__lte=Now())
    overdue = holds(scope).filter(expired | Q(looked_up_at__lte=Now() - timedelta(seconds=LOOKUP_SECONDS)))
    turn = overdue.annotate(expired=expired).order_by("looked_up_at")
    deadline = time.monotonic() + TURN_SECONDS
    for key, correlation_id, is_expired in turn.values_list("key", "correlation_id", "expired")[:TURN_HOLDS]:
        error = ""
        with correlated(correlation_id):
            try:
                settle_hold(scope, key, void_reason=LEASE_EXPIRED if is_expired else None)
            except (PortUnavailable, PortRefused) as failure:
                error = failure.code
        holds(scope).filter(key=key).update(looked_up_at=Now(), lookups=F("lookups") + 1, last_error=error)
        if error:
            _report_unsettled(scope, error)
        if error or time.monotonic() > deadline:
            break
    with transaction.atomic(durable=True):
        close_workflows(scope, applied_sequence(scope))
    if not _expired_holds(scope).exists():
        resolve_alert(scope, Side.BOOKING, UNSETTLED_ALERT)


def _expired_holds(scope: Scope) -> QuerySet[Reservation]:
    return holds(scope).filter(lease_expires_at__lte=Now())


def _report_unsettled(scope: Scope, error: str) -> None:
    if oldest := _expired_holds(scope).order_by("fencing_token").first():
        raise_alert(
            scope,
            Side.BOOKING,
            UNSETTLED_ALERT,
            holds=_expired_holds(scope).count(),
            reservation_id=oldest.key,
            owners=oldest.owners[:MAX_NAMED_OWNERS],
            correlation_id=oldest.correlation_id,
            lookups=oldest.lookups,
            error=error,
        )
