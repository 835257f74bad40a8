"""A scripted stand-in for the Scheduling Engine, for demos and acceptance runs. It solves nothing."""

import time
from contextlib import closing
from typing import NoReturn

import msgspec
import structlog
from django.conf import settings
from kafka.errors import KafkaError

from apps.core.consumers.loop import COMMIT_TIMEOUT_MS, POLL_MS, RECONNECT_SECONDS, group_of
from apps.core.errors import Invalid, NotAllowedNow
from apps.timetable.engine.requests import RequestRecord
from timetabler_bridge.kafka import Broker, KafkaBroker, Record, SendFailed
from timetabler_bridge.parsers import parse_json

log = structlog.get_logger(__name__)


def run_scripted_engine() -> NoReturn:
    """Answer every scope's requests until interrupted. After an outage it may answer some twice."""
    if settings.PRODUCTION:
        raise NotAllowedNow("The scripted engine is a stand-in, and does not run in production.")
    with closing(KafkaBroker(settings.BRIDGE_KAFKA)) as broker:
        while True:
            try:
                _serve(broker)
            except (KafkaError, OSError, SendFailed) as error:
                log.warning("scripted_engine_interrupted", error=type(error).__name__)
                time.sleep(RECONNECT_SECONDS)


def answer(record: Record, broker: Broker) -> None:
    """Send back the changes that the problem itself holds, or none."""
    try:
        request = parse_json(record.value, RequestRecord)
    except Invalid:
        log.warning("scripted_engine_skipped", partition=record.partition, offset=record.offset)
        return
    response = {"request_id": request.request_id, "changes": request.problem.get("changes", [])}
    broker.send(
        topic=settings.BRIDGE_TOPICS["engine-responses"],
        key=record.key.decode(errors="replace"),
        value=msgspec.json.encode(response),
        headers=record.headers,
    )


def _serve(broker: Broker) -> NoReturn:
    with settings.BRIDGE_KAFKA.consumer(group_of("scripted-engine")) as consumer:
        consumer.subscribe([settings.BRIDGE_TOPICS["engine-requests"]])
        while True:
            if batches := consumer.poll(timeout_ms=POLL_MS):
                for record in Record.from_poll(batches):
                    answer(record, broker)
                consumer.commit(timeout_ms=COMMIT_TIMEOUT_MS)
