"""What may be said of the Kafka settings and cluster: classes, counts and fingerprints, never a value."""

import ipaddress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from django.conf import settings
from msgspec import Struct

from apps.core.topics import topic_faults
from timetabler_bridge.kafka import KafkaSettings, failure_class
from timetabler_bridge.wire import digest

DEFAULT_PORT = 9092
TIMEOUT_SECONDS = 10


class Address(NamedTuple):
    host: str
    port: int


class Cluster(Struct):
    """A class is `available`, `not_configured` or a class of failure. What is not known is None."""

    broker_metadata: str = "not_configured"
    broker_count: int | None = None
    topic_metadata: str = "not_configured"
    topic_count: int | None = None
    expected_topic_exists: bool | None = None
    topic_faults: list[str] | None = None


def broker_addresses(kafka: KafkaSettings) -> list[Address]:
    """Return the bootstrap servers, or none if any of them is malformed."""
    try:
        servers = [urlsplit(f"//{server.strip()}") for server in kafka.bootstrap_servers.split(",")]
        addresses = [Address(server.hostname or "", server.port or DEFAULT_PORT) for server in servers]
    except ValueError:
        return []
    is_plain = all(server.hostname and not server.path and "@" not in server.netloc for server in servers)
    return addresses if is_plain else []


def classify_host(host: str) -> str:
    """Say what kind of host this is, without resolving it."""
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return "name" if host else "unset"
    return "loopback" if address.is_loopback else "private" if address.is_private else "public"


def incomplete_settings(kafka: KafkaSettings) -> list[str]:
    """Name the variables that must be set or corrected before anything can be published."""
    sasl, tls = kafka.security_protocol.startswith("SASL"), kafka.security_protocol.endswith("SSL")
    is_faulty = {
        "BOOTSTRAP_SERVERS": not broker_addresses(kafka),
        "SECURITY_PROTOCOL": (kafka.sasl_password and not sasl) or (kafka.cert_file and not tls),
        "SASL_MECHANISM": sasl and not kafka.sasl_mechanism,
        "SASL_USERNAME": sasl and not kafka.sasl_username,
        "SASL_PASSWORD": sasl and not kafka.sasl_password,
        "CA_FILE": kafka.ca_file and not Path(kafka.ca_file).is_file(),
        "CERT_FILE": (kafka.cert_file or kafka.key_file) and not Path(kafka.cert_file).is_file(),
        "KEY_FILE": kafka.key_file and not Path(kafka.key_file).is_file(),
    }
    return [f"BRIDGE_KAFKA_{name}" for name, faulty in is_faulty.items() if faulty]


def settings_fingerprint() -> str:
    """Processes with one fingerprint publish alike. It omits the password, which could be guessed from it."""
    kafka = asdict(settings.BRIDGE_KAFKA) | {"sasl_password": ""}
    return digest([settings.BRIDGE_ENVIRONMENT, settings.BRIDGE_TOPICS["change-sets"], kafka])


def read_cluster() -> Cluster:
    """Ask for metadata and the topics' settings alone. No topic can be created by asking."""
    cluster = Cluster()
    if incomplete_settings(settings.BRIDGE_KAFKA):
        return cluster
    try:
        with settings.BRIDGE_KAFKA.admin(timeout_seconds=TIMEOUT_SECONDS) as admin:
            brokers = admin.describe_cluster()["brokers"]
            cluster.broker_count = sum(not broker.get("is_fenced") for broker in brokers)
            cluster.broker_metadata = "available"
            topics = admin.list_topics()
            cluster.topic_faults = topic_faults(admin)
    except Exception as error:  # Whatever it is, its message can hold a host or a credential.
        cluster.topic_metadata = failure_class(error)
        if cluster.broker_count is None:
            cluster.broker_metadata = cluster.topic_metadata
        return cluster
    cluster.topic_metadata, cluster.topic_count = "available", len(topics)
    cluster.expected_topic_exists = settings.BRIDGE_TOPICS["change-sets"] in topics
    return cluster
