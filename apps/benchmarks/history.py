"""The work that a site does all day, in a scope with a short past and in one with a long past."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import date, timedelta

from celery import current_app
from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client

from apps.adapter.inbox import receive_records
from apps.adapter.queries import applied_sequence
from apps.benchmarks.results import HOT_JOBS, Result, judge
from apps.benchmarks.synthetic_history import age
from apps.benchmarks.tools import BENCH, campus, clone_database, enforce, move_a_class, use_database
from apps.core.db.sql import run_sql
from apps.core.keys import create_key
from apps.core.models import Right, Side
from apps.core.telemetry.stopwatch import Stopwatch
from apps.outbox.models import ChangeSet
from apps.outbox.publisher import publish_pending
from apps.timetable.booking_commands.consumer import receive_commands
from timetabler_bridge.kafka import Broker, KafkaBroker, Record

MEMBERS, ROUNDS, DAYS = 1_000_000, 5, 8
FIRST_EVENING = date(2027, 1, 11)


class Workday:
    """An enforcing scope, with a method for each of `HOT_JOBS`. Done in order, they leave nothing open."""

    def __init__(self, broker: Broker) -> None:
        self.scope, self._broker, self._numbers = campus(), broker, itertools.count()
        self.deliver()
        enforce(self.scope)
        key = create_key(scope=self.scope, name="workday", rights=[Right.ALL], by=BENCH)
        self._client = Client(headers={"Host": "localhost", "Authorization": f"Bearer {key}"})
        self._client.force_login(User.objects.create_superuser(self.scope.key))

    def jobs(self) -> Iterator[tuple[str, Callable[[], None]]]:
        self._number = next(self._numbers)
        return ((name, getattr(self, name)) for name in HOT_JOBS)

    def write(self) -> None:
        self._receipt = move_a_class(self.scope, self._number % 8, name=f"Class {self._number}")

    def book(self) -> None:
        day = FIRST_EVENING + timedelta(days=self._number)
        slot = {"resources": ["location:R0"], "start": f"{day}T19:00", "end": f"{day}T20:00"}
        body = {"version": 1, "title": "Choir", **slot}
        reply = self._client.put(f"/api/v1/bookings/B{self._number}", body, content_type="application/json")
        if reply.status_code != 202:
            raise RuntimeError(f"A booking was answered with {reply.status_code}.")
        command = ChangeSet.objects.filter(scope=self.scope, side=Side.BOOKING).latest("sequence")
        receive_commands([self._record(command)])

    def deliver(self) -> None:
        for side in Side.values:
            publish_pending(scope=self.scope, side=side, broker=self._broker)
        stream = ChangeSet.objects.filter(scope=self.scope, side=Side.TIMETABLER).order_by("sequence")
        waiting = stream.filter(sequence__gt=applied_sequence(self.scope))
        receive_records([self._record(change_set) for change_set in waiting])

    def read(self) -> None:
        window = "from=2027-01-12T00:00&to=2027-01-13T00:00"
        for route in (
            *("status", f"occupancy?{window}", f"free-rooms?{window}", "outbox/snapshot"),
            *(f"bookings/B{self._number}", f"workflows/B{self._number}"),
            f"timetable/receipts/{self._receipt.request_id}",
            f"outbox/change-sets/{self._receipt.source_sequence}",
        ):
            self._get(f"/api/v1/{route}")

    def sweep(self) -> None:
        current_app.loader.import_default_modules()
        for name in current_app.conf.beat_schedule:
            current_app.tasks[name]()

    def watch(self) -> None:
        self._get("/metrics", Authorization=f"Bearer {settings.BRIDGE_METRICS_TOKEN}")
        self._get("/admin/")

    def _record(self, change_set: ChangeSet) -> Record:
        return Record("", 0, change_set.pk, self.scope.key.encode(), bytes(change_set.payload), {})

    def _get(self, path: str, **headers: str) -> None:
        if (status := self._client.get(path, headers=headers).status_code) != 200:
            raise RuntimeError(f"{path} was answered with {status}.")


def measure_history(scale: float) -> Iterator[Result]:
    """Each past has a database of its own, since shared indexes would hide the gap."""
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    with closing(KafkaBroker(settings.BRIDGE_KAFKA)) as broker:
        workday = Workday(broker)
        for _, job in workday.jobs():
            job()
        home = connection.settings_dict["NAME"]
        databases = {clone_database("short"): MEMBERS / 100, clone_database("long"): MEMBERS}
        for database, members in databases.items():
            use_database(database)
            age(workday.scope, max(round(members * scale), 5))
            run_sql("VACUUM ANALYZE")
        run_sql("CHECKPOINT")
        for database in list(databases) * ROUNDS:
            use_database(database)
            for day in range(max(round(DAYS * scale), 1) + 1):
                for name, job in workday.jobs():
                    with Stopwatch() as watch:
                        job()
                    if day:  # The first warms the new connection.
                        seconds[name, database].append(watch.seconds)
        use_database(home)
    for name in HOT_JOBS:
        short, long = (1000 * statistics.median(seconds[name, database]) for database in databases)
        yield judge(f"{name}_time_at_hundredfold_history", long, short)
