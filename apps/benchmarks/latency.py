"""How long one change takes to reach the topic and the mirror, on a running stack, at ten a second."""

import itertools
import random
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from django.conf import settings
from django.db import connection

from apps.benchmarks.peer import TOPIC, queue_for_peer, send_and_wait
from apps.benchmarks.results import Result, judge
from apps.benchmarks.tools import campus, move_a_class
from apps.core.db.sql import run_sql
from apps.outbox.models import ChangeSet
from timetabler_bridge.acceptance.measurements import percentile
from timetabler_bridge.kafka import partitions_of
from timetabler_bridge.poll import wait_until

ROUNDS, SAMPLES, PER_SECOND = 3, 60, 10
PATIENCE_SECONDS = 120
LOOK_SECONDS = 0.002
FLOOR, PEER = b"floor", b"peer"
APPLIED = "SELECT coalesce(max(applied_sequence), 0) FROM adapter_cursor WHERE scope_id = %s"
UNSENT_BY_PEER = "SELECT 1 FROM jaiminho_event WHERE sent_at IS NULL"

# For each stream of events, the wall-clock time of each, in order. All clocks here are one machine's.
Times = dict[object, list[float]]


def measure_latency(scale: float) -> Iterator[Result]:
    count, numbers, scope = max(round(SAMPLES * scale), 2), itertools.count(), campus()
    move_a_class(scope, next(numbers))
    ours = ChangeSet.objects.filter(scope=scope).order_by("sequence")
    payload, key = bytes(ours.get(sequence=2).payload), scope.key.encode()
    run_sql("CREATE TABLE bench_floor (payload bytea)")
    send_and_wait(b"warm", payload)
    began: Times = defaultdict(list)
    ended: Times = defaultdict(list)

    def floor() -> None:
        began[FLOOR].append(time.time())
        run_sql("INSERT INTO bench_floor VALUES (%s)", [payload])
        send_and_wait(FLOOR, payload)

    def peer() -> None:
        began[PEER].append(time.time())
        queue_for_peer(PEER, [payload])

    def look_at_mirror() -> None:
        [(applied,)] = run_sql(APPLIED, [scope.pk])
        ended["mirror"] += [time.time()] * (applied - len(ended["mirror"]))
        time.sleep(LOOK_SECONDS)

    def has_arrived(stream: object, total: int) -> None:
        if not wait_until(lambda: len(ended[stream]) >= total, PATIENCE_SECONDS):
            raise TimeoutError(f"{stream!r} did not arrive.")

    with _watching_topics(ended):
        for _ in range(ROUNDS + 1):
            with repeating(look_at_mirror):
                paced(count, lambda: move_a_class(scope, next(numbers)))
                has_arrived("mirror", ours.count())
            paced(count, floor)
            has_arrived(FLOOR, len(began[FLOOR]))
            with _peer_relay():
                peer()
                has_arrived(PEER, len(began[PEER]))
                # That one waited for the relay to start, so it is left out.
                del began[PEER][-1], ended[PEER][-1]
                paced(count, peer)
                has_arrived(PEER, len(began[PEER]))
    captured = ours.values_list("captured_at", flat=True)
    began[key] = began["mirror"] = [moment.timestamp() for moment in captured]

    def worst(stream: object) -> float | None:
        waits = [1000 * (end - start) for start, end in zip(began[stream], ended[stream], strict=True)]
        return percentile(waits[-ROUNDS * count :], 95)

    yield judge("commit_to_mirror_p95_vs_floor", worst("mirror"), worst(FLOOR))
    yield judge("commit_to_topic_p95_vs_jaiminho", worst(key), worst(PEER))


def paced(count: int, action: Callable[[], object]) -> None:
    """Act once in each tenth of a second, at a random point, so as not to fall into step with any poll."""
    start, jitter = time.monotonic(), random.Random(count)
    for number in range(count):
        time.sleep(max(start + (number + jitter.random()) / PER_SECOND - time.monotonic(), 0))
        action()


@contextmanager
def _watching_topics(ended: Times) -> Iterator[None]:
    with closing(settings.BRIDGE_KAFKA.consumer()) as consumer:
        consumer.assign(partitions_of(consumer, TOPIC, settings.BRIDGE_TOPICS["change-sets"]))

        def fetch() -> None:
            for record in itertools.chain(*consumer.poll(timeout_ms=200).values()):
                if record.key == FLOOR:
                    run_sql("INSERT INTO bench_floor VALUES (%s)", [record.value])
                ended[record.key].append(time.time())

        with repeating(fetch):
            yield


@contextmanager
def repeating(action: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def run() -> None:
        with closing(connection):
            while not stop.is_set():
                action()

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def _peer_relay() -> Iterator[None]:
    """Run the peer's own relay, at its default poll, in a process of its own as our publisher is."""
    command = [sys.executable, "-P", "-m", "django", "events_relay", "--run-in-loop"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as relay:
        try:
            yield
        finally:
            # Ended between polls, it has marked its last event as sent and will not send it again.
            wait_until(lambda: not run_sql(UNSENT_BY_PEER), PATIENCE_SECONDS)
            relay.terminate()
