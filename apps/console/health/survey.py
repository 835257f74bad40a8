"""Gathering the evidence, in the process that is asked for a verdict. No worker takes part."""

from contextlib import closing

import structlog
from django.conf import settings
from django.db import Error
from msgspec import Struct

from apps.console.health import probes
from apps.console.health.cluster import consumers_here
from apps.console.health.evidence import AVAILABLE, UNAVAILABLE, Evidence, Heartbeat, Survey
from apps.console.health.facts import read_facts
from apps.core.heartbeats.pulse import SWEEPS, heartbeat_ages, record_heartbeat
from apps.core.models import Side
from apps.core.telemetry.processes import is_service_running
from timetabler_bridge.http_ports import Peer
from timetabler_bridge.ports import NoAnswer, Operation

log = structlog.get_logger(__name__)

# It belongs to no scope and needs no database, so it is not one of the ports' operations.
EVIDENCE = Operation("evidence", "health/evidence", Struct, Evidence)
# Longer than the other side's probes may take, and shorter than Prometheus waits for a scrape.
PEER_SECONDS = probes.PROBE_SECONDS + 3
LATE = "it took too long"


def take_survey() -> Survey:
    others = [side for side in Side.values if side not in settings.BRIDGE_SIDES]
    if not others:
        return Survey([local_evidence()])
    answer = _peer.start()
    ours, theirs = local_evidence(), answer()
    return Survey([ours, theirs]) if isinstance(theirs, Evidence) else Survey([ours], others[0], theirs)


def local_evidence() -> Evidence:
    answers = probes.postgres.start(), probes.redis.start(), probes.kafka.start()
    evidence = Evidence(list(settings.BRIDGE_SIDES), answers[0](), answers[1](), answers[2]())
    if evidence.postgres == AVAILABLE:  # Otherwise this thread's own connection might never answer.
        try:
            evidence.heartbeats, evidence.scopes = _heartbeats(), read_facts()
        except Error as error:
            log.warning("database_unavailable", error=type(error).__name__)
            evidence.postgres = UNAVAILABLE
    return evidence


def _heartbeats() -> dict[str, Heartbeat]:
    if is_service_running():  # The web server's heartbeat is that it answers.
        record_heartbeat("web")
    ages, timeout = heartbeat_ages(), settings.BRIDGE_HEARTBEAT_TIMEOUT_SECONDS
    expected = ["web", "publisher", "worker", "beat", SWEEPS, *consumers_here()]
    return {name: Heartbeat(ages.get(name), name not in ages or ages[name] > timeout) for name in expected}


def _ask_peer() -> Evidence | str:
    with closing(Peer(settings.BRIDGE_PEER_URL, settings.BRIDGE_PEER_TOKEN, PEER_SECONDS)) as peer:
        try:
            reply = peer.call(EVIDENCE, "", b"", {})
        except NoAnswer as silence:
            return LATE if str(silence).endswith("Timeout") else str(silence)
    return reply if isinstance(reply, Evidence) else "its release is too old to report its health"


_peer: probes.Probe[Evidence | str] = probes.Probe("peer", _ask_peer, LATE, PEER_SECONDS)
