"""The baselines' way to Kafka: our own producer settings, on a topic of their own that is made like ours."""

import functools
from typing import Any

from django.conf import settings
from django.db import transaction
from jaiminho.send import save_to_outbox

TOPIC = "bench.baseline"


@functools.cache
def _producer() -> Any:
    settings.BRIDGE_KAFKA.create_topics([TOPIC], partitions=settings.BRIDGE_KAFKA_PARTITIONS)
    return settings.BRIDGE_KAFKA.producer()


def send_and_wait(key: bytes, value: bytes) -> None:
    _producer().send(TOPIC, key=key, value=value).get(timeout=30)


@save_to_outbox  # type: ignore[untyped-decorator]
def send_later(key: bytes, value: bytes) -> None:
    send_and_wait(key, value)


def queue_for_peer(key: bytes, values: list[bytes]) -> None:
    with transaction.atomic():
        for value in values:
            send_later(key, value)
