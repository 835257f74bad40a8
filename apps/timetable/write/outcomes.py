"""A reservation's one receipt, and reporting it to the ledger."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import structlog
from django.db import transaction
from psycopg.types.json import Json

from apps.core.db.sql import JsonRows, run_prepared
from apps.core.errors import BridgeError
from apps.core.models import Scope
from apps.core.ports import authority
from apps.core.telemetry.correlation import current_correlation_id
from timetabler_bridge.reservations import Conclusion, ReservationOutcome

log = structlog.get_logger(__name__)

FIND = """
    SELECT reservation_id, outcome, reason, source_sequence FROM timetable_reservationreceipt
    WHERE reservation_id = ANY(%s::text[]) AND scope_id = %s
"""
# Whichever of commit, rejection and void inserts the receipt first has decided. The others wait for it.
DECIDE = """
    INSERT INTO timetable_reservationreceipt
        (scope_id, outcome, reason, reservation_id, correlation_id, created_at)
    SELECT %s, %s, %s, id, correlation, statement_timestamp()
    FROM json_to_recordset(%s) AS (id text, correlation text)
    ON CONFLICT DO NOTHING RETURNING id
"""
RECORD_SEQUENCES = """
    UPDATE timetable_reservationreceipt SET source_sequence = (%s::jsonb ->> reservation_id)::bigint
    WHERE reservation_id = ANY(%s::text[]) AND scope_id = %s
"""


class AlreadyDecided(BridgeError):
    """The reservation has its receipt already."""

    code = "already_decided"


def find_outcomes(scope: Scope, reservation_ids: Collection[str]) -> dict[str, ReservationOutcome]:
    return {row[0]: ReservationOutcome(*row) for row in run_prepared(FIND, [list(reservation_ids), scope.pk])}


def find_outcome(scope: Scope, reservation_id: str) -> ReservationOutcome | None:
    return find_outcomes(scope, [reservation_id]).get(reservation_id)


def claim_reservations(scope: Scope, correlation_ids: Mapping[str, str]) -> None:
    """Insert each reservation's `applied` receipt in the caller's transaction. A void now waits for it."""
    if _decide(scope, correlation_ids, "applied", "") < len(correlation_ids):
        raise AlreadyDecided()


def record_sequences(scope: Scope, sequences: Mapping[str, int | None]) -> None:
    run_prepared(RECORD_SEQUENCES, [Json(sequences), list(sequences), scope.pk])


def record_abort(scope: Scope, reservation_id: str, outcome: str, reason: str) -> ReservationOutcome:
    """Reject or void a reservation, unless it has a receipt. Return the receipt that it then has."""
    with transaction.atomic(durable=True):
        _decide(scope, {reservation_id: current_correlation_id()}, outcome, reason)
        return find_outcomes(scope, [reservation_id])[reservation_id]


def tell_authority(scope: Scope, receipt: ReservationOutcome, token: int, patience: int = 1) -> None:
    """Confirm or release one hold."""
    port = authority(patience=patience)
    conclude = port.confirm if receipt.outcome == "applied" else port.release
    with _best_effort(scope, [receipt]):
        conclude(scope.key, verdict=receipt, fencing_token=token)


def tell_authority_of_all(scope: Scope, conclusions: list[Conclusion]) -> None:
    if conclusions:
        with _best_effort(scope, [each.verdict for each in conclusions]):
            authority().conclude(scope.key, conclusions=conclusions)


@contextmanager
def _best_effort(scope: Scope, receipts: list[ReservationOutcome]) -> Iterator[None]:
    """If the ledger is not told, the adapter ends the hold later, from the change set or the receipt."""
    try:
        yield
    except BridgeError as error:
        for each in receipts:
            log.warning(
                "authority_not_told", scope=scope.key, reservation_id=each.reservation_id, code=error.code
            )


def _decide(scope: Scope, correlation_ids: Mapping[str, str], outcome: str, reason: str) -> int:
    rows = JsonRows([{"id": id, "correlation": each} for id, each in correlation_ids.items()])
    return len(run_prepared(DECIDE, [scope.pk, outcome, reason, rows]))
