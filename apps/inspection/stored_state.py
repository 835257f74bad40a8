"""What a side stores, read straight from its tables so that no product query stands in between."""

from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.db import transaction

from apps.core.db.sql import run_sql
from apps.core.scopes import get_scope

OURS = "scope_id = %(scope)s"
SIDED = f"{OURS} AND side = %(side)s"


def _rows(query: str) -> str:
    return f"SELECT coalesce(json_agg(row), '[]') FROM ({query}) row"


def _keyed(query: str) -> str:
    return f"SELECT coalesce(json_object_agg(key, value), '{{}}') FROM ({query}) AS row (key, value)"


def _state(columns: Sequence[str], optional: Sequence[str] = ()) -> str:
    """An optional column is left out while it is empty, as it is from a change set."""
    always, sometimes = (", ".join(f"'{c}', {c}" for c in each) for each in (("name", *columns), optional))
    return f"""jsonb_build_object({always}) || (
        SELECT coalesce(jsonb_object_agg(field, content), '{{}}')
        FROM jsonb_each(jsonb_build_object({sometimes})) AS optional (field, content)
        WHERE content NOT IN ('null', 'false', '""', '[]')
    )"""


def _states(kind: str, *columns: str, optional: Sequence[str] = ()) -> str:
    return f"SELECT '{kind}:' || key, {_state(columns, optional)} FROM timetable_{kind} WHERE {OURS}"


def _position(column: str, table: str, where: str) -> str:
    return f"SELECT coalesce(max({column}), 0) FROM {table} WHERE {where}"


def _seconds(column: str) -> str:
    return f'extract(epoch FROM "{column}")::bigint'


def _age_ms(column: str) -> str:
    return f"(1000 * extract(epoch FROM {column} - created_at))::bigint"


