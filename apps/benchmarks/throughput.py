"""Writing, publishing and applying, each as fast as one client or process can."""

import itertools
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from django.conf import settings
from jaiminho.relayer import EventRelayer

from apps.adapter.inbox import receive_records
from apps.adapter.queries import applied_sequence
from apps.benchmarks.peer import queue_for_peer, send_and_wait
from apps.benchmarks.results import Result, judge
from apps.benchmarks.tools import alternate, campus, move_a_class, rate
from apps.core.consumers.loop import POLL_MS, group_of, next_offsets
from apps.core.db.sql import preparing_cursor
from apps.core.models import Scope, Side
from apps.outbox.models import ChangeSet
from apps.outbox.publisher import publish_pending
from apps.outbox.queries import due_streams, position
from timetabler_bridge.kafka import KafkaBroker, Record, partitions_of

ROUNDS, WRITES, BACKLOG = 11, 100, 300


def measure_writes(scale: float) -> Iterator[Result]:
    count, numbers = max(round(WRITES * scale), 2), itertools.count()

    def writes_a_second(scope: Scope) -> float:
        return rate(count, lambda: [move_a_class(scope, next(numbers)) for _ in range(count)])

    scopes = {"on": campus(), "off": campus(capture=False, publication=False)}
    rates = alternate(ROUNDS, {name: partial(writes_a_second, scope) for name, scope in scopes.items()})
    yield judge("writes_vs_capture_off", rates["on"], rates["off"])


def measure_backlog(scale: float) -> Iterator[Result]:
    count, numbers, scope = max(round(BACKLOG * scale), 2), itertools.count(), campus()
    key, topic = scope.key.encode(), settings.BRIDGE_TOPICS["change-sets"]
    payloads: list[bytes] = []
    broker, consumer = KafkaBroker(settings.BRIDGE_KAFKA), settings.BRIDGE_KAFKA.consumer(group_of("adapter"))

    def publish() -> None:
        while due_streams(scope):
            publish_pending(scope=scope, side=Side.TIMETABLER, broker=broker)

    def ours() -> float:
        publish()
        for _ in range(count):
            move_a_class(scope, next(numbers))
        waiting = ChangeSet.objects.filter(scope=scope, status=ChangeSet.Status.PENDING).order_by("sequence")
        payloads[:] = map(bytes, waiting.values_list("payload", flat=True))
        return rate(count, publish)

    def bare(*, with_a_query: bool = False) -> float:
        def send_all() -> None:
            with preparing_cursor() as cursor:
                for payload in payloads:
                    send_and_wait(key, payload)
                    if with_a_query:
                        cursor.execute("SELECT 1")

        return rate(count, send_all)

    def peer() -> float:
        queue_for_peer(key, payloads)
        return rate(count, EventRelayer().relay)

    def apply() -> None:
        consumer.resume(*partitions)
        while applied_sequence(scope) < position(scope, Side.TIMETABLER).published_sequence:
            fetched = consumer.poll(timeout_ms=POLL_MS)
            receive_records(Record.from_poll(fetched))
            consumer.commit(next_offsets(fetched))
        consumer.pause(*partitions)  # Otherwise it would fetch the next backlog off the clock.

    with closing(broker), closing(consumer):
        partitions = partitions_of(consumer, topic)
        consumer.assign(partitions)
        querying, adapter = partial(bare, with_a_query=True), partial(rate, count, apply)
        rates = alternate(
            ROUNDS, {"ours": ours, "bare": bare, "querying": querying, "peer": peer, "adapter": adapter}
        )
    yield judge("publisher_vs_bare_producer", rates["ours"], rates["bare"])
    yield judge("publisher_vs_producer_with_a_query", rates["ours"], rates["querying"])
    yield judge("publisher_vs_jaiminho", rates["ours"], rates["peer"])
    yield judge("adapter_vs_publisher", rates["adapter"], rates["ours"])
