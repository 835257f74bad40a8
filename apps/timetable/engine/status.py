"""Comparing requests, receipts, held records and offsets, to tell whether the consumer can be rolled back."""

from typing import Any

from django.conf import settings
from django.db.models import Count, Q, QuerySet
from kafka.errors import KafkaError
from msgspec import Struct

from apps.core.consumers.loop import group_of
from apps.core.flags import read_flags
from apps.core.models import HeldRecord, Scope, Side
from apps.timetable.engine.queries import requests_with_outcomes
from apps.timetable.engine.responses import response_runner
from apps.timetable.models import EngineResponse, Receipt
from timetabler_bridge.kafka import partitions_of

MAX_LISTED = 100
KAFKA_TIMEOUT_MS = 5000


class Position(Struct):
    partition: int
    committed: int
    end: int


class EngineStatus(Struct):
    scope: str
    paused: bool
    requests: dict[str, int]
    in_flight: list[str]
    receipts: dict[str, int]
    parked: int
    quarantined: int
    offsets: list[Position] | None
    rollback_unambiguous: bool
    blockers: list[str]


def engine_status(scope: Scope) -> EngineStatus:
    """Report where the link stands, and change nothing."""
    # In this order, a record that moves on while we look is counted twice and never missed.
    paused = not read_flags(scope, Side.TIMETABLER).engine_responses
    offsets = read_offsets()
    held = HeldRecord.objects.filter(scope=scope, consumer=response_runner.name, state__in=HeldRecord.OPEN)
    records = held.aggregate(**{state.value: Count("pk", filter=Q(state=state)) for state in HeldRecord.OPEN})
    asked = requests_with_outcomes(scope)
    in_flight = asked.filter(Q(outcome=None)).order_by("pk")
    requests = {
        "accepted": asked.count(),
        "unsent": asked.filter(sent_at=None).count(),
        "in_flight": in_flight.count(),
        **_by_outcome(asked),
    }
    receipts = Receipt.objects.filter(pk__in=EngineResponse.objects.filter(scope=scope).values("receipt"))
    uncommitted = sum(abs(position.end - position.committed) for position in offsets or [])
    checks = {
        "Responses are not paused.": not paused,
        f"Requests not yet sent: {requests['unsent']}.": requests["unsent"],
        f"Requests with no receipt: {requests['in_flight']}.": requests["in_flight"],
        f"Responses parked: {records['parked']}.": records["parked"],
        f"Responses in quarantine: {records['quarantined']}.": records["quarantined"],
        f"Records of any scope between the committed and end offsets: {uncommitted}.": uncommitted,
        "Kafka did not give the offsets.": offsets is None,
    }
    blockers = [message for message, blocks in checks.items() if blocks]
    return EngineStatus(
        scope=scope.key,
        paused=paused,
        requests=requests,
        in_flight=list(in_flight.values_list("request_id", flat=True)[:MAX_LISTED]),
        receipts=_by_outcome(receipts),
        parked=records["parked"],
        quarantined=records["quarantined"],
        offsets=offsets,
        rollback_unambiguous=not blockers,
        blockers=blockers,
    )


def read_offsets() -> list[Position] | None:
    """Ask the broker where the consumer group stands, without joining it. None means unknown."""
    try:
        with settings.BRIDGE_KAFKA.consumer(group_of(response_runner.name)) as consumer:
            if not (parts := partitions_of(consumer, settings.BRIDGE_TOPICS["engine-responses"])):
                return None
            oldest = consumer.beginning_offsets(parts, timeout_ms=KAFKA_TIMEOUT_MS)
            committed = [consumer.committed(part, timeout_ms=KAFKA_TIMEOUT_MS) for part in parts]
            ends = consumer.end_offsets(parts, timeout_ms=KAFKA_TIMEOUT_MS)
    except (KafkaError, OSError):
        return None
    return [
        Position(part.partition, oldest[part] if offset is None else offset, ends[part])
        for part, offset in zip(parts, committed, strict=True)
    ]


def _by_outcome(rows: QuerySet[Any]) -> dict[str, int]:
    counts = dict(rows.values_list("outcome").annotate(count=Count("pk")))
    return {outcome: counts.get(outcome, 0) for outcome in Receipt.Outcome.values}
