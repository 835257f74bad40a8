"""The faults of services and processes, which concern every scope. A fault hides those that it explains."""

from collections.abc import Iterator

from django.conf import settings

from apps.console.health.evidence import AVAILABLE, Evidence, Kafka, Survey
from apps.console.health.faults import ATTENTION, BLOCKED, Fault, duration
from apps.console.health.probes import READ_ONLY
from apps.core.heartbeats.pulse import SWEEPS
from apps.core.models import Side
from timetabler_bridge.words import counted

PROCESS_STOPPED = "process_stopped"
# Each process's name under supervisor, and what its absence means.
PROCESSES = {
    "web": ("web", "Its workers still answer, but none that ends will be replaced."),
    "publisher": ("publisher", "Nothing is being sent to Kafka."),
    "worker": ("worker", "Retries, holds and queued work are waiting."),
    "beat": ("beat", "No sweep is starting, so retries and holds are waiting."),
    "adapter": ("adapter", "Resource Booking is not seeing changes to the timetable."),
    "commands": ("commands", "Bookings of Timetabler's resources stay pending."),
    "engine": ("engine-responses", "The Scheduling Engine's responses are waiting."),
}
KAFKA_FAILURES = {
    "unavailable": "Kafka does not answer. Check the brokers, and BRIDGE_KAFKA_BOOTSTRAP_SERVERS.",
    "denied": "Kafka refuses our login, or its access. Check the BRIDGE_KAFKA_SASL_ settings, and the ACLs.",
    "certificate": "A certificate of Kafka's connection is not trusted. Check BRIDGE_KAFKA_CA_FILE.",
}


def site_faults(survey: Survey) -> list[Fault]:
    installations = sorted(survey.installations, key=side_of, reverse=True)  # Both sides list alike.
    faults = _service_faults(installations)
    if side := survey.silent_side:
        text = (
            f"{Side(side).label} did not answer ({survey.silence}). Check its {process_label('web', side)} "
            "process, and then BRIDGE_PEER_URL and BRIDGE_PEER_TOKEN."
        )
        faults.append(Fault("peer_unavailable", BLOCKED, text, side, "web"))
    for evidence in installations:
        faults += _process_faults(evidence)
    return faults


def postgres_fault(state: str) -> Fault:
    text = "PostgreSQL does not answer. Check the server, BRIDGE_DATABASE_URL, and that `migrate` has run."
    if state == READ_ONLY:
        text = "PostgreSQL takes no writes. Point BRIDGE_DATABASE_URL at the primary server."
    return Fault("database_unavailable", BLOCKED, text, subject="postgres")


def process_label(process: str, side: str) -> str:
    """Name a process as supervisor does. The launcher runs both sides under one, and so tells them apart."""
    name = PROCESSES[process][0]
    has_twin = side == Side.BOOKING and process not in settings.BRIDGE_CONSUMERS and not settings.PRODUCTION
    return f"`{name}` (`booking-{name}` in a local stack)" if has_twin else f"`{name}`"


def side_of(evidence: Evidence) -> str:
    return evidence.sides[0] if len(evidence.sides) == 1 else ""


def _service_faults(installations: list[Evidence]) -> list[Fault]:
    """What both sides of a split site see is said once. What only one sees is put down to that side."""
    seen = [(side_of(evidence), list(_faults_seen_by(evidence))) for evidence in installations]
    faults = [
        fault
        if not side or (len(seen) > 1 and all(fault in each for _, each in seen))
        else fault._replace(side=side, text=f"{Side(side).label}: {fault.text}")
        for side, found in seen
        for fault in found
    ]
    return list(dict.fromkeys(faults))


def _faults_seen_by(evidence: Evidence) -> Iterator[Fault]:
    if evidence.postgres != AVAILABLE:
        yield postgres_fault(evidence.postgres)
    if evidence.redis != AVAILABLE:
        text = (
            "Redis does not answer, so sweeps and queued work wait. Publishing does not need it. "
            "Check the server, and BRIDGE_REDIS_URL."
        )
        yield Fault("redis_unavailable", BLOCKED, text, subject="redis")
    if fault := kafka_fault(evidence.kafka):
        yield fault


def kafka_fault(kafka: Kafka) -> Fault | None:
    brokers = f"Down or out of sync: {', '.join(map(_broker_label, kafka.absent_brokers))}."
    if kafka.state != AVAILABLE:
        return Fault(f"kafka_{kafka.state}", BLOCKED, KAFKA_FAILURES[kafka.state], subject="kafka")
    if kafka.missing_topics:
        text = f"Kafka lacks {', '.join(kafka.missing_topics)}. Run `create_topics`."
        return Fault("kafka_topic_missing", BLOCKED, text, subject="kafka")
    if not kafka.takes_writes:
        text = f"Kafka has too few brokers left to take writes. {brokers}"
        return Fault("kafka_unavailable", BLOCKED, text, subject="kafka")
    if kafka.absent_brokers:
        return Fault("kafka_degraded", ATTENTION, f"Kafka is short of replicas. {brokers}", subject="kafka")
    return None


def _broker_label(node: int) -> str:
    process = "kafka" if node == 1 else f"kafka-{node}"
    return f"node {node}" if settings.PRODUCTION else f"node {node} (`{process}` in a local stack)"


def _process_faults(evidence: Evidence) -> Iterator[Fault]:
    side, kafka = side_of(evidence), kafka_fault(evidence.kafka)
    whose = f"{Side(side).label}'s" if side else "The"
    silent = {name: beat.seconds for name, beat in evidence.heartbeats.items() if beat.is_overdue}
    for name, seconds in silent.items():
        is_consumer = name in settings.BRIDGE_CONSUMERS
        if name == SWEEPS or (is_consumer and kafka and kafka.level == BLOCKED):
            continue  # A consumer's heartbeat is its word from Kafka.
        lapse = "has recorded no heartbeat" + ("" if seconds is None else f" for {duration(seconds)}")
        text = f"{whose} {process_label(name, side)} process {lapse}. {PROCESSES[name][1]}"
        yield Fault(PROCESS_STOPPED, BLOCKED, f"{text} Start it, or read its log.", side, name)
    if SWEEPS in silent and evidence.redis == AVAILABLE and not silent.keys() & {"beat", "worker"}:
        text = (
            f"{whose} sweeps have stopped. Check that {process_label('beat', side)} and "
            f"{process_label('worker', side)} use the same Redis, and that the worker is not stuck."
        )
        yield Fault("sweeps_stopped", BLOCKED, text, side, SWEEPS)
    for name, lag in evidence.kafka.lags.items():
        if lag.overdue and name not in silent:
            text = (
                f"{whose} {process_label(name, side)} process is behind, with "
                f"{counted(lag.overdue, 'record')} overdue in Kafka. Read its log, unless that number falls."
            )
            yield Fault("consumer_lag", BLOCKED, text, side, name)
