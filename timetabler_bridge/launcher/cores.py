"""Giving each side of a split stack cores of its own, as it would have on a host of its own."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import psutil

from timetabler_bridge.launcher.application import PROCESS_SIDES
from timetabler_bridge.launcher.services import connect
from timetabler_bridge.launcher.stack import Stack
from timetabler_bridge.launcher.supervision import family

Cores = frozenset[int]
BACKENDS = "SELECT pid, datname FROM pg_stat_activity WHERE datname IS NOT NULL"


class Layout(NamedTuple):
    """`services` is for Kafka and Redis, and `clients` for the process that asks for the layout."""

    timetabler: Cores
    booking: Cores
    services: Cores
    clients: Cores

    def __str__(self) -> str:
        timetabler, booking, services, clients = ("+".join(map(str, sorted(cores))) for cores in self)
        return (
            f"Each side's processes and PostgreSQL backends are pinned: Timetabler's to CPU {timetabler} and "
            f"Resource Booking's to CPU {booking}. Kafka and Redis are on CPU {services}, and the load "
            f"generator on CPU {clients}. The sides share a PostgreSQL server, with its log and its disk."
        )


def usable_cores() -> Cores:
    everything = range(os.cpu_count() or 1)
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else everything)


def divide(cores: Cores) -> Layout | None:
    """Share cores out, unless there are too few or this system cannot pin a process.

    With only two, Kafka joins Timetabler, since no booking of Phase 1 waits for either. The clients join
    Resource Booking: a stopwatch that waited for Timetabler's core would time Timetabler.
    """
    if len(cores) < 2 or not hasattr(os, "sched_setaffinity"):
        return None
    ordered, share = sorted(cores), max(1, len(cores) // 3)
    timetabler, booking = frozenset(ordered[:share]), frozenset(ordered[-share:])
    rest = cores - timetabler - booking
    return Layout(timetabler, booking, rest or timetabler, rest or booking)


def pin(stack: Stack, layout: Layout) -> None:
    """Move all that runs now. PostgreSQL's shared processes stay free, and so does a backend that is new."""
    sides = {"timetabler": layout.timetabler, "booking": layout.booking}
    for supervised in stack.status()["processes"]:
        if (name := supervised["name"]) != "postgres":
            _move(family(supervised["pid"]), sides.get(PROCESS_SIDES.get(name, ""), layout.services))
    with connect(stack.state) as connection:
        databases: dict[int, str] = dict(connection.execute(BACKENDS).fetchall())
    for backend in family(stack.pid("postgres")):
        if cores := sides.get(databases.get(backend.pid, "")):
            _move([backend], cores)
    _move([psutil.Process()], layout.clients)


def unpin(stack: Stack, cores: Cores) -> None:
    _move([psutil.Process()], cores)
    for supervised in stack.status()["processes"]:
        _move(family(supervised["pid"]), cores)


def idle_seconds(cores: Cores) -> float:
    """Add up how long these cores have had nothing to do."""
    times = psutil.cpu_times(percpu=True)
    return float(sum(times[core].idle + getattr(times[core], "iowait", 0) for core in cores))


def _move(processes: Iterable[psutil.Process], cores: Cores) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for thread in process.threads():  # Linux pins threads, and not processes.
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(thread.id, cores)
