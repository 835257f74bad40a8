"""The loop that every Kafka consumer runs: fetch, hand over, and only then commit the offsets."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import structlog
from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection
from django.utils.module_loading import import_string
from kafka import ConsumerRebalanceListener, OffsetAndMetadata
from kafka.errors import IllegalStateError, KafkaError

from apps.core.consumers.parked_records import quarantine_without_scope
from apps.core.heartbeats.pulse import Pulse
from apps.core.telemetry import metrics
from timetabler_bridge.kafka import Record
from timetabler_bridge.kafka.clients import UnreadableBatch

log = structlog.get_logger(__name__)

POLL_MS = 500
COMMIT_TIMEOUT_MS = 10_000
CHECK_IN_TIMEOUT_MS = 2000
RECONNECT_SECONDS = 1


class ConsumerMetrics(ConsumerRebalanceListener):  # type: ignore[misc]
    """Counts one consumer's rebalances, and follows its offsets."""

    def __init__(self, name: str) -> None:
        self._name = name

    def on_partitions_assigned(self, assigned: Any) -> None:
        metrics.CONSUMER_EVENTS.labels(self._name, "rebalance").inc()

    def on_partitions_revoked(self, revoked: Any) -> None:
        """The assignment that follows counts the rebalance."""

    def polled(self) -> None:
        metrics.POLLED.labels(self._name).set_to_current_time()

    def committed(self, consumer: Any, offsets: Mapping[Any, Any]) -> None:
        for partition, position in offsets.items():
            metrics.OFFSET.labels(self._name, partition.partition).set(position.offset)
            try:
                end = consumer.highwater(partition) or 0
            except (IllegalStateError, KeyError):  # A rebalance has just taken the partition away.
                continue
            metrics.OFFSET_LAG.labels(self._name, partition.partition).set(max(end - position.offset, 0))


def group_of(name: str) -> str:
    return f"{settings.BRIDGE_KAFKA_PREFIX}.{name}"


def next_offsets(fetched: Mapping[Any, Sequence[Any]]) -> dict[Any, Any]:
    return {part: OffsetAndMetadata(records[-1].offset + 1) for part, records in fetched.items()}


def consume(name: str, stop: threading.Event) -> None:
    """Run a consumer until told to stop. After an outage it starts again from the committed offsets."""
    _, topic, use_case = settings.BRIDGE_CONSUMERS[name]
    while not stop.is_set():
        try:
            _consume_once(name, settings.BRIDGE_TOPICS[topic], import_string(use_case), stop)
        except (KafkaError, OSError, DatabaseError, InterfaceError) as error:
            log.warning("consumer_interrupted", consumer=name, error=type(error).__name__)
            metrics.CONSUMER_EVENTS.labels(name, "interruption").inc()
            connection.close()
            stop.wait(RECONNECT_SECONDS)


def _consume_once(
    name: str, topic: str, handle: Callable[[Sequence[Record]], None], stop: threading.Event
) -> None:
    with settings.BRIDGE_KAFKA.consumer(group_of(name)) as consumer:
        observer, pulse = ConsumerMetrics(name), Pulse(name)
        consumer.subscribe([topic], listener=observer)
        while not stop.is_set():
            fetched = _poll(name, consumer)
            observer.polled()
            if fetched:
                handle(Record.from_poll(fetched))
                offsets = next_offsets(fetched)
                consumer.commit(offsets, timeout_ms=COMMIT_TIMEOUT_MS)
                observer.committed(consumer, offsets)
            if pulse.is_due and consumer.assignment():
                _check_in(consumer, observer, pulse)


def _poll(name: str, consumer: Any) -> Any:
    try:
        return consumer.poll(timeout_ms=POLL_MS)
    except UnreadableBatch as batch:  # Every poll would meet it again, and stop the whole partition.
        quarantine_without_scope(name, batch.record, "unreadable")
        consumer.seek(batch.partition, batch.next_offset)
        return {}


def _check_in(consumer: Any, observer: ConsumerMetrics, pulse: Pulse) -> None:
    """Commit where we stand, and record a heartbeat only if Kafka accepts that.

    A poll is as empty when Kafka is out of reach as when there is nothing to read. The commit also passes
    the markers and aborted records of transactions, which no poll returns and which would look like lag.
    """
    try:
        positions = {part: consumer.position(part, CHECK_IN_TIMEOUT_MS) for part in consumer.assignment()}
        offsets = {part: OffsetAndMetadata(at) for part, at in positions.items() if at is not None}
        consumer.commit(offsets, timeout_ms=CHECK_IN_TIMEOUT_MS)
    except (KafkaError, KeyError):  # An outage or a rebalance, which the next poll deals with.
        pulse.postpone()
        return
    if offsets:
        observer.committed(consumer, offsets)
        pulse.beat()
