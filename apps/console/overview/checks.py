"""The services and processes that the verdict rests on, so that the page shows what it has checked."""

from collections.abc import Iterator
from typing import NamedTuple

from django.conf import settings

from apps.console.health.evidence import AVAILABLE, Evidence, Survey
from apps.console.health.faults import BLOCKED, WELL, duration
from apps.console.health.site_faults import PROCESSES, kafka_fault, side_of
from apps.core.models import Side

STATES = {
    AVAILABLE: "Answers",
    "unavailable": "No answer",
    "read_only": "Takes no writes",
    "denied": "Refuses us",
    "certificate": "Certificate not trusted",
}


class Check(NamedTuple):
    name: str
    level: str
    note: str


def checks(survey: Survey) -> list[tuple[str, list[Check]]]:
    """Give a heading and the checks for each installation that answered."""
    return [
        (Side(side_of(evidence)).label if side_of(evidence) else "", list(_checks_of(evidence)))
        for evidence in sorted(survey.installations, key=side_of, reverse=True)
    ]


def _checks_of(evidence: Evidence) -> Iterator[Check]:
    for name, state in (("PostgreSQL", evidence.postgres), ("Redis", evidence.redis)):
        yield Check(name, WELL if state == AVAILABLE else BLOCKED, STATES[state])
    kafka, fault = evidence.kafka, kafka_fault(evidence.kafka)
    lacks = (
        "A topic is missing" if kafka.missing_topics else "Short of brokers" if kafka.absent_brokers else ""
    )
    yield Check("Kafka", fault.level if fault else WELL, lacks or STATES[kafka.state])
    for name, beat in evidence.heartbeats.items():
        note = "Never seen" if beat.seconds is None else f"Seen {duration(beat.seconds)} ago"
        lag = kafka.lags.get(name)
        if name in settings.BRIDGE_CONSUMERS:
            note += f", {lag.unread:,} unread" if lag else ", lag unknown"
        is_late = beat.is_overdue or (lag and lag.overdue)
        yield Check(PROCESSES[name][0] if name in PROCESSES else name, BLOCKED if is_late else WELL, note)
