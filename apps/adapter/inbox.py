"""The adapter's consumer: change sets from Kafka, applied a batch at a time in sequence order."""

from collections.abc import Iterator, Sequence

from django.db import transaction
from django.db.models import F, QuerySet

from apps.adapter.change_sets import GAP, apply_in_order, lock_cursor
from apps.adapter.queries import applied_sequence
from apps.core.consumers import parked_records
from apps.core.consumers.runner import Runner
from apps.core.db.sql import first_within
from apps.core.flags import lock_flags, read_flags
from apps.core.models import HeldRecord, Scope, Side
from apps.core.telemetry import metrics, tracing
from timetabler_bridge.batches import batches_within
from timetabler_bridge.kafka import Record
from timetabler_bridge.wire import BadEnvelope, Envelope, open_envelope

BATCH_RECORDS = 500
BATCH_BYTES = 2 * 1024 * 1024
QUARANTINED = HeldRecord.State.QUARANTINED


class ChangeSetRunner(Runner):
    """A quarantined record stops its scope. A gap clears by itself when the missing change set comes."""

    name, noun = "adapter", "change_set"
    waiting_states = HeldRecord.OPEN

    def apply_fresh(self, scope: Scope, records: Sequence[Record]) -> Iterator[int]:
        for batch in batches_within(records, lambda record: len(record.value), BATCH_BYTES):
            with tracing.spans("adapter.apply", batch, scope=scope.key):
                if (arrivals := self.open_fresh(scope, batch)) is None:
                    return
                with transaction.atomic(durable=True):
                    with metrics.LOCK_WAIT.labels(scope.key, Side.BOOKING).time():
                        flags, cursor = lock_flags(scope, Side.BOOKING), lock_cursor(scope)
                    if not flags.application or self.has_waiting(scope):
                        return
                    done, fault = apply_in_order(scope, cursor, arrivals)
            yield done
            if fault:
                return

    def open_fresh(self, scope: Scope, batch: Sequence[Record]) -> list[Envelope | str] | None:
        """Give each record's envelope or fault, or None to have them all parked."""
        return [_open(scope, record.value) for record in batch]

    def sequence_of(self, scope: Scope, record: Record) -> int | None:
        return getattr(_open(scope, record.value), "source_sequence", None)

    def park(self, scope: Scope, records: Sequence[Record]) -> None:
        parked_records.park(self.name, scope, ((each, self.sequence_of(scope, each)) for each in records))

    def next_parked(self, scope: Scope) -> list[HeldRecord]:
        return first_within(self._line(scope), count=BATCH_RECORDS, max_bytes=BATCH_BYTES)

    def apply_parked(self, scope: Scope, rows: Sequence[HeldRecord]) -> None:
        arrivals = [_open(scope, bytes(row.payload)) for row in rows]
        with transaction.atomic(durable=True):
            lock_flags(scope, Side.BOOKING)
            cursor = lock_cursor(scope)
            line = list(self._line(scope).values_list("pk", "state")[: len(rows)])
            if line != [(row.pk, row.state) for row in rows] or _learn_sequences(rows, arrivals):
                return  # The order has changed since the rows were read, so the runner reads them again.
            done, fault = apply_in_order(scope, cursor, arrivals)
            parked_records.mark_processed(rows[:done])
            if fault and (rows[done].state, rows[done].reason) != (QUARANTINED, fault):
                parked_records.quarantine(rows[done], fault)

    def _line(self, scope: Scope) -> QuerySet[HeldRecord]:
        """Select the records that wait, in order, or none while the scope is stopped."""
        line = self.waiting(scope).order_by(F("sequence").asc(nulls_first=True), "pk")
        state, sequence = line.values_list("state", "sequence").first() or (None, None)
        is_stopped = (
            not read_flags(scope, Side.BOOKING).application
            or line.filter(state=QUARANTINED).exclude(reason=GAP).exists()
            or (state == QUARANTINED and (sequence or 0) > applied_sequence(scope) + 1)
        )
        return line.none() if is_stopped else line


change_set_runner = ChangeSetRunner()
receive_records = change_set_runner.receive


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
