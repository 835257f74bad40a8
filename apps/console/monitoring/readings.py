"""State that is read at each scrape, so that it is right even when the process that changes it is dead."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

import psutil
from django.conf import settings
from django.db import Error
from django.db.models import Count, F, Max, Min, Q
from django.db.models.functions import Now
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from apps.adapter.models import Cursor
from apps.booking.models import Workflow
from apps.console.health.evidence import UNAVAILABLE
from apps.console.health.survey import take_survey
from apps.console.monitoring.gauges import gauge
from apps.console.monitoring.health import health_metrics
from apps.core.models import Alert, HeldRecord, Scope, Side
from apps.core.telemetry import metrics, refusals
from apps.core.telemetry.processes import running_services
from apps.ledger.models import Reservation
from apps.outbox.backlog import backlogs
from apps.outbox.models import ChangeSet
from apps.outbox.queries import delivers
from apps.reconciliation.models import Finding, Run


class Readings(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from _processes()
        objective = [(settings.BRIDGE_LAG_ALERT_SECONDS,)]
        yield gauge("lag_objective_seconds", "The lag at which an alert opens.", "", objective)
        survey = take_survey()
        yield from health_metrics(survey)
        stored = [] if survey.installations[0].postgres == UNAVAILABLE else _stored_state()
        yield gauge("database_up", "Whether this scrape could read PostgreSQL.", "", [(bool(stored),)])
        yield from stored


def _stored_state() -> list[Metric]:
    try:
        _start_series()
        stored = [*_outbox(), *_attention()]
        if Side.BOOKING in settings.BRIDGE_SIDES:
            stored += [*_mirrors(), *_open_work(), *_reconciliations()]
    except Error:
        return []
    return stored


def _start_series() -> None:
    """Prometheus sees no increase in a series' first sample, which would hide a burst of a rare refusal."""
    for key in Scope.objects.values_list("key", flat=True):
        for code, cause in refusals.SERIES:
            metrics.RESERVATION_REFUSALS.labels(key, code, cause)
        for family in (metrics.COMMANDS, metrics.RESERVATIONS):
            family.labels(key, "applied")
        for scoped in (metrics.COMMAND_DELAY, metrics.LEASE_MARGIN, metrics.ECHOES):
            scoped.labels(key)


def _outbox() -> Iterator[Metric]:
    streams, now = backlogs(), timezone.now()

    def per_stream(name: str, text: str, numbers: Iterable[float]) -> Metric:
        rows = [(b.flags.scope.key, b.flags.side, n) for b, n in zip(streams, numbers, strict=True)]
        return gauge(f"outbox_{name}", text, "scope side", rows)

    yield per_stream("source_sequence", "The last sequence captured.", (b.source_sequence for b in streams))
    yield per_stream("depth", "Change sets not yet published.", (b.depth for b in streams))
    yield per_stream("lag_seconds", "The age of the oldest of them.", (b.lag_seconds(now) for b in streams))
    yield per_stream("publishing", "Whether publication is on.", (delivers(b.flags) for b in streams))
    # A failure blocks its stream, so only the oldest change set can be in either state.
    states, status = [b.oldest and b.oldest.status for b in streams], ChangeSet.Status
    yield per_stream("retrying", "Change sets to be retried.", (s == status.RETRYING for s in states))
    yield per_stream("dead_letters", "Change sets given up.", (s == status.DEAD_LETTER for s in states))


def _attention() -> Iterator[Metric]:
    alerts = Alert.objects.filter(resolved_at=None).values_list("scope__key", "side", "name", "severity")
    yield gauge("alerts_open", "Open alerts.", "scope side alert severity", alerts.annotate(Count("pk")))
    held = HeldRecord.objects.filter(state__in=HeldRecord.OPEN).values_list("scope__key", "consumer", "state")
    text = "Records that are parked or quarantined."
    yield gauge("held_records", text, "scope consumer state", held.annotate(Count("pk")))


def _mirrors() -> Iterator[Metric]:
    applied = dict(Cursor.objects.values_list("scope_id", "applied_sequence"))
    rows = [(scope.key, applied.get(scope.pk, 0)) for scope in Scope.objects.all()]
    yield gauge("applied_sequence", "The last sequence in the mirrors.", "scope", rows)


def _open_work() -> Iterator[Metric]:
    keys = list(Scope.objects.values_list("key", flat=True))
    held = Reservation.objects.filter(state=Reservation.State.HELD)
    waiting = Workflow.objects.filter(closed_at=None)

    def per_scope(name: str, text: str, rows: Any, value: Any, *, idle: float = 0) -> Metric:
        found = dict(rows.values_list("scope__key").annotate(value=value))
        numbers = {key: v.total_seconds() if isinstance(v, timedelta) else v for key, v in found.items()}
        return gauge(name, text, "scope", [(key, numbers.get(key, idle)) for key in keys])

    yield per_scope("holds", "Reservations that are held.", held, Count("pk"))
    yield per_scope("hold_age_seconds", "The age of the oldest.", held, Max(Now() - F("created_at")))
    leased, margin = held.exclude(lease_expires_at=None), Min(F("lease_expires_at") - Now())
    text = "The least that is left of any lease."
    yield per_scope("hold_margin_seconds", text, leased, margin, idle=math.nan)
    text = "Holds whose outcome is unknown, since Timetabler could not be asked."
    yield per_scope("holds_ambiguous", text, held, Count("pk", filter=~Q(last_error="")))
    yield per_scope("workflows_open", "Booking requests that are pending.", waiting, Count("pk"))
    age = Max(Now() - F("reservation__created_at"))
    yield per_scope("workflow_age_seconds", "The age of the oldest.", waiting, age)


def _reconciliations() -> Iterator[Metric]:
    complete = Run.objects.filter(state=Run.State.COMPLETE).order_by("-started_at")
    runs = ((scope.key, complete.filter(scope=scope).first()) for scope in Scope.objects.all())
    latest = {key: run for key, run in runs if run}
    found = [(key, kind, getattr(run, kind)) for key, run in latest.items() for kind in Finding.Kind.values]
    yield gauge("reconciliation_findings", "What the last complete run found.", "scope kind", found)
    ended = [(key, run.finished_at.timestamp()) for key, run in latest.items() if run.finished_at]
    yield gauge("reconciliation_timestamp_seconds", "When the last complete run ended.", "scope", ended)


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
    yield gauge("process_resident_memory_bytes", "Memory of live processes.", "service", memory.items())
