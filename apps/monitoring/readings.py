"""State that is read at each scrape, so that it is right even when the process that changes it is dead."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import psutil
from django.conf import settings
from django.db import Error
from django.db.models import Count
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from apps.adapter.models import Cursor
from apps.core.models import Alert, HeldRecord, Scope, Side
from apps.core.processes import running_services
from apps.outbox.backlog import backlogs
from apps.outbox.models import ChangeSet
from apps.outbox.queries import delivers
from apps.reconciliation.models import Finding, Run

Row = Sequence[object]


class Readings(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from _processes()
        objective = [(settings.BRIDGE_LAG_ALERT_SECONDS,)]
        yield _gauge("lag_objective_seconds", "The lag at which an alert opens.", "", objective)
        try:
            stored = [*_outbox(), *_attention()]
            if Side.BOOKING in settings.BRIDGE_SIDES:
                stored += [*_mirrors(), *_reconciliations()]
        except Error:
            stored = []
        yield _gauge("database_up", "Whether this scrape could read PostgreSQL.", "", [(bool(stored),)])
        yield from stored


def _gauge(name: str, text: str, labels: str, rows: Iterable[Row]) -> Metric:
    """Make a family from rows that hold the labels' values and then the number."""
    family = GaugeMetricFamily(f"bridge_{name}", text, labels=labels.split())
    for *values, number in rows:
        assert isinstance(number, int | float)
        family.add_metric([str(value or "") for value in values], number)
    return family


def _outbox() -> Iterator[Metric]:
    streams, now = backlogs(), timezone.now()

    def per_stream(name: str, text: str, numbers: Iterable[float]) -> Metric:
        rows = [(b.flags.scope.key, b.flags.side, n) for b, n in zip(streams, numbers, strict=True)]
        return _gauge(f"outbox_{name}", text, "scope side", rows)

    states = [b.oldest and b.oldest.status for b in streams]
    yield per_stream("source_sequence", "The last sequence captured.", (b.source_sequence for b in streams))
    yield per_stream("depth", "Change sets not yet published.", (b.depth for b in streams))
    yield per_stream("lag_seconds", "The age of the oldest of them.", (b.lag_seconds(now) for b in streams))
    yield per_stream("publishing", "Whether publication is on.", (delivers(b.flags) for b in streams))
    # A failure blocks its stream, so only the oldest change set can be in either state.
    yield per_stream(
        "retrying", "Change sets to be retried.", (s == ChangeSet.Status.RETRYING for s in states)
    )
    yield per_stream(
        "dead_letters", "Change sets given up.", (s == ChangeSet.Status.DEAD_LETTER for s in states)
    )


def _attention() -> Iterator[Metric]:
    alerts = Alert.objects.filter(resolved_at=None).values_list("scope__key", "side", "name", "severity")
    yield _gauge("alerts_open", "Open alerts.", "scope side alert severity", alerts.annotate(Count("pk")))
    held = HeldRecord.objects.filter(state__in=HeldRecord.OPEN).values_list("scope__key", "consumer", "state")
    text = "Records that are parked or quarantined."
    yield _gauge("held_records", text, "scope consumer state", held.annotate(Count("pk")))


def _mirrors() -> Iterator[Metric]:
    applied = dict(Cursor.objects.values_list("scope_id", "applied_sequence"))
    rows = [(scope.key, applied.get(scope.pk, 0)) for scope in Scope.objects.all()]
    yield _gauge("applied_sequence", "The last sequence in the mirrors.", "scope", rows)


def _reconciliations() -> Iterator[Metric]:
    complete = Run.objects.filter(state=Run.State.COMPLETE).order_by("-started_at")
    latest = {
        scope.key: run for scope in Scope.objects.all() if (run := complete.filter(scope=scope).first())
    }
    found = [(key, kind, getattr(run, kind)) for key, run in latest.items() for kind in Finding.Kind.values]
    yield _gauge("reconciliation_findings", "What the last complete run found.", "scope kind", found)
    ended = [(key, run.finished_at.timestamp()) for key, run in latest.items() if run.finished_at]
    yield _gauge("reconciliation_timestamp_seconds", "When the last complete run ended.", "scope", ended)


def _processes() -> Iterator[Metric]:
    cpu = CounterMetricFamily("bridge_process_cpu_seconds", "CPU time of live processes.", labels=["service"])
    seconds: dict[str, float] = {}
    memory: Counter[str] = Counter()
    for name, processes in running_services():
        for process in processes:
            with suppress(psutil.Error):
                times = process.cpu_times()
                seconds[name] = seconds.get(name, 0) + times.user + times.system
                memory[name] += process.memory_info().rss
    for name, total in seconds.items():
        cpu.add_metric([name], total)
    yield cpu
    yield _gauge("process_resident_memory_bytes", "Memory of live processes.", "service", memory.items())