# A booking's lease counts as it was first given. Renewals would hide that a hold has used most of it.
LEASE_MS = f"""
    CASE WHEN origin = 'booking' AND {_age_ms("lease_expires_at")} > %(booking_lease_ms)s
        THEN %(booking_lease_ms)s ELSE {_age_ms("lease_expires_at")} END
"""
ROOM = ("capacity", "exclusive", "archived")
ROOM_OPTIONS = ("building", "features", "aliases", "parts", "closures")
STATES = (
    _states("term", "first_day", "weeks", "breaks", "closed", optional=["archived"]),
    _states("staff", "archived", optional=["aliases", "closures"]),
    _states("location", *ROOM, optional=ROOM_OPTIONS),
    _states(
        "activity",
        "term",
        "locations",
        "staff",
        "share_key",
        "pattern",
        "occurrences",
        optional=["skip", "skipped", "replaces"],
    ),
)
EITHER_SIDE = {
    "mode": f"SELECT mode FROM core_flags WHERE {SIDED}",
    "reverse_delivery": f"""
        SELECT reverse_delivery OR EXISTS (
            SELECT FROM core_auditentry WHERE {SIDED} AND details @> '{{"reverse_delivery": true}}'
        ) FROM core_flags WHERE {SIDED}""",
    "sent_back": f"SELECT count(*) FROM outbox_changeset WHERE {OURS} AND side = 'booking'",
    "held": _rows(
        f"SELECT id, consumer, state FROM core_heldrecord WHERE {OURS} AND state IN ('parked', 'quarantined')"
    ),
}
QUERIES = {
    "timetabler": {
        "source_sequence": _position("last_sequence", "outbox_stream", SIDED),
        "published_sequence": _position("published_sequence", "outbox_delivery", SIDED),
        "change_sets": _rows(f"""
            SELECT sequence, status, request_id, origin, size, encode(sha256(payload), 'hex') AS sha256
            FROM outbox_changeset WHERE {SIDED} ORDER BY sequence"""),
        "receipts": _rows(f"""
            SELECT request_id, outcome, source_sequence, lock_wait_ms
            FROM timetable_receipt WHERE {OURS} ORDER BY id"""),
        "engine_requests": _rows(f"""
            SELECT request_id, delivery_id, correlation_id
            FROM timetable_enginerequest WHERE {OURS} ORDER BY id"""),
        "states": _keyed(" UNION ALL ".join(STATES)),
    },
    "booking": {
        "applied_sequence": _position("applied_sequence", "adapter_cursor", OURS),
        "inbox": _rows(f"""
            SELECT sequence, transaction_hash, member_count, captured_at, applied_at, apply_ms, repeats
            FROM adapter_inboxentry WHERE {OURS} ORDER BY sequence"""),
        "mirrors": _keyed(f"""
            SELECT aggregate_type || ':' || aggregate_id,
                json_build_object('version', version, 'state', state)
            FROM booking_mirror WHERE {OURS}"""),
        "resources": _keyed(f"SELECT key, {_state(ROOM, ROOM_OPTIONS)} FROM booking_resource WHERE {OURS}"),
        "allocation_digests": _keyed(f"""
            SELECT owner, encode(sha256(convert_to(string_agg(line, E'\\n' ORDER BY line), 'UTF8')), 'hex')
            FROM booking_allocation, LATERAL (
                SELECT concat_ws('|', resource, {_seconds("start")}, {_seconds("end")}, share_key) COLLATE "C"
            ) AS described (line)
            WHERE {OURS} AND starts_with(owner, 'activity:') GROUP BY owner"""),
        "booked": _rows(f"""
            SELECT resource, {_seconds("start")} AS start, {_seconds("end")} AS end, owner
            FROM booking_allocation WHERE {OURS} AND NOT starts_with(owner, 'activity:')"""),
        "acknowledged": _rows(f"""
            SELECT resource, {_seconds("start")} AS start, {_seconds("end")} AS end,
                'booking:' || booking.key || '/' || day AS owner
            FROM booking_occurrence, unnest(resources) AS resource,
                (SELECT id, key FROM booking_booking WHERE {OURS}) booking
            WHERE booking.id = booking_id AND status = 'confirmed'"""),
        "displaced": _keyed(f"""
            SELECT 'booking:' || booking.key || '/' || day, taken_by
            FROM booking_occurrence, (SELECT id, key FROM booking_booking WHERE {OURS}) booking
            WHERE booking.id = booking_id AND status = 'cancelled' AND reason = 'displaced'"""),
        "displacement_notices": f"""
            SELECT coalesce(json_agg('booking:' || booking.key || '/' || (lost ->> 'day')), '[]')
            FROM booking_notice JOIN booking_booking booking ON booking.id = booking_id,
                jsonb_array_elements(dates) AS lost
            WHERE booking.{OURS} AND kind = 'displaced'""",
        "claims": _rows(f"""
            SELECT key AS resource, extract(epoch FROM lower(during))::bigint AS start,
                extract(epoch FROM upper(during))::bigint AS end, owner, hold_id IS NOT NULL AS held
            FROM ledger_claim claim JOIN ledger_claimable resource ON resource.id = resource_id
            WHERE claim.{OURS}"""),
        "reservations": _rows(f"""
            SELECT key AS id, fencing_token AS token, state, owners, source_sequence,
                {_age_ms("closed_at")} AS used_ms, {LEASE_MS} AS lease_ms, (
                    SELECT {_age_ms("captured_at")} FROM adapter_inboxentry
                    WHERE {OURS} AND sequence = ledger_reservation.source_sequence
                ) AS committed_ms
            FROM ledger_reservation WHERE {OURS} ORDER BY fencing_token"""),
        "requests": _rows(f"""
            SELECT booking.key AS booking, request.version, action, request.outcome, request.reason,
                hold.key AS workflow, workflow.id IS NOT NULL AND workflow.closed_at IS NULL AS open
            FROM booking_bookingrequest request JOIN booking_booking booking ON booking.id = booking_id
                LEFT JOIN adapter_workflow workflow ON request_id = request.id
                LEFT JOIN ledger_reservation hold ON hold.id = reservation_id
            WHERE booking.{OURS} ORDER BY request.id"""),
    },
}
DEADLOCKS = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"
# A scope that has been cut over may have it on. A run makes scopes of its own, and checks each of those.
REVERSE_SCOPES = "SELECT count(DISTINCT scope_id) FROM core_flags WHERE reverse_delivery AND NOT seeded"


def inspect_scopes(*, side: str, keys: Sequence[str]) -> dict[str, Any]:
    """Describe a side and some of its scopes as of one instant, in a transaction that cannot write."""
    with transaction.atomic(durable=True):
        run_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        return {
            "environment": settings.BRIDGE_ENVIRONMENT,
            "topics": settings.BRIDGE_TOPICS,
            "max_members": settings.BRIDGE_MAX_MEMBERS,
            "max_envelope_bytes": settings.BRIDGE_MAX_ENVELOPE_BYTES,
            "max_allocations": settings.BRIDGE_MAX_ALLOCATIONS,
            "lease_seconds": settings.BRIDGE_LEASE_SECONDS,
            "booking_lease_seconds": settings.BRIDGE_BOOKING_LEASE_SECONDS,
            "deadlocks": run_sql(DEADLOCKS)[0][0],
            "scopes_with_reverse_delivery": run_sql(REVERSE_SCOPES)[0][0],
            "scopes": {key: _stored(side, key) for key in keys},
        }


def _stored(side: str, key: str) -> dict[str, Any]:
    lease_ms = round(1000 * settings.BRIDGE_BOOKING_LEASE_SECONDS)
    parameters = {"scope": get_scope(key).pk, "side": side, "booking_lease_ms": lease_ms}
    return {name: run_sql(query, parameters)[0][0] for name, query in (EITHER_SIDE | QUERIES[side]).items()}
