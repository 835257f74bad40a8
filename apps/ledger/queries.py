from collections.abc import Collection

import msgspec
from django.db.models import F
from django.db.models.functions import Coalesce, Now

from apps.core.db.sql import run_prepared
from apps.core.errors import or_not_found
from apps.core.models import Scope
from timetabler_bridge.reservations import ReservationStatus

STORED_FIELDS = [name for name in ReservationStatus.__struct_fields__ if name not in ("id", "margin_ms")]
LEASE_MARGIN = F("lease_expires_at") - Coalesce("closed_at", Now())
# `+ 0` keeps the search on the index of ids, and off those that start with the scope.
STATUSES = f"""
    SELECT to_json(status)::text FROM (
        SELECT key AS id, {", ".join(STORED_FIELDS)},
            round(1000 * extract(epoch FROM lease_expires_at - coalesce(closed_at, statement_timestamp())))
            AS margin_ms
        FROM ledger_reservation WHERE key = ANY(%s::text[]) AND scope_id + 0 = %s
    ) status
"""


def reservation_statuses(scope: Scope, keys: Collection[str]) -> list[ReservationStatus]:
    """Describe those reservations that exist, and change nothing. Margins are by this database's clock."""
    rows = run_prepared(STATUSES, [list(keys), scope.pk])
    return [msgspec.json.decode(status, type=ReservationStatus) for (status,) in rows]


def reservation_status(scope: Scope, key: str) -> ReservationStatus | None:
    return next(iter(reservation_statuses(scope, [key])), None)


def known_reservation(scope: Scope, key: str) -> ReservationStatus:
    return or_not_found(reservation_status(scope, key))
