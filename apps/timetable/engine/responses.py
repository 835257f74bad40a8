"""Applying the engine's responses: once each, whole, and in their scope's order.

Every record is parked before anything else is done with it, and only the oldest parked record of a
scope is ever tried. A record leaves the line in the transaction that writes its receipt. So one that
Kafka delivers again is known by its position, whatever became of it, and two drainers cannot pass
each other.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import structlog
from django.db import transaction
from msgspec import Struct

from apps.core.consumers import parked_records
from apps.core.consumers.runner import RecordTaken, Runner
from apps.core.db.rows import upsert
from apps.core.errors import Invalid, Paused
from apps.core.flags import lock_flags, read_flags
from apps.core.models import Flags, HeldRecord, Scope, Side
from apps.core.telemetry import tracing
from apps.core.telemetry.correlation import WELL_FORMED, correlated, current_correlation_id
from apps.timetable.models import EngineRequest, EngineResponse, Origin, Receipt
from apps.timetable.write.changes import apply_changes
from timetabler_bridge.changes import ChangeRequest
from timetabler_bridge.kafka import Record
from timetabler_bridge.parsers import parse_json
from timetabler_bridge.states import Id

log = structlog.get_logger(__name__)

ACTOR = "Scheduling Engine"


class Identified(Struct):
    request_id: Id


class ResponseRunner(Runner):
    name, noun = "engine", "engine_response"

    def park(self, scope: Scope, records: Sequence[Record]) -> None:
        offered = {(each.partition, each.offset): each.headers for each in records}
        with transaction.atomic(durable=True):
            super().park(scope, records)
            rows = self.waiting(scope).filter(offset__in=[record.offset for record in records])
            responses = []
            for pk, partition, offset in rows.order_by("pk").values_list("pk", "partition", "offset"):
                headers = offered.get((partition, offset), {})
                fit = {name: text for name, text in headers.items() if WELL_FORMED.fullmatch(text)}
                id, parent = fit.get("correlation_id", ""), fit.get(tracing.HEADER, "")
                responses.append(
                    EngineResponse(scope=scope, record_id=pk, correlation_id=id, trace_parent=parent)
                )
            EngineResponse.objects.bulk_create(responses, ignore_conflicts=True)

    def next_parked(self, scope: Scope) -> list[HeldRecord]:
        return super().next_parked(scope) if read_flags(scope, Side.TIMETABLER).engine_responses else []

    @contextmanager
    def log_context(self, scope: Scope, row: HeldRecord) -> Iterator[None]:
        """Our own request's correlation id and trace hold even if the engine drops the headers."""
        asked = EngineRequest.objects.filter(scope=scope, request_id=_request_id_in(row))
        heard = EngineResponse.objects.filter(record=row)
        ids = (rows.values_list("correlation_id", "trace_parent").first() for rows in (asked, heard))
        correlation_id, trace_parent = next(filter(None, ids), ("", ""))
        with correlated(correlation_id), tracing.span("engine.apply", parent=trace_parent, record=row.pk):
            yield

    def apply_parked(self, scope: Scope, rows: Sequence[HeldRecord]) -> None:
        def admit(flags: Flags, receipt: Receipt) -> None:
            self._lock(scope, rows[0], flags)
            parked_records.mark_processed(rows)
            _link(rows[0], receipt)

        request = parse_json(bytes(rows[0].payload), ChangeRequest)
        if request.displace:
            raise Invalid("displace", "The Scheduling Engine has no right to displace a booking")
        apply_changes(scope=scope, request=request, origin=Origin.ENGINE, actor=ACTOR, admit=admit)

    def quarantine(self, scope: Scope, row: HeldRecord, reason: str) -> None:
        """The engine cannot be refused, so its request gets a receipt that says why."""
        request_id = _request_id_in(row)
        with transaction.atomic(durable=True):
            self._lock(scope, row, lock_flags(scope, Side.TIMETABLER))
            parked_records.quarantine(row, reason)
            if request_id:
                receipt = Receipt.objects.create(
                    scope=scope,
                    request_id=request_id,
                    request_hash=row.sha256,
                    outcome=Receipt.Outcome.REJECTED,
                    reason=reason,
                    origin=Origin.ENGINE,
                    actor=ACTOR,
                    correlation_id=current_correlation_id(),
                )
                _link(row, receipt)
        ids = {"scope": scope.key, "record": row.pk, "request_id": request_id}
        log.error("engine_response_rejected", **ids, reason=reason)

    def _lock(self, scope: Scope, row: HeldRecord, flags: Flags) -> None:
        """Lock a record that is still parked. The flags are locked, so a pause waits for our commit."""
        if not flags.engine_responses:
            raise Paused()
        if not self.waiting(scope).filter(pk=row.pk).select_for_update(no_key=True).values_list("pk"):
            raise RecordTaken


response_runner = ResponseRunner()
receive_responses = response_runner.receive


def _link(row: HeldRecord, receipt: Receipt) -> None:
    # A record that came before its scope existed has no response yet.
    response = EngineResponse(
        scope_id=receipt.scope_id, record=row, request_id=receipt.request_id, receipt=receipt
    )
    upsert(EngineResponse, [response], key=["record"], update=["request_id", "receipt"])


def _request_id_in(row: HeldRecord) -> str:
    try:
        return parse_json(bytes(row.payload), Identified).request_id
    except Invalid:
        return ""
