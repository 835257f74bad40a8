"""Our publisher beside Debezium, which reads the same commits from PostgreSQL's log. It is only a peer."""

import itertools
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import msgspec
from django.conf import settings
from django.db import connection

from apps.benchmarks.latency import PATIENCE_SECONDS, paced, repeating
from apps.benchmarks.results import Result, judge
from apps.benchmarks.tools import BENCH, campus, move_a_class
from apps.core.db.sql import run_sql
from apps.core.flags import set_flags
from apps.core.models import Side
from apps.outbox.models import ChangeSet
from apps.outbox.notifications import notify_on_commit
from timetabler_bridge.acceptance.measurements import percentile
from timetabler_bridge.kafka import partitions_of
from timetabler_bridge.launcher import downloads
from timetabler_bridge.launcher.home import HOST, reserve_port
from timetabler_bridge.poll import wait_until

VERSION = "3.7.1.Final"
TOPIC = "debezium.public.outbox_changeset"
WARM_UP, SAMPLES, ROUNDS, BACKLOG = 1000, 1000, 3, 2000
STREAMING = "SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"


class Row(msgspec.Struct):
    sequence: int


class Heading(msgspec.Struct):
    """What tells a change set from the others, in our record or in Debezium's."""

    source_sequence: int = 0
    after: Row | None = None


def measure_debezium(scale: float) -> Iterator[Result]:
    ours, numbers = settings.BRIDGE_TOPICS["change-sets"], itertools.count()
    arrivals: dict[str, dict[int, float]] = {ours: {}, TOPIC: {}}  # The first of each sequence.
    settings.BRIDGE_KAFKA.create_topics([TOPIC], partitions=1)

    def write() -> int:
        return move_a_class(scope, next(numbers)).source_sequence or 0

    def await_arrival(sequence: int, *topics: str) -> None:
        if not wait_until(lambda: all(sequence in arrivals[each] for each in topics), PATIENCE_SECONDS):
            raise TimeoutError(f"Change set {sequence} did not arrive.")

    def rate(topic: str, sequences: list[int]) -> float:
        await_arrival(sequences[-1], topic)
        return len(sequences) / (arrivals[topic][sequences[-1]] - arrivals[topic][sequences[0]])

    def stop_connector() -> None:
        connector.put("stop").raise_for_status()
        wait_until(lambda: not run_sql(STREAMING), PATIENCE_SECONDS)

    with _connect() as connector, _watching(arrivals):
        scope = campus()
        await_arrival([write() for _ in range(_scaled(WARM_UP, scale))][-1], ours, TOPIC)
        timed: list[int] = []
        paced(_scaled(SAMPLES, scale), lambda: timed.append(write()))
        await_arrival(timed[-1], ours, TOPIC)
        rates: dict[str, list[float]] = {ours: [], TOPIC: []}
        set_flags(scope=scope, side=Side.BOOKING, by=BENCH, application=False)
        stop_connector()
        for _ in range(ROUNDS):
            set_flags(scope=scope, side=Side.TIMETABLER, by=BENCH, publication=False)
            backlog = [write() for _ in range(_scaled(BACKLOG, scale))]
            connector.put("resume").raise_for_status()
            rates[TOPIC].append(rate(TOPIC, backlog))
            stop_connector()  # Or it would spend our turn decoding the publisher's updates.
            set_flags(scope=scope, side=Side.TIMETABLER, by=BENCH, publication=True)
            notify_on_commit(scope.pk, Side.TIMETABLER)
            rates[ours].append(rate(ours, backlog))
    captured = dict(ChangeSet.objects.filter(scope=scope).values_list("sequence", "captured_at"))
    worst = [
        percentile([1000 * (arrivals[topic][each] - captured[each].timestamp()) for each in timed], 99)
        for topic in (ours, TOPIC)
    ]
    yield judge("publisher_vs_debezium", statistics.median(rates[ours]), statistics.median(rates[TOPIC]))
    yield judge("commit_to_topic_p99_vs_debezium", *worst)


def _scaled(count: int, scale: float) -> int:
    return max(round(count * scale), 2)


@contextmanager
def _watching(arrivals: dict[str, dict[int, float]]) -> Iterator[None]:
    with closing(settings.BRIDGE_KAFKA.consumer()) as consumer:
        consumer.assign(partitions_of(consumer, *arrivals))

        def fetch() -> None:
            for record in itertools.chain(*consumer.poll(timeout_ms=200).values()):
                heading = msgspec.json.decode(record.value, type=Heading)
                sequence = heading.after.sequence if heading.after else heading.source_sequence
                arrivals[record.topic].setdefault(sequence, time.time())

        with repeating(fetch):
            yield


@contextmanager
def _connect() -> Iterator[httpx.Client]:
    """Run Kafka Connect with the connector, tuned for latency, and give a client of the connector's API."""
    artifacts = (f"io.debezium:debezium-{name}:{VERSION}" for name in ("connector-postgres", "embedded"))
    classpath, url = (
        downloads.maven_classpath(f"debezium {VERSION}", *artifacts),
        f"http://{HOST}:{reserve_port(besides=set())}",
    )
    database, json = connection.settings_dict, "org.apache.kafka.connect.json.JsonConverter"
    worker = {
        "bootstrap.servers": settings.BRIDGE_KAFKA.bootstrap_servers,
        "listeners": url,
        "plugin.discovery": "service_load",
        "producer.linger.ms": 0,
        "offset.storage.file.filename": "offsets",
        **{f"{part}.converter": json for part in ("key", "value")},
        **{f"{part}.converter.schemas.enable": "false" for part in ("key", "value")},
    }
    connector = {
        "name": "outbox",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": database["HOST"],
        "database.dbname": database["NAME"],
        **{f"database.{name}": database[name.upper()] for name in ("port", "user", "password")},
        "topic.prefix": "debezium",
        "plugin.name": "pgoutput",
        "publication.autocreate.mode": "filtered",
        "table.include.list": "public.outbox_changeset",
        "snapshot.mode": "no_data",
        "skipped.operations": "u,d,t",
        "poll.interval.ms": 5,
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, properties in (("worker", worker), ("connector", connector)):
            Path(folder, name).write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        java = [
            downloads.java(),
            "-Xmx512m",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
            "-cp",
            classpath,
        ]
        command = [*java, "org.apache.kafka.connect.cli.ConnectStandalone", "worker", "connector"]
        with (
            subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process,  # type: ignore[arg-type]
            httpx.Client(base_url=f"{url}/connectors/outbox/", trust_env=False, timeout=60) as client,
        ):
            try:
                if not wait_until(lambda: run_sql(STREAMING), PATIENCE_SECONDS):
                    raise TimeoutError("Debezium did not start.")
                yield client
            finally:
                process.kill()
