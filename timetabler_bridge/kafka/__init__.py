"""Kafka clients, all made from one description of the cluster.

The library is imported where it is used: it takes a sixth of a process's start, and most never need it.
"""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from timetabler_bridge.kafka.failures import CertificateError, failure_class, failure_name
from timetabler_bridge.kafka.records import Record, partitions_of
from timetabler_bridge.kafka.topics import TopicSettings

__all__ = ["Broker", "KafkaBroker", "KafkaSettings", "Record", "SendFailed", "failure_class", "partitions_of"]

# Room for the key, the headers and the batch's framing around the largest envelope.
RECORD_OVERHEAD_BYTES = 64 * 1024
CONNECT_TIMEOUT_MS = 3000
CALL_TIMEOUT_SECONDS = 30
FETCH_WAIT_MS = 500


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

    @property
    def topic_settings(self) -> TopicSettings:
        return TopicSettings(
            self.replication, self.min_in_sync_replicas, self.retention_seconds, self.max_record_bytes
        )

    def producer(self) -> Any:
        from timetabler_bridge.kafka.clients import Producer

        return self._open(
            Producer,
            self.send_timeout_seconds * 3 / 4,
            acks="all",
            max_request_size=self.max_record_bytes,
            max_block_ms=CONNECT_TIMEOUT_MS,
            delivery_timeout_ms=int(self.send_timeout_seconds * 1000),
            metrics_enabled=False,
        )

    def consumer(self, group: str | None = None, *, timeout_seconds: float = CALL_TIMEOUT_SECONDS) -> Any:
        """Make a consumer that starts at the oldest record and commits only when told to.

        It never sees a record of an open or aborted transaction. The time-out bounds each wait for a broker.
        """
        from timetabler_bridge.kafka.clients import Consumer

        return self._open(
            Consumer,
            timeout_seconds,
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            fetch_max_wait_ms=min(FETCH_WAIT_MS, int(timeout_seconds * 1000 / 2)),
            max_partition_fetch_bytes=self.max_record_bytes,
            # The shortest session that a broker allows by default: a killed member is replaced in 6 s.
            session_timeout_ms=6000,
            heartbeat_interval_ms=1500,
            metrics_enabled=False,
        )

    def admin(self, *, timeout_seconds: float = CALL_TIMEOUT_SECONDS) -> Any:
        """Make an admin client. The time-out bounds each wait for a broker."""
        from timetabler_bridge.kafka.clients import Admin

        return self._open(Admin, timeout_seconds)

    def create_topics(self, names: list[str], *, partitions: int) -> list[str]:
        """Create the topics that are missing, and return their names. No existing topic is changed."""
        with self.admin() as admin:
            return self.topic_settings.create(admin, names, partitions=partitions)

    def _open(self, kind: type, timeout_seconds: float, **options: Any) -> Any:
        from timetabler_bridge.kafka.clients import open_client

        if self.security_protocol.startswith("SASL"):
            options["sasl_mechanism"] = self.sasl_mechanism
            options["sasl_plain_username"] = self.sasl_username
            options["sasl_plain_password"] = self.sasl_password
        timeout_ms = int(timeout_seconds * 1000)
        return open_client(
            kind,
            self._tls_context,
            bootstrap_servers=[server.strip() for server in self.bootstrap_servers.split(",")],
            security_protocol=self.security_protocol,
            bootstrap_timeout_ms=min(CONNECT_TIMEOUT_MS, timeout_ms),
            request_timeout_ms=timeout_ms,
            reconnect_backoff_max_ms=1000,
            **options,
        )

    def _tls_context(self) -> ssl.SSLContext:
        """Read the files for each connection, so that a renewed certificate needs no restart."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file or None)
            if self.cert_file:
                # With no password given, OpenSSL would ask the terminal for an encrypted key's.
                context.load_cert_chain(self.cert_file, self.key_file or None, password="")
        except OSError:
            raise CertificateError from None
        return context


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
        producer = None
        try:
            producer = self._borrow()
            encoded = [(name, text.encode()) for name, text in headers.items()]
            future = producer.send(topic, key=key.encode(), value=value, headers=encoded)
            future.get(timeout=self._kafka.send_timeout_seconds)
        except BaseException as error:
            # A wait that ends does not cancel the send. Closing the producer does.
            if producer is not None:
                producer.close(timeout=0)
            if isinstance(error, Exception):  # The library also fails with ValueError and RuntimeError.
                raise SendFailed(failure_name(error)) from None
            raise
        self._idle.append(producer)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close(timeout=1)

    def _borrow(self) -> Any:
        try:
            return self._idle.pop()
        except IndexError:
            return self._kafka.producer()
