"""The `commands` consumer: Resource Booking's commands from Kafka, applied a batch at a time.

Order is kept where it can be, but safety never depends on it: tokens reject a command that comes late.
"""

import time
from collections.abc import Iterator, Sequence

import msgspec
import structlog

from apps.core.consumers import parked_records
from apps.core.consumers.runner import BadRecord, Runner
from apps.core.db.sql import first_within
from apps.core.models import HeldRecord, Scope
from apps.core.telemetry import metrics, tracing
from apps.core.telemetry.correlation import correlated
from apps.core.telemetry.refusals import count_refusal
from apps.timetable.booking_commands.handler import NotReserved, apply_commands
from apps.timetable.booking_commands.write import Arrival
from timetabler_bridge.kafka import Record
from timetabler_bridge.ports import MAX_BATCH
from timetabler_bridge.reservations import COMMAND_TYPE, BookingCommand
from timetabler_bridge.wire import BadEnvelope, open_envelope

log = structlog.get_logger(__name__)

BATCH_RECORDS = 200
BATCH_BYTES = 2 * 1024 * 1024
STATE_TYPES = {COMMAND_TYPE: BookingCommand}


class CommandRunner(Runner):
    name, noun = "commands", "command"

    def apply_fresh(self, scope: Scope, records: Sequence[Record]) -> Iterator[int]:
        if not self.has_waiting(scope):
            for start in range(0, len(records), BATCH_RECORDS):
                batch = records[start : start + BATCH_RECORDS]
                _apply(scope, [(each.value, each.headers.get(tracing.HEADER, "")) for each in batch])
                yield len(batch)

    def next_parked(self, scope: Scope) -> list[HeldRecord]:
        return first_within(self.in_line(scope), count=BATCH_RECORDS, max_bytes=BATCH_BYTES)

    def apply_parked(self, scope: Scope, rows: Sequence[HeldRecord]) -> None:
        _apply(scope, [(bytes(row.payload), "") for row in rows])
        parked_records.mark_processed(rows)

    def quarantine(self, scope: Scope, row: HeldRecord, reason: str) -> None:
        """An unanswered command is sent again and again. One copy in quarantine stands for them all."""
        quarantined = HeldRecord.objects.filter(
            scope=scope, consumer=self.name, state=HeldRecord.State.QUARANTINED
        )
        if quarantined.filter(sha256=row.sha256).exclude(pk=row.pk).exists():
            parked_records.mark_processed([row])
            return
        super().quarantine(scope, row, reason)
        metrics.COMMANDS.labels(scope.key, reason).inc()
        count_refusal(scope, reason)


command_runner = CommandRunner()
receive_commands = command_runner.receive


def _apply(scope: Scope, records: Sequence[tuple[bytes, str]]) -> None:
    """Decide the commands of some payloads, each given with its `traceparent`."""
    try:
        envelopes = [open_envelope(each, scope_key=scope.key, state_types=STATE_TYPES) for each, _ in records]
        arrivals = [
            Arrival(msgspec.convert(member.state, BookingCommand), each.event_id, each.correlation_id, parent)
            for each, (_, parent) in zip(envelopes, records, strict=True)
            for member in each.members
        ]
        for start in range(0, len(arrivals), MAX_BATCH):
            _decide(scope, arrivals[start : start + MAX_BATCH])
    except (BadEnvelope, NotReserved) as fault:
        raise BadRecord(fault.code) from None
    except msgspec.ValidationError:
        raise BadRecord("invalid_member") from None
    for each in envelopes:
        metrics.COMMAND_DELAY.labels(scope.key).observe(max(time.time() - each.captured_at.timestamp(), 0))


def _decide(scope: Scope, arrivals: Sequence[Arrival]) -> None:
    """What a batch does as one, such as its calls to the ledger, is logged and traced under its first."""
    first = arrivals[0]
    with correlated(first.correlation_id), tracing.span("command.batch", parent=first.trace_parent):
        outcomes = apply_commands(scope, arrivals)
    for arrival, outcome in zip(arrivals, outcomes, strict=True):
        with correlated(arrival.correlation_id):
            log.info("command_decided", scope=scope.key, **msgspec.structs.asdict(outcome))
