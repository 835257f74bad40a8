import msgspec
from django.db.models import F
from django.db.models.functions import Coalesce, Now

from apps.core.errors import or_not_found
from apps.core.models import Scope
from apps.ledger.models import Reservation
from timetabler_bridge.reservations import ReservationStatus

STORED_FIELDS = [name for name in ReservationStatus.__struct_fields__ if name not in ("id", "margin_ms")]
LEASE_MARGIN = F("lease_expires_at") - Coalesce("closed_at", Now())


def reservation_status(scope: Scope, key: str) -> ReservationStatus | None:
    """Describe a reservation, and change nothing. Its margin is by this database's clock."""
    row = Reservation.objects.filter(scope=scope, key=key).values(*STORED_FIELDS, margin=LEASE_MARGIN).first()
    if row is None:
        return None
    margin_ms = None if row["margin"] is None else round(row["margin"].total_seconds() * 1000)
    return msgspec.convert({**row, "id": key, "margin_ms": margin_ms}, ReservationStatus)


def known_reservation(scope: Scope, key: str) -> ReservationStatus:
    return or_not_found(reservation_status(scope, key))
