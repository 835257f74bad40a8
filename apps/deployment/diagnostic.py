"""A read-only look at Kafka whose output is safe to paste into a ticket."""

import hashlib
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.contrib.postgres.aggregates import BoolOr
from django.db import Error as DatabaseError
from msgspec.structs import asdict

from apps.core.models import Flags, Side
from apps.deployment.cluster import broker_addresses, classify_host, read_cluster
from apps.deployment.supervision import DeployFailed, supervised_processes

LOOPBACK_TIMEOUT_SECONDS = 2
DEFAULT_OFF = ("publication", "activation_approved", "reverse_delivery")


def diagnose_kafka() -> dict[str, object]:
    """Return a fixed set of fields, whatever fails. One that cannot be established is None."""
    addresses = broker_addresses(settings.BRIDGE_KAFKA)
    host = addresses[0].host if addresses else ""
    with _no_logs():
        return {
            "host_sha256": hashlib.sha256(host.encode()).hexdigest() if host else None,
            "loopback_tcp_available": _listens_on_loopback(addresses[0].port) if addresses else None,
            **asdict(read_cluster()),
            "expected_topic": settings.BRIDGE_TOPICS["change-sets"],
            "legacy_host_class": classify_host(host),
            "flags": _default_off_flags(),
            "publisher_stopped": _publisher_is_stopped(),
        }


@contextmanager
def _no_logs() -> Iterator[None]:
    """The Kafka client logs hosts and topic names, at levels that depend on how logging is set up."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(before)


def _listens_on_loopback(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(LOOPBACK_TIMEOUT_SECONDS)
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _default_off_flags() -> dict[str, bool | None]:
    """Say of each flag whether any scope has it on."""
    flags = Flags.objects.filter(side=Side.TIMETABLER)
    try:
        return flags.aggregate(**{name: BoolOr(name, default=False) for name in DEFAULT_OFF})
    except DatabaseError:
        return dict.fromkeys(DEFAULT_OFF)


def _publisher_is_stopped() -> bool | None:
    try:
        return not supervised_processes()
    except DeployFailed:
        return None
