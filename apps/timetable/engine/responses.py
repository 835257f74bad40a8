"""Applying the engine's responses: once each, whole, and in their scope's order.

Every record is parked before anything else is done with it, and only the oldest parked record of a
scope is ever tried. A record leaves the line in the transaction that writes its receipt. So one that
Kafka delivers again is known by its position, whatever became of it, and two drainers cannot pass
each other.
"""

import time
from collections.abc import Sequence
from functools import partial

import structlog
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from msgspec import Struct

from apps.core import held, tracing
from apps.core.correlation import WELL_FORMED, correlated, current_correlation_id
from apps.core.errors import BridgeError, Invalid, Paused
from apps.core.flags import lock_flags, read_flags
from apps.core.models import Flags, HeldRecord, Scope, Side
from apps.core.parsing import parse_json
from apps.timetable.models import EngineRequest, EngineResponse, Origin, Receipt
from apps.timetable.writing import apply_changes
from timetabler_bridge.changes import ChangeRequest
from timetabler_bridge.kafka import Record
from timetabler_bridge.states import Id

log = structlog.get_logger(__name__)

CONSUMER = "engine"
ACTOR = "Scheduling Engine"
TURN_SECONDS = 2
INTERNAL_ERROR = "internal_error"


class Overtaken(Exception):
    """Another drainer has settled this record, and will go on to the next."""


class Identified(Struct):
    request_id: Id


def parked_records() -> QuerySet[HeldRecord]:
    return HeldRecord.objects.filter(consumer=CONSUMER, state=HeldRecord.State.PARKED)


def scopes_with_parked_responses() -> QuerySet[Scope]:
    return Scope.objects.filter(Exists(parked_records().filter(scope=OuterRef("pk"))))


def receive_responses(records: Sequence[Record]) -> None:
    """Keep every record durably, and take a turn at applying them. The caller may then commit offsets."""
    for scope, group in held.group_by_scope(CONSUMER, records):
        _park(scope, group)
        drain_responses(scope)


def drain_responses(scope: Scope) -> bool:
    """Take one turn at a scope's parked responses. Return whether another should follow at once."""
    if not read_flags(scope, Side.TIMETABLER).engine_responses:
        return False
    deadline = time.monotonic() + TURN_SECONDS
    # Only the index of open records has this order. In a backlog the planner would otherwise choose the
    # primary key's, and pass every closed record on the way to each parked one.
    in_order = parked_records().filter(scope=scope).order_by(F("pk").asc(nulls_first=True))
    while record := in_order.first():
        try:
            _settle(scope, record)
        except Overtaken:
            return False
        except (BridgeError, OperationalError) as error:
            log.info("engine_response_parked", scope=scope.key, record=record.pk, error=type(error).__name__)
            return False
        if time.monotonic() > deadline:
            return True
    return False


def _park(scope: Scope, records: Sequence[Record]) -> None:
    offered = {(each.partition, each.offset): each.headers for each in records}
    with transaction.atomic(durable=True):
        held.park(CONSUMER, scope, ((record, None) for record in records))
        rows = parked_records().filter(scope=scope, offset__in=[record.offset for record in records])
        responses = []
        for pk, partition, offset in rows.order_by("pk").values_list("pk", "partition", "offset"):
            headers = offered.get((partition, offset), {})
            fit = {name: text for name, text in headers.items() if WELL_FORMED.fullmatch(text)}
            responses.append(
                EngineResponse(
                    scope=scope,
                    record_id=pk,
                    correlation_id=fit.get("correlation_id", ""),
                    trace_parent=fit.get(tracing.HEADER, ""),
                )
            )
        EngineResponse.objects.bulk_create(responses, ignore_conflicts=True)


def _settle(scope: Scope, record: HeldRecord) -> None:
    """Apply or reject a record. An obstacle that will pass is raised, and leaves the record parked."""
    payload = bytes(record.payload)
    request_id = _request_id_in(payload)
    correlation_id, trace_parent = _context_of(scope, record, request_id)
    with correlated(correlation_id), tracing.span("engine.apply", parent=trace_parent, record=record.pk):
        try:
            request = parse_json(payload, ChangeRequest)
            admit = partial(_admit, record)
            apply_changes(scope=scope, request=request, origin=Origin.ENGINE, actor=ACTOR, admit=admit)
        except (Overtaken, OperationalError, InterfaceError):
            raise
        except BridgeError as error:
            if error.status == Paused.status:
                raise
            _reject(scope, record, request_id, error.code)
        except Exception as error:
            # A fault of ours would meet this record on every try. Quarantine keeps it for after the fix.
            log.error("engine_response_crashed", record=record.pk, exc_info=error)
            _reject(scope, record, request_id, INTERNAL_ERROR)


def _admit(record: HeldRecord, flags: Flags, receipt: Receipt) -> None:
    _take(record, flags)
    held.mark_processed([record])
    _link(record, receipt)


def _reject(scope: Scope, record: HeldRecord, request_id: str, reason: str) -> None:
    with transaction.atomic(durable=True):
        _take(record, lock_flags(scope, Side.TIMETABLER))
        held.quarantine(record, reason)
        if request_id:
            receipt = Receipt.objects.create(
                scope=scope,
                request_id=request_id,
                request_hash=record.sha256,
                outcome=Receipt.Outcome.REJECTED,
                reason=reason,
                origin=Origin.ENGINE,
                actor=ACTOR,
                correlation_id=current_correlation_id(),
            )
            _link(record, receipt)
    log.error(
        "engine_response_rejected", scope=scope.key, record=record.pk, request_id=request_id, reason=reason
    )


def _take(record: HeldRecord, flags: Flags) -> None:
    """Lock a record that is still parked. The flags are locked already, so a pause waits for our commit."""
    if not flags.engine_responses:
        raise Paused()
    if not parked_records().filter(pk=record.pk).select_for_update(no_key=True).values_list("pk"):
        raise Overtaken


def _link(record: HeldRecord, receipt: Receipt) -> None:
    # A record that came before its scope existed has no row yet.
    EngineResponse.objects.bulk_create(
        [
            EngineResponse(
                scope_id=receipt.scope_id, record=record, request_id=receipt.request_id, receipt=receipt
            )
        ],
        update_conflicts=True,
        unique_fields=["record"],
        update_fields=["request_id", "receipt"],
    )


def _request_id_in(payload: bytes) -> str:
    try:
        return parse_json(payload, Identified).request_id
    except Invalid:
        return ""


def _context_of(scope: Scope, record: HeldRecord, request_id: str) -> tuple[str, str]:
    """Return a correlation id and a trace. Our own request's hold even if the engine drops headers."""
    columns = ("correlation_id", "trace_parent")
    asked = EngineRequest.objects.filter(scope=scope, request_id=request_id).values_list(*columns)
    heard = EngineResponse.objects.filter(record=record).values_list(*columns)
    return asked.first() or heard.first() or ("", "")
