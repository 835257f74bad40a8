"""A local stack, as the target of a run."""

import platform
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import psutil

from timetabler_bridge.acceptance.target import Service, Target, Usage
from timetabler_bridge.commits import checkout_commit, is_in_history
from timetabler_bridge.kafka import KafkaSettings
from timetabler_bridge.launcher import cores
from timetabler_bridge.launcher.application import PROCESS_SIDES, application_processes
from timetabler_bridge.launcher.clocks import skewed
from timetabler_bridge.launcher.home import HOST, SIDES, reserve_port
from timetabler_bridge.launcher.management import DJANGO
from timetabler_bridge.launcher.releases import PREVIOUS_RELEASE, released_processes
from timetabler_bridge.launcher.services import SERVICES
from timetabler_bridge.launcher.stack import Stack
from timetabler_bridge.launcher.supervision import family


class StackTarget(Target):
    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.urls = {"timetabler": stack.timetabler_url, "booking": stack.booking_url}
        self.peer_urls = {side: stack.state.peer_url(side) for side in SIDES}
        self.kafka = KafkaSettings(stack.kafka)
        self.kafka_nodes = stack.state.kafka_nodes
        self.divertible = ("kafka", "postgres") if stack.state.brokers > 1 else ("postgres",)
        self.commit = checkout_commit()
        self._usual_settings = stack.state.settings
        self.previous_release = PREVIOUS_RELEASE if is_in_history(PREVIOUS_RELEASE) else None
        self._cores = cores.usable_cores()
        self.layout = cores.divide(self._cores)
        self._memory = psutil.virtual_memory().total
        self._cpu_seconds: dict[psutil.Process, float] = {}
        self.hardware = (
            f"{len(self._cores)} {platform.machine()} cores and {self._memory / 2**30:.0f} GiB under "
            f"{platform.system()}, shared by both sides, their services and the load generator"
        )

    def command(self, side: str) -> tuple[list[str], dict[str, str]]:
        return DJANGO, self.stack.environment(side)

    def stop(self, *names: str) -> None:
        self.stack.stop(*names)

    def start(self, *names: str) -> None:
        self.stack.start(*names)

    def kill(self, name: str) -> None:
        self.stack.crash(name)

    def halt(self, *names: str) -> None:
        self.stack.halt(*names)

    def freeze(self, name: str) -> None:
        self._signal(name, signal.SIGSTOP)

    def thaw(self, name: str) -> None:
        self._signal(name, signal.SIGCONT)

    def configure(self, settings: Mapping[str, str]) -> None:
        self.stack.reconfigure(self._usual_settings | dict(settings))

    def divert(self, name: str, service: Service) -> dict[int, str]:
        state = self.stack.state
        if service == "kafka":
            routes = {state.ports[f"{n}-relay"]: state.address(f"{n}-relayed") for n in self.kafka_nodes}
            addresses = ",".join(f"{HOST}:{port}" for port in routes)
            self.stack.override(name, {"BRIDGE_KAFKA_BOOTSTRAP_SERVERS": addresses})
            return routes
        port, direct = reserve_port(besides=set(state.ports.values())), state.address("postgres")
        url = self.stack.variables(PROCESS_SIDES[name])["BRIDGE_DATABASE_URL"]
        self.stack.override(name, {"BRIDGE_DATABASE_URL": url.replace(direct, f"{HOST}:{port}")})
        return {port: direct}

    def end_diversion(self, name: str) -> None:
        self.stack.override(name, {})

    def skew(self, side: str, seconds: int) -> None:
        processes = application_processes(self.stack.home, self.stack.state)
        own = [process for process in processes if PROCESS_SIDES[process.name] == side]
        self.stack.substitute([skewed(process, seconds) for process in own] if seconds else own)

    def deploy(self, release: Literal["previous", "current"]) -> None:
        if release == "previous":
            self.stack.substitute(released_processes(self.stack.home, PREVIOUS_RELEASE))
        else:
            self.stack.substitute(application_processes(self.stack.home, self.stack.state))

    def process_ids(self) -> Mapping[str, object]:
        return {process["name"]: process["pid"] for process in self.stack.status()["processes"]}

    @contextmanager
    def apart(self) -> Iterator[None]:
        try:
            if self.layout:
                cores.pin(self.stack, self.layout)
            yield
        finally:
            if self.layout:
                cores.unpin(self.stack, self._cores)

    def usage(self) -> Usage:
        """Add up the supervised processes and their children. One that has ended keeps its CPU time."""
        memory = application_memory = 0
        for supervised in self.stack.status()["processes"]:
            members, seconds = family(supervised["pid"]), 0.0
            for process in members:
                with suppress(psutil.Error), process.oneshot():
                    seconds += sum(process.cpu_times()[:4])  # With that of the children that have ended.
                    resident = process.memory_info().rss
                    memory += resident
                    application_memory += 0 if supervised["name"] in SERVICES else resident
            if members:
                self._cpu_seconds[members[0]] = max(seconds, self._cpu_seconds.get(members[0], 0))
        used, idle = sum(self._cpu_seconds.values()), cores.idle_seconds(self._cores)
        return Usage(used, len(self._cores), memory, self._memory, application_memory, idle)

    def save_logs(self, folder: Path) -> None:
        shutil.copytree(self.stack.home / "logs", folder, dirs_exist_ok=True)

    def _signal(self, name: str, number: signal.Signals) -> None:
        for process in family(self.stack.pid(name)):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
