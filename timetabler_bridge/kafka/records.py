"""What a consumer fetches, and from where."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Record(NamedTuple):
    """A record as it was fetched. It stays bytes, since a deserializer that raises stalls the consumer."""

    topic: str
    partition: int
    offset: int
    key: bytes
    value: bytes
    headers: Mapping[str, str]

    @classmethod
    def from_fetched(cls, fetched: Any) -> "Record":
        headers = {name: (value or b"").decode(errors="replace") for name, value in fetched.headers}
        key, value = fetched.key or b"", fetched.value or b""
        return cls(fetched.topic, fetched.partition, fetched.offset, key, value, headers)

    @classmethod
    def from_poll(cls, batches: Mapping[Any, Any]) -> list["Record"]:
        return [cls.from_fetched(fetched) for batch in batches.values() for fetched in batch]


def partitions_of(consumer: Any, *topics: str) -> list[Any]:
    from kafka import TopicPartition

    return [TopicPartition(name, n) for name in topics for n in sorted(consumer.partitions_for_topic(name))]
