"""kafka-python's clients on our network layer, mended so that they can always be closed."""

import selectors
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.consumer.fetcher import Fetcher
from kafka.errors import KafkaError

from timetabler_bridge.kafka.connections import Network
from timetabler_bridge.kafka.records import Record

SHORTEST_SLEEP_MS = 50
SENDER_EXIT_SECONDS = 5
LEAVE_GROUP_MS = 2000


def open_client(kind: Any, tls_context: Callable[[], ssl.SSLContext], **options: Any) -> Any:
    """Make a client, or close all that it had opened. Its constructor starts a thread before it can fail."""
    with ExitStack() as undo:

        def network(**configs: Any) -> Network:
            opened: Network = kind.network_class(tls_context, **configs)
            undo.callback(opened.close)
            return opened

        def selector() -> selectors.BaseSelector:
            return undo.enter_context(selectors.DefaultSelector())

        client = kind(kafka_client=network, selector=selector, **options)
        undo.pop_all()
    return client


class Admin(KafkaAdminClient):  # type: ignore[misc]
    network_class = Network


class ProducerNetwork(Network):
    def connection_delay(self, node_id: object) -> float:
        """Say how many milliseconds the sender may sleep. It is given seconds, and 0 while it connects."""
        return max(float(super().connection_delay(node_id)) * 1000, SHORTEST_SLEEP_MS)


class Producer(KafkaProducer):  # type: ignore[misc]
    network_class = ProducerNetwork

    def close(self, timeout: float | None = None, null_logger: bool = False) -> None:
        """Wait this long for what is unsent, then cancel it. The library raises, and goes on sending."""
        if getattr(self, "_closed", True):
            return
        try:
            with suppress(KafkaError):
                self.flush(timeout)
        finally:
            self._closed = True
            self._unregister_cleanup()
            self._sender.force_close()
            self._sender._client.hang_up()
            with suppress(RuntimeError):  # The garbage collector has called us in that very thread.
                self._sender.join(SENDER_EXIT_SECONDS)


class Consumer(KafkaConsumer):  # type: ignore[misc]
    network_class = Network

    def __init__(self, **configs: Any) -> None:
        super().__init__(**configs)
        self._fetcher.PartitionRecords = FetchedBatches
        # A poll sleeps until the next heartbeat is due, and so not at all while one goes unanswered.
        until_heartbeat = self._coordinator.time_to_next_poll
        self._coordinator.time_to_next_poll = lambda: max(until_heartbeat(), SHORTEST_SLEEP_MS / 1000)
        # New metadata starts a rebalance, whose first half removes the reason for it. If the poll ends then,
        # no later one finishes it, and the member stays without its partitions or a heartbeat for good.
        has_reason = self._coordinator.need_rejoin
        self._coordinator.need_rejoin = lambda: self._coordinator.rejoining or has_reason()

    def close(self, autocommit: bool = True, timeout_ms: float = LEAVE_GROUP_MS) -> None:
        try:
            with suppress(KafkaError):  # A group that is not told drops the member by itself.
                super().close(autocommit, timeout_ms)
        finally:
            self._client.close()


class UnreadableBatch(KafkaError):  # type: ignore[misc]
    """A batch is corrupt, or has an unknown codec. Each poll raises this until the consumer seeks past it.

    `record` stands in for it, with no key, since none can be read, and with the batch's bytes as its value.
    """

    def __init__(self, partition: Any, offset: int, next_offset: int, content: bytes) -> None:
        super().__init__(f"partition {partition.partition}, offset {offset}")
        self.partition, self.next_offset = partition, next_offset
        self.record = Record(partition.topic, partition.partition, offset, b"", content, {})


class FetchedBatches(Fetcher.PartitionRecords):  # type: ignore[misc]
    """The library passes on whatever a codec raises, names no place, and spins at the next poll."""

    def _unpack_records(self, partition: Any, records: Any, *deserializers: Any) -> Iterator[Any]:
        cursor = BatchCursor(records)
        try:
            yield from super()._unpack_records(partition, cursor, *deserializers)
        except Exception:
            self.drain()
            offset = max(self.next_fetch_offset, self.fetch_offset)
            next_offset = max(cursor.next_offset(), offset + 1)
            raise UnreadableBatch(partition, offset, next_offset, bytes(cursor.content)) from None


class BatchCursor:
    """Hands out a fetch's batches, and remembers the last."""

    def __init__(self, records: Any) -> None:
        self._records = records
        self._batch: Any = None
        self.content = b""

    def next_batch(self) -> Any:
        self.content, self._batch = self._records._next_slice, None
        self._batch = self._records.next_batch()
        return self._batch

    def next_offset(self) -> int:
        """Say where the batch ends, or 0 if its header disagrees with itself and so may be corrupt too."""
        batch = self._batch
        is_sound = (
            batch is not None and batch.magic == 2 and batch.last_offset_delta + 1 == batch.records_count
        )
        return int(batch.next_offset) if is_sound else 0
