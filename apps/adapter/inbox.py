"""Taking records from Kafka. What cannot be applied now is held, so that only its own scope waits."""

from collections.abc import Iterator, Sequence

from django.db import transaction
from django.db.models import F

from apps.adapter.applying import GAP, apply_in_order, lock_cursor
from apps.core import held, metrics, tracing
from apps.core.db import first_within
from apps.core.flags import lock_flags
from apps.core.models import HeldRecord, Scope, Side
from timetabler_bridge.kafka import Record
from timetabler_bridge.wire import BadEnvelope, Envelope, open_envelope

CONSUMER = "adapter"
BATCH_RECORDS = 500
BATCH_BYTES = 2 * 1024 * 1024


def receive_records(records: Sequence[Record]) -> None:
    """Apply or hold every record, durably. The caller may then commit their offsets."""
    for scope, group in held.group_by_scope(CONSUMER, records):
        for batch in _batches(group):
            with tracing.spans("adapter.apply", batch, scope=scope.key):
                _receive(scope, batch)


def drain_held(scope: Scope) -> None:
    """Apply a scope's held records in sequence order, until they run out or one must be quarantined.

    A gap heals by itself when the missing change set comes. Any other fault waits for an operator.
    """
    while True:
        with transaction.atomic(durable=True):
            flags = lock_flags(scope, Side.BOOKING)
            cursor = lock_cursor(scope)
            waiting = held.open_records(CONSUMER, scope)
            stopped = waiting.filter(state=HeldRecord.State.QUARANTINED).exclude(reason=GAP).exists()
            if stopped or not flags.application:
                return
            in_order = waiting.order_by(F("sequence").asc(nulls_first=True), "pk")
            batch = first_within(in_order, count=BATCH_RECORDS, max_bytes=BATCH_BYTES)
            if not batch:
                return
            arrivals = [_open(scope, bytes(row.payload)) for row in batch]
            if _learn_sequences(batch, arrivals):
                continue
            done, fault = apply_in_order(scope, cursor, arrivals)
            held.mark_processed(batch[:done])
            if fault:
                if (batch[done].state, batch[done].reason) != (HeldRecord.State.QUARANTINED, fault):
                    held.quarantine(batch[done], fault)
                return


def _receive(scope: Scope, records: Sequence[Record]) -> None:
    arrivals = [_open(scope, record.value) for record in records]
    with transaction.atomic(durable=True):
        with metrics.LOCK_WAIT.labels(scope.key, Side.BOOKING).time():
            flags = lock_flags(scope, Side.BOOKING)
            cursor = lock_cursor(scope)
        done = 0
        if flags.application and not held.open_records(CONSUMER, scope).exists():
            done, _ = apply_in_order(scope, cursor, arrivals)
        sequences = [
            arrival.source_sequence if isinstance(arrival, Envelope) else None for arrival in arrivals
        ]
        held.park(CONSUMER, scope, zip(records[done:], sequences[done:], strict=True))
    if done < len(records):
        drain_held(scope)


def _learn_sequences(rows: Sequence[HeldRecord], arrivals: Sequence[Envelope | str]) -> bool:
    """Give retried records that can now be read their place in the order. Say whether there were any."""
    learnt = []
    for row, arrival in zip(rows, arrivals, strict=True):
        if row.sequence is None and isinstance(arrival, Envelope):
            row.sequence = arrival.source_sequence
            learnt.append(row)
    return bool(HeldRecord.objects.bulk_update(learnt, ["sequence"]))


def _open(scope: Scope, payload: bytes) -> Envelope | str:
    try:
        return open_envelope(payload, scope_key=scope.key)
    except BadEnvelope as fault:
        return fault.code


def _batches(records: Sequence[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in records:
        if batch and size + len(record.value) > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(record)
        size += len(record.value)
    yield batch
