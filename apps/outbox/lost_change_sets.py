"""Finding the change sets that a side has sent to Kafka, and that its outbox no longer has."""

import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import msgspec
import structlog
from django.conf import settings

from apps.core.continuity import continuity_of, database_identity, key_id
from apps.core.errors import Paused
from apps.core.models import Continuity, LostChangeSet, Scope
from apps.outbox.event_ids import is_own_event_id
from apps.outbox.models import ChangeSet
from apps.outbox.publisher import TOPICS
from timetabler_bridge.kafka import Record, partitions_of
from timetabler_bridge.restores import Heading

log = structlog.get_logger(__name__)

CLOCK_MARGIN = timedelta(minutes=5)  # Records carry the publisher's time, and checks the database's.
SILENCE_SECONDS = 5  # With the time to connect, it is under the time that one side waits for the other.
POLL_MS = 200


class KafkaSilent(Paused):
    """Kafka did not answer, or lacks the topic, so the database could not be compared with it."""


def lost_change_sets(scope: Scope, side: str) -> Iterator[Heading]:
    """Yield each, once for every copy, that was sent since the side was last known to have them all."""
    continuity = continuity_of(scope, side)
    # A database that was moved to an installation with another key cannot recognise its own records.
    takes_any = is_replaced(continuity) and continuity.key_id != key_id()
    since = continuity.kafka_checked_at or _last_captured_at(scope, side)
    for records in _records_since(settings.BRIDGE_TOPICS[TOPICS[side]], since - CLOCK_MARGIN):
        headings = _headings(record for record in records if record.key == scope.key.encode())
        ours = [
            each
            for each in headings
            if takes_any or is_own_event_id(each.event_id, scope.key, side, each.source_sequence)
        ]
        ids = [each.event_id for each in ours]
        kept = ChangeSet.objects.filter(transaction_id__in=ids).values_list("transaction_id", flat=True)
        known = set(map(str, kept)) | written_off(scope, side, ids)
        yield from (each for each in ours if each.event_id not in known)


def is_replaced(continuity: Continuity) -> bool:
    """Say whether the database is certainly not the one last checked, as opposed to merely restarted."""
    now = database_identity(continuity.scope)
    return bool(continuity.copy) and (continuity.copy, continuity.timeline) != (now.copy, now.timeline)


def write_off(scope: Scope, side: str, lost: Iterable[Heading]) -> None:
    """Have a side pass over these records from now on. Kafka keeps them, and their sequences are reused."""
    rows = [LostChangeSet(scope=scope, side=side, event_id=each.event_id) for each in lost]
    LostChangeSet.objects.bulk_create(rows, ignore_conflicts=True, batch_size=5000)


def written_off(scope: Scope, side: str, event_ids: Iterable[str]) -> set[str]:
    rows = LostChangeSet.objects.filter(scope=scope, side=side, event_id__in=event_ids)
    return set(rows.values_list("event_id", flat=True))


def _last_captured_at(scope: Scope, side: str) -> datetime:
    stream = ChangeSet.objects.filter(scope=scope, side=side).order_by("sequence")
    return stream.values_list("captured_at", flat=True).last() or scope.created_at


def _headings(records: Iterable[Record]) -> Iterator[Heading]:
    for record in records:
        with suppress(msgspec.DecodeError, ValueError, RecursionError):  # Its consumer reports a bad record.
            heading = msgspec.json.decode(record.value, type=Heading)
            if str(uuid.UUID(heading.event_id)) == heading.event_id:
                yield heading


def _records_since(topic: str, since: datetime) -> Iterator[list[Record]]:
    from kafka.errors import KafkaError

    try:
        with settings.BRIDGE_KAFKA.consumer(timeout_seconds=SILENCE_SECONDS) as consumer:
            yield from _read_to_end(consumer, topic, since)
    except (KafkaError, OSError):
        raise KafkaSilent() from None


def _read_to_end(consumer: Any, topic: str, since: datetime) -> Iterator[list[Record]]:
    if not (partitions := partitions_of(consumer, topic)):
        raise KafkaSilent()
    ends = consumer.end_offsets(partitions)
    starts = consumer.offsets_for_times(dict.fromkeys(partitions, since.timestamp() * 1000))
    reached = {partition: start.offset for partition, start in starts.items() if start}
    consumer.assign(list(reached))
    for partition, offset in reached.items():
        consumer.seek(partition, offset)
    deadline = time.monotonic() + SILENCE_SECONDS
    while any(offset < ends[partition] for partition, offset in reached.items()):
        yield _poll(consumer)
        before = reached
        reached = {each: consumer.position(each, timeout_ms=POLL_MS) or at for each, at in before.items()}
        if reached != before:
            deadline = time.monotonic() + SILENCE_SECONDS
        elif time.monotonic() > deadline:
            raise KafkaSilent()


def _poll(consumer: Any) -> list[Record]:
    """Pass over a batch that cannot be read. Its consumer quarantines it, and no wait would mend it."""
    from timetabler_bridge.kafka.clients import UnreadableBatch

    try:
        return Record.from_poll(consumer.poll(timeout_ms=POLL_MS))
    except UnreadableBatch as batch:
        place = {name: getattr(batch.record, name) for name in ("topic", "partition", "offset")}
        log.warning("unreadable_batch_passed", **place)
        consumer.seek(batch.partition, batch.next_offset)
        return []
