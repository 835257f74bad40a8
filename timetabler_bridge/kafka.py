"""Kafka clients, all made from one description of the cluster.

The library is imported where it is used: it takes a sixth of a process's start, and most never need it.
"""

import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

# Room for the key, the headers and the batch's framing around the largest envelope.
RECORD_OVERHEAD_BYTES = 64 * 1024
CONNECT_TIMEOUT_MS = 3000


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


@dataclass(frozen=True)
class KafkaSettings:
    bootstrap_servers: str
    security_protocol: str = "PLAINTEXT"
    sasl_mechanism: str = ""
    sasl_username: str = ""
    sasl_password: str = field(default="", repr=False)
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    max_payload_bytes: int = 8 * 1024 * 1024
    send_timeout_seconds: float = 8
    replication: int = 1
    min_in_sync_replicas: int = 1
    retention_seconds: int = 30 * 24 * 3600

    @property
    def max_record_bytes(self) -> int:
        return self.max_payload_bytes + RECORD_OVERHEAD_BYTES

    def producer(self) -> Any:
        from kafka import KafkaProducer

        timeout_ms = int(self.send_timeout_seconds * 1000)
        return KafkaProducer(
            **self._connection(),
            acks="all",
            allow_auto_create_topics=False,
            max_request_size=self.max_record_bytes,
            max_block_ms=CONNECT_TIMEOUT_MS,
            request_timeout_ms=timeout_ms * 3 // 4,
            delivery_timeout_ms=timeout_ms,
            metrics_enabled=False,
        )

    def consumer(self, group: str | None = None, *, timeout_seconds: float = 30) -> Any:
        """Make a consumer that starts at the oldest record and commits only when told to."""
        from kafka import KafkaConsumer

        return KafkaConsumer(
            **self._connection(),
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            request_timeout_ms=int(timeout_seconds * 1000),
            allow_auto_create_topics=False,
            max_partition_fetch_bytes=self.max_record_bytes,
            # The shortest session that a broker allows by default: a killed member is replaced in 6 s.
            session_timeout_ms=6000,
            heartbeat_interval_ms=1500,
            metrics_enabled=False,
        )

    def admin(self, *, timeout_seconds: float = 30) -> Any:
        from kafka import KafkaAdminClient

        return KafkaAdminClient(**self._connection(), request_timeout_ms=int(timeout_seconds * 1000))

    def create_topics(self, names: list[str], *, partitions: int) -> list[str]:
        """Create the topics that are missing, sized for the largest record, and return their names."""
        from kafka.errors import TopicAlreadyExistsError

        configs = {
            "cleanup.policy": "delete",
            "max.message.bytes": str(self.max_record_bytes),
            "min.insync.replicas": str(self.min_in_sync_replicas),
            "retention.bytes": "-1",
            "retention.ms": str(self.retention_seconds * 1000),
            "unclean.leader.election.enable": "false",
        }
        options = {"num_partitions": partitions, "replication_factor": self.replication, "configs": configs}
        created = []
        with self.admin() as admin:
            for name in sorted(set(names) - set(admin.list_topics())):
                with suppress(TopicAlreadyExistsError):  # The other side got there first.
                    admin.create_topics({name: options}, wait_for_metadata=True)
                    created.append(name)
        return created

    def _connection(self) -> dict[str, Any]:
        options: dict[str, Any] = {
            "bootstrap_servers": [server.strip() for server in self.bootstrap_servers.split(",")],
            "security_protocol": self.security_protocol,
            "bootstrap_timeout_ms": CONNECT_TIMEOUT_MS,
            "reconnect_backoff_max_ms": 1000,
        }
        if self.security_protocol.endswith("SSL"):
            options["ssl_context"] = context = ssl.create_default_context(cafile=self.ca_file or None)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file or None)
        if self.security_protocol.startswith("SASL"):
            options["sasl_mechanism"] = self.sasl_mechanism
            options["sasl_plain_username"] = self.sasl_username
            options["sasl_plain_password"] = self.sasl_password
        return options


def failure_class(error: BaseException) -> str:
    """Sort a client's exception into `denied`, `certificate` or `unavailable`."""
    from kafka.errors import AuthorizationError, SaslAuthenticationFailedError

    if isinstance(error, AuthorizationError | SaslAuthenticationFailedError):
        return "denied"
    return "certificate" if isinstance(error, ssl.SSLError) else "unavailable"


class SendFailed(Exception):
    """The broker gave no acknowledgement; the record may still have arrived.

    The text is the cause's class name alone, since its message can hold hosts or credentials.
    """


class Broker(Protocol):
    def send(self, *, topic: str, key: str, value: bytes, headers: Mapping[str, str]) -> None:
        """Return once the broker has acknowledged the record, or raise `SendFailed`."""


class KafkaBroker:
    """Sends one record at a time. Safe to share between threads, and to create before a fork."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        # Each send borrows a producer of its own, so that one scope's failure cancels no other's send.
        self._idle: list[Any] = []

    def send(self, *, topic: str, key: str, value: bytes, headers: Mapping[str, str]) -> None:
        from kafka.errors import KafkaError

        producer = None
        try:
            producer = self._borrow()
            encoded = [(name, text.encode()) for name, text in headers.items()]
            future = producer.send(topic, key=key.encode(), value=value, headers=encoded)
            future.get(timeout=self._kafka.send_timeout_seconds)
        except (KafkaError, OSError) as error:
            # A wait that times out does not cancel the send. Closing the producer does.
            if producer is not None:
                producer.close(timeout=0)
            raise SendFailed(type(error).__name__) from None
        self._idle.append(producer)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close(timeout=1)

    def _borrow(self) -> Any:
        try:
            return self._idle.pop()
        except IndexError:
            return self._kafka.producer()
