"""A reservation's one receipt, and reporting it to the ledger."""

import msgspec
import structlog
from django.db import transaction

from apps.core.errors import BridgeError
from apps.core.models import Scope
from apps.core.ports import authority
from apps.core.telemetry.correlation import current_correlation_id
from apps.timetable.models import ReservationReceipt
from timetabler_bridge.reservations import ReservationOutcome

log = structlog.get_logger(__name__)


class AlreadyDecided(BridgeError):
    """The reservation has its receipt already."""

    code = "already_decided"


def find_outcome(scope: Scope, reservation_id: str) -> ReservationOutcome | None:
    receipt = ReservationReceipt.objects.filter(scope=scope, reservation_id=reservation_id).first()
    return None if receipt is None else _as_outcome(receipt)


def claim_reservation(scope: Scope, reservation_id: str) -> ReservationReceipt:
    """Insert the `applied` receipt in the caller's transaction. A void now waits for that to end."""
    receipt, created = _decide(scope, reservation_id, "applied", "")
    if not created:
        raise AlreadyDecided()
    return receipt


def record_abort(scope: Scope, reservation_id: str, outcome: str, reason: str) -> ReservationOutcome:
    """Reject or void a reservation, unless it has a receipt. Return the receipt that it then has."""
    with transaction.atomic(durable=True):
        return _as_outcome(_decide(scope, reservation_id, outcome, reason)[0])


def tell_authority(scope: Scope, receipt: ReservationOutcome, token: int) -> None:
    """Confirm or release. If this fails, the adapter does it later, from the change set or the receipt."""
    conclude = authority().confirm if receipt.outcome == "applied" else authority().release
    try:
        conclude(scope.key, verdict=receipt, fencing_token=token)
    except BridgeError as error:
        ids = {"scope": scope.key, "reservation_id": receipt.reservation_id}
        log.warning("authority_not_told", **ids, code=error.code)


def _decide(scope: Scope, reservation_id: str, outcome: str, reason: str) -> tuple[ReservationReceipt, bool]:
    defaults = {"outcome": outcome, "reason": reason, "correlation_id": current_correlation_id()}
    return ReservationReceipt.objects.get_or_create(defaults, scope=scope, reservation_id=reservation_id)


def _as_outcome(receipt: ReservationReceipt) -> ReservationOutcome:
    return msgspec.convert(receipt, ReservationOutcome, from_attributes=True)
