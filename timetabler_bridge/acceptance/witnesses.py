"""Reading Kafka and both databases. Nothing here commits an offset or writes a row."""

import time
from collections import defaultdict
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from msgspec import Struct, convert

from timetabler_bridge.acceptance.checker.facts import Delivered, Document
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.target import Target
from timetabler_bridge.kafka import KafkaSettings, partitions_of
from timetabler_bridge.launcher.home import SIDES

FETCH_TIMEOUT_SECONDS = 120


class Inspection(Struct):
    """What `inspect_scopes` prints."""

    environment: str
    topics: dict[str, str]
    max_members: int
    max_envelope_bytes: int
    max_allocations: int
    lease_seconds: float
    booking_lease_seconds: float
    deadlocks: int
    scopes_with_reverse_delivery: int
    scopes: dict[str, Document]


def inspect(target: Target, side: str, scopes: Sequence[str] = ()) -> Inspection:
    found = convert(target.manage(side, "inspect_scopes", side, *scopes), Inspection)
    if found.environment == "production":
        raise AcceptanceError(f"The {side} side is a production environment. Acceptance never runs there.")
    return found


def inspect_both(target: Target, scopes: Sequence[str] = ()) -> list[Inspection]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda side: inspect(target, side, scopes), SIDES))


class Topic:
    """Reads one run's records from a topic, each time from where it left off."""

    def __init__(self, kafka: KafkaSettings, name: str, *, key_prefix: str) -> None:
        self._kafka, self._name, self._key_prefix = kafka, name, key_prefix.encode()
        self._offsets: dict[Any, int] = {}
        self._partitions: dict[bytes, int] = {}

    def partition_of(self, key: str) -> int:
        """Return the partition in which a key's records really are. This reads on until it meets one."""
        with closing(self.read()) as records:
            if not any(found == key for found, _ in records):
                raise AcceptanceError(f"{self._name} holds no record of {key}.")
        return self._partitions[key.encode()]

    def read(self) -> Generator[tuple[str, bytes], None, None]:
        """Yield the key and value of each new record, up to the end of the topic as it is now."""
        with self._kafka.consumer() as consumer:
            parts = partitions_of(consumer, self._name)
            consumer.assign(parts)
            ends = consumer.end_offsets(parts)
            self._offsets = consumer.beginning_offsets(parts) | self._offsets
            for part, offset in self._offsets.items():
                consumer.seek(part, offset)
            deadline = time.monotonic() + FETCH_TIMEOUT_SECONDS
            while any(self._offsets[part] < end for part, end in ends.items()):
                if time.monotonic() > deadline:
                    raise AcceptanceError(f"Kafka did not give up the rest of {self._name}.")
                for part, records in consumer.poll(timeout_ms=500).items():
                    ours = [record for record in records if (record.key or b"").startswith(self._key_prefix)]
                    self._partitions |= {record.key: part.partition for record in ours}
                    yield from ((r.key.decode(errors="replace"), r.value or b"") for r in ours)
                    self._offsets[part] = records[-1].offset + 1
                    deadline = time.monotonic() + FETCH_TIMEOUT_SECONDS


class Deliveries:
    """A run's change sets as Kafka holds them, by scope. Each record is fetched and hashed once."""

    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._by_scope: dict[str, list[Delivered]] = defaultdict(list)

    def refreshed(self) -> dict[str, list[Delivered]]:
        for scope, payload in self._topic.read():
            self._by_scope[scope].append(Delivered.read(payload))
        return self._by_scope
