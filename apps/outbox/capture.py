"""Recording a transaction's final states as one change set, inside that transaction."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone
from msgspec import Struct

from apps.core.db.sql import require_transaction, run_prepared
from apps.core.db.statistics import note_rows
from apps.core.errors import TooLarge
from apps.core.models import Flags, Scope
from apps.core.telemetry import tracing
from apps.core.telemetry.correlation import current_correlation_id
from apps.core.telemetry.stopwatch import Stopwatch
from apps.outbox.event_ids import new_event_id
from apps.outbox.models import ChangeSet
from apps.outbox.notifications import notify_on_commit
from apps.outbox.queries import delivers
from timetabler_bridge import wire
from timetabler_bridge.states import Key, as_json


class Head(NamedTuple):
    """What the outbox last captured of an aggregate. Version 0 means nothing yet."""

    version: int
    sequence: int
    state_hash: str
    deleted: bool


LOCK_AGGREGATES = """
    INSERT INTO outbox_aggregate (scope_id, side, aggregate_type, aggregate_id)
    SELECT %s, %s, type, id FROM unnest(%s::text[], %s::text[]) AS key (type, id) ORDER BY type, id
    ON CONFLICT ON CONSTRAINT aggregate_once DO UPDATE SET version = outbox_aggregate.version
    RETURNING aggregate_type, aggregate_id, version, sequence, state_hash, deleted
"""
NEXT_SEQUENCE = """
    INSERT INTO outbox_stream (scope_id, side, last_sequence) VALUES (%s, %s, 1)
    ON CONFLICT ON CONSTRAINT stream_one_per_side
    DO UPDATE SET last_sequence = outbox_stream.last_sequence + 1
    RETURNING last_sequence
"""
# The heads exist already. An upsert finds each by its index, whatever the planner believes of the table.
APPEND = """
    WITH member AS (
        SELECT * FROM unnest(
            %(types)s::text[], %(ids)s::text[], %(versions)s::bigint[],
            %(hashes)s::text[], %(deleted)s::boolean[], %(operations)s::text[]
        ) AS member (type, id, version, state_hash, deleted, operation_key)
    ), entries AS (
        INSERT INTO outbox_memberentry
            (scope_id, side, aggregate_type, aggregate_id, version, sequence, operation_key)
        SELECT %(scope)s, %(side)s::text, type, id, version, %(sequence)s, operation_key FROM member
    ), heads AS (
        INSERT INTO outbox_aggregate
            (scope_id, side, aggregate_type, aggregate_id, version, sequence, state_hash, deleted)
        SELECT %(scope)s, %(side)s::text, type, id, version, %(sequence)s, state_hash, deleted FROM member
        ON CONFLICT ON CONSTRAINT aggregate_once DO UPDATE SET
            version = excluded.version, sequence = excluded.sequence,
            state_hash = excluded.state_hash, deleted = excluded.deleted
    )
    INSERT INTO outbox_changeset (
        scope_id, side, sequence, transaction_id, transaction_hash, origin, request_id, correlation_id,
        trace_parent, member_count, size, payload, captured_at, status, attempts, failures, last_error
    ) VALUES (
        %(scope)s, %(side)s, %(sequence)s, %(transaction_id)s, %(transaction_hash)s, %(origin)s,
        %(request_id)s, %(correlation_id)s, %(trace_parent)s, %(member_count)s, %(size)s, %(payload)s,
        %(captured_at)s, 'pending', 0, 0, ''
    ) RETURNING id
