"""Taking commands from Kafka. One that meets an obstacle is parked, and its scope's later ones behind it.

Order is kept where it can be, but safety never depends on it: tokens reject a command that comes late.
"""

import time
from collections.abc import Sequence

import msgspec
import structlog
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Exists, OuterRef, QuerySet

from apps.core import held, metrics, tracing
from apps.core.correlation import correlated
from apps.core.errors import Paused
from apps.core.models import HeldRecord, Scope
from apps.core.ports import PortRefused, PortUnavailable
from apps.core.refusals import count_refusal
from apps.timetable.commands.applying import NotReserved, apply_command
from timetabler_bridge.kafka import Record
from timetabler_bridge.reservations import COMMAND_TYPE, BookingCommand
from timetabler_bridge.wire import BadEnvelope, open_envelope

log = structlog.get_logger(__name__)

CONSUMER = "commands"
TURN_SECONDS = 2
OBSTACLES = (Paused, PortUnavailable, PortRefused)


def parked_commands() -> QuerySet[HeldRecord]:
    return HeldRecord.objects.filter(consumer=CONSUMER, state=HeldRecord.State.PARKED)


def receive_commands(records: Sequence[Record]) -> None:
    """Apply or hold every record, durably. The caller may then commit their offsets."""
    for scope, group in held.group_by_scope(CONSUMER, records):
        done = 0
        if not parked_commands().filter(scope=scope).exists():
            try:
                for record in group:
                    if fault := _apply(scope, record.value, record.headers.get(tracing.HEADER, "")):
                        held.quarantine_record(CONSUMER, scope, record, fault)
                    done += 1
            except OBSTACLES as error:
                log.info("command_parked", scope=scope.key, code=error.code)
        if done < len(group):
            held.park(CONSUMER, scope, ((record, None) for record in group[done:]))
            drain_commands(scope)


def drain_parked_commands() -> None:
    for scope in Scope.objects.filter(Exists(parked_commands().filter(scope=OuterRef("pk")))):
        drain_commands(scope)


def drain_commands(scope: Scope) -> None:
    """Take one turn at a scope's parked commands, oldest first."""
    deadline = time.monotonic() + TURN_SECONDS
    in_order = parked_commands().filter(scope=scope).order_by("pk")
    while time.monotonic() < deadline and (record := in_order.first()):
        try:
            fault = _apply(scope, bytes(record.payload), "")
        except OBSTACLES:
            return
        with transaction.atomic():
            if fault:
                held.quarantine(record, fault)
            else:
                held.mark_processed([record])


def _apply(scope: Scope, payload: bytes, trace_parent: str) -> str | None:
    """Apply a record's commands. Return a code if the record itself is bad."""
    try:
        envelope = open_envelope(payload, scope_key=scope.key, state_types={COMMAND_TYPE: BookingCommand})
        commands = [msgspec.convert(member.state, BookingCommand) for member in envelope.members]
        with correlated(envelope.correlation_id), tracing.span("command.apply", parent=trace_parent):
            for command in commands:
                verdict = apply_command(scope=scope, command=command, event_id=envelope.event_id)
                log.info("command_decided", scope=scope.key, **msgspec.structs.asdict(verdict))
        metrics.COMMAND_DELAY.labels(scope.key).observe(
            max(time.time() - envelope.captured_at.timestamp(), 0)
        )
    except (BadEnvelope, NotReserved) as fault:
        metrics.COMMANDS.labels(scope.key, fault.code).inc()
        count_refusal(scope, fault.code)
        return fault.code
    except msgspec.ValidationError:
        return "invalid_member"
    except (*OBSTACLES, OperationalError, InterfaceError):
        raise
    except Exception as error:
        # A fault of ours would meet this record on every try. Quarantine keeps it for after the fix.
        log.error("command_crashed", scope=scope.key, exc_info=error)
        return "internal_error"
    return None
