"""Ending holds and workflows as Timetabler's receipt says, and fetching that receipt if it does not come."""

import time
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from apps.adapter.waiting_requests import (
    WAITING_ALERT,
    lapsed,
    renew_leases,
    report_waiting,
    resend_unanswered,
)
from apps.adapter.workflows import close_due_workflows, close_workflows
from apps.booking.models import Workflow
from apps.core.alerts import raise_alert, resolve_alert
from apps.core.audit import Operator, audit
from apps.core.errors import NotAllowedNow
from apps.core.models import Alert, Scope, Side
from apps.core.ports import PortRefused, PortUnavailable, timetabler
from apps.core.telemetry.correlation import correlated
from apps.ledger.closure import close_reservations
from apps.ledger.models import Reservation
from timetabler_bridge.reservations import ReservationOutcome

UNSETTLED_ALERT = "hold_unsettled"
LEASE_EXPIRED = "lease_expired"
LOOKUP_SECONDS = 3  # Most holds end by themselves sooner than this.
TURN_HOLDS = 200
TURN_FRUITLESS_LOOKUPS = 20  # In an outage thousands may wait, and none of them has a receipt.
TURN_SECONDS = 5
MAX_NAMED_OWNERS = 10


def holds(scope: Scope) -> QuerySet[Reservation]:
    return Reservation.objects.filter(scope=scope, state=Reservation.State.HELD)


def scopes_with_open_work() -> QuerySet[Scope]:
    held = Reservation.objects.filter(scope=OuterRef("pk"), state=Reservation.State.HELD)
    workflows = Workflow.objects.filter(scope=OuterRef("pk"), closed_at=None)
    ours = (UNSETTLED_ALERT, WAITING_ALERT)
    alerts = Alert.objects.filter(scope=OuterRef("pk"), name__in=ours, resolved_at=None)
    return Scope.objects.filter(Exists(held) | Exists(workflows) | Exists(alerts))


def apply_outcome(scope: Scope, *receipts: ReservationOutcome) -> None:
    """Act on receipts. An applied request stays pending until the stream brings its echo."""
    with transaction.atomic(durable=True):
        close_reservations(scope, receipts)
        if turned_down := [each.reservation_id for each in receipts if each.outcome != "applied"]:
            close_workflows(scope, 0, reservation_ids=turned_down)


def settle_hold(
    scope: Scope, reservation_id: str, *, void_reason: str | None = None
) -> ReservationOutcome | None:
    """Ask Timetabler about a reservation and act on its receipt. With a reason, void it if it has none.

    A lookup that finds nothing frees nothing, since the commit may land a moment later. A cancellation
    is refused here, for the API, the console, rollback and repair alike.
    """
    receipt: ReservationOutcome | None
    if void_reason:
        _refuse_voiding_a_cancellation(scope, reservation_id)
        receipt = timetabler().void(scope.key, reservation_id=reservation_id, reason=void_reason)
    else:
        receipt = timetabler().verdict(scope.key, reservation_id=reservation_id)
    if receipt:
        apply_outcome(scope, receipt)
    return receipt


def settle_hold_manually(*, reservation: Reservation, void: bool, by: Operator) -> ReservationOutcome | None:
    """Settle one reservation now. The request is audited first, since a void may land with no answer."""
    if void:
        _refuse_voiding_a_cancellation(reservation.scope, reservation.key)
    with transaction.atomic(durable=True):
        action = "reservation.void" if void else "reservation.look_up"
        audit(reservation.scope, Side.BOOKING, action, reservation.key, by=by)
    return settle_hold(reservation.scope, reservation.key, void_reason="voided_by_operator" if void else None)


def recover_overdue_holds(scope: Scope) -> None:
    """Take one turn at a scope's stuck work: renew, void or look up its holds, and close what is due."""
    renew_leases(scope)
    if error := _settle_overdue(scope):
        _report_unsettled(scope, error)
    else:
        with suppress(PortUnavailable, PortRefused):
            resend_unanswered(scope)
    close_due_workflows(scope)
    report_waiting(scope)
    if not _expired_holds(scope).exists():
        resolve_alert(scope, Side.BOOKING, UNSETTLED_ALERT)


def _settle_overdue(scope: Scope) -> str:
    """Void the lapsed holds, then look up others in rotation. Return the code of a call that failed."""
    overdue = holds(scope).filter(lapsed() | Q(looked_up_at__lte=Now() - timedelta(seconds=LOOKUP_SECONDS)))
    turn = overdue.annotate(lapsed=lapsed()).order_by("-lapsed", "looked_up_at")
    deadline, fruitless = time.monotonic() + TURN_SECONDS, 0
    for key, correlation_id, is_lapsed in turn.values_list("key", "correlation_id", "lapsed")[:TURN_HOLDS]:
        error = ""
        with correlated(correlation_id):
            try:
                fruitless += not settle_hold(scope, key, void_reason=LEASE_EXPIRED if is_lapsed else None)
            except (PortUnavailable, PortRefused) as failure:
                error = failure.code
        holds(scope).filter(key=key).update(looked_up_at=Now(), lookups=F("lookups") + 1, last_error=error)
        if error or fruitless >= TURN_FRUITLESS_LOOKUPS or time.monotonic() > deadline:
            return error
    return ""


def _refuse_voiding_a_cancellation(scope: Scope, reservation_id: str) -> None:
    if Reservation.objects.filter(scope=scope, key=reservation_id, lease_expires_at=None).exists():
        raise NotAllowedNow("A cancellation is never voided: its user has been told that it will arrive.")


def _expired_holds(scope: Scope) -> QuerySet[Reservation]:
    return holds(scope).filter(lapsed())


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