"""


def too_large(excess: str, setting: str) -> TooLarge:
    advice = (
        "Send it as several smaller requests. Editing a term, or deleting a room or person, also changes "
        "every activity that uses it: first move those activities, a part at a time, to a new term "
        f"or resource. Or ask an operator to raise {setting} on both sides."
    )
    return TooLarge(f"changes: {excess}. {advice}", field="changes")


def check_member_count(count: int) -> None:
    if count > (limit := settings.BRIDGE_MAX_MEMBERS):
        raise too_large(f"{count} members, but a change set holds at most {limit}", "BRIDGE_MAX_MEMBERS")


def check_envelope_size(size: int) -> None:
    if size > (limit := settings.BRIDGE_MAX_ENVELOPE_BYTES):
        excess = f"The change set would be over the limit of {limit} bytes"
        raise too_large(excess, "BRIDGE_MAX_ENVELOPE_BYTES")


def lock_aggregates(scope: Scope, side: str, keys: Iterable[Key]) -> dict[Key, Head]:
    """Lock aggregates in sorted order, whether or not they exist yet, and return their heads."""
    require_transaction()
    unique = list(set(keys))
    types, ids = [key.type for key in unique], [key.id for key in unique]
    rows = run_prepared(LOCK_AGGREGATES, [scope.pk, side, types, ids])
    return {Key(*row[:2]): Head(*row[2:]) for row in rows}


def next_member(key: Key, heads: Mapping[Key, Head], state: Struct | None) -> wire.Member:
    """Describe the next version of a locked aggregate. No state makes it a tombstone."""
    return wire.Member(
        aggregate_type=key.type,
        aggregate_id=key.id,
        event_type=wire.event_type_of(key.type, state),
        event_version=heads[key].version + 1,
        state=as_json(state),
    )


def capture(
    *,
    scope: Scope,
    flags: Flags,
    members: Sequence[wire.Member],
    origin: str,
    request_id: str | None = None,
    causation_id: str | None = None,
    reservation_id: str | None = None,
    waiting: Stopwatch | None = None,
) -> ChangeSet:
    """Give the members the next sequence and store their envelope.

    Call this last: every other writer of the stream waits from here until the commit. An oversize
    change set is refused here, so that the stream never holds one that the broker would refuse.
    """
    require_transaction()
    check_member_count(len(members))
    members = sorted(members, key=lambda member: member.key)
    columns = {
        "types": [member.aggregate_type for member in members],
        "ids": [member.aggregate_id for member in members],
        "versions": [member.event_version for member in members],
        "hashes": [wire.digest(member.state) for member in members],
        "deleted": [member.state is None for member in members],
        "operations": [member.operation_key or "" for member in members],
    }
    with waiting or Stopwatch():
        [(sequence,)] = run_prepared(NEXT_SEQUENCE, [scope.pk, flags.side])
    transaction_id = new_event_id(scope.key, flags.side, sequence)
    envelope = wire.seal(
        wire.Envelope(
            schema_version=wire.SCHEMA_VERSION,
            event_id=transaction_id,
            source_transaction_id=transaction_id,
            source_scope=scope.key,
            source_sequence=sequence,
            origin=str(origin),
            request_id=request_id,
            correlation_id=current_correlation_id(),
            causation_id=causation_id,
            reservation_id=reservation_id,
            captured_at=timezone.now(),
            transaction_count=len(members),
            complete=True,
            members=members,
        )
    )
    payload = wire.canonical_json(envelope)
    check_envelope_size(len(payload))
    row = {
        "side": flags.side,
        "sequence": sequence,
        "transaction_id": transaction_id,
        "transaction_hash": envelope.transaction_hash,
        "origin": envelope.origin,
        "request_id": request_id or "",
        "correlation_id": envelope.correlation_id,
        "trace_parent": tracing.trace_parent(),
        "member_count": len(members),
        "size": len(payload),
        "payload": payload,
        "captured_at": envelope.captured_at,
    }
    [(pk,)] = run_prepared(APPEND, {"scope": scope.pk, **row, **columns})
    tracing.annotate(sequence=sequence, event_id=transaction_id)
    if delivers(flags):
        notify_on_commit(scope.pk, flags.side)
    note_rows(ChangeSet, scope.pk, 1)
    return ChangeSet(pk=pk, scope=scope, **row)
