"""The `commands` consumer: Resource Booking's commands from Kafka, applied one at a time.

Order is kept where it can be, but safety never depends on it: tokens reject a command that comes late.
"""

import time
from collections.abc import Iterator, Sequence

import msgspec
import structlog

from apps.core.consumers import parked_records
from apps.core.consumers.runner import BadRecord, Runner
from apps.core.models import HeldRecord, Scope
from apps.core.telemetry import metrics, tracing
from apps.core.telemetry.correlation import correlated
from apps.core.telemetry.refusals import count_refusal
from apps.timetable.booking_commands.handler import NotReserved, apply_command
from timetabler_bridge.kafka import Record
from timetabler_bridge.reservations import COMMAND_TYPE, BookingCommand
from timetabler_bridge.wire import BadEnvelope, open_envelope

log = structlog.get_logger(__name__)


class CommandRunner(Runner):
    name, noun = "commands", "command"

    def apply_fresh(self, scope: Scope, records: Sequence[Record]) -> Iterator[int]:
        if not self.waiting(scope).exists():
            for record in records:
                _apply(scope, record.value, record.headers.get(tracing.HEADER, ""))
                yield 1

    def apply_parked(self, scope: Scope, rows: Sequence[HeldRecord]) -> None:
        _apply(scope, bytes(rows[0].payload), "")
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


def _apply(scope: Scope, payload: bytes, trace_parent: str) -> None:
    try:
        envelope = open_envelope(payload, scope_key=scope.key, state_types={COMMAND_TYPE: BookingCommand})
        commands = [msgspec.convert(member.state, BookingCommand) for member in envelope.members]
        with correlated(envelope.correlation_id), tracing.span("command.apply", parent=trace_parent):
            for command in commands:
                outcome = apply_command(scope=scope, command=command, event_id=envelope.event_id)
                log.info("command_decided", scope=scope.key, **msgspec.structs.asdict(outcome))
    except (BadEnvelope, NotReserved) as fault:
        raise BadRecord(fault.code) from None
    except msgspec.ValidationError:
        raise BadRecord("invalid_member") from None
    metrics.COMMAND_DELAY.labels(scope.key).observe(max(time.time() - envelope.captured_at.timestamp(), 0))
