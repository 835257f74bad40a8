"""What a run is aimed at: a local stack, or a site's staging environment as a file describes it."""

import os
import platform
import shutil
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import psutil
from msgspec import Meta, Struct, field

from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.commits import checkout_commit, is_in_history
from timetabler_bridge.kafka import KafkaSettings
from timetabler_bridge.launcher import cores
from timetabler_bridge.launcher.application import PROCESS_SIDES, application_processes
from timetabler_bridge.launcher.clocks import skewed
from timetabler_bridge.launcher.home import HOST, SIDES, reserve_port
from timetabler_bridge.launcher.management import DJANGO, new_api_key
from timetabler_bridge.launcher.output import run, tail
from timetabler_bridge.launcher.releases import PREVIOUS_RELEASE, released_processes
from timetabler_bridge.launcher.services import SERVICES
from timetabler_bridge.launcher.stack import Stack
from timetabler_bridge.launcher.supervision import family

COMMAND_TIMEOUT_SECONDS = 900
STOP_TIMEOUT_SECONDS = 15
Command = Annotated[list[str], Meta(min_length=1)]
Service = Literal["kafka", "postgres"]


class Usage(Struct):
    """CPU time used so far and memory in use now, with the capacity that each is a share of.

    `idle_seconds` is how long the cores have had nothing to do. A target gives it if it shares them.
    """

    cpu_seconds: float
    cores: float
    memory_bytes: int
    total_memory_bytes: int
    application_memory_bytes: int
    idle_seconds: float | None = None


class Target(ABC):
    urls: Mapping[str, str]
    peer_urls: Mapping[str, str]  # Where each side takes the other's calls.
    kafka: KafkaSettings
    kafka_nodes: Mapping[str, int]  # The name of each one's process, and its node id.
    divertible: tuple[Service, ...]
    can_halt = can_skew = True
    previous_release: str | None  # What it can go back to, if anything.
    layout: cores.Layout | None = None  # How `apart` shares out one host's cores.
    commit: str
    hardware: str

    @abstractmethod
    def command(self, side: str) -> tuple[list[str], dict[str, str]]:
        """Return the words that run `manage.py` on a side, and their environment."""

    @abstractmethod
    def stop(self, *names: str) -> None: ...

    @abstractmethod
    def start(self, *names: str) -> None:
        """Return once the processes are ready."""

    @abstractmethod
    def kill(self, name: str) -> None:
        """End a process with no warning, and return once another has taken its place."""

    @abstractmethod
    def halt(self, *names: str) -> None:
        """End processes with no warning, and leave them down."""

    @abstractmethod
    def freeze(self, name: str) -> None:
        """Suspend a process and its children where they stand, with their locks and connections."""

    @abstractmethod
    def thaw(self, name: str) -> None:
        """Let a frozen process go on. One that runs is left alone."""

    @abstractmethod
    def configure(self, settings: Mapping[str, str]) -> None:
        """Lay settings over the usual ones, for processes that start from now on."""

    @abstractmethod
    def divert(self, name: str, service: Service) -> dict[int, str]:
        """Have one process, from its next start, reach a service only through ports on our loopback address.

        Return each port with the `host:port` to which a relay must pass its connections.
        """

    @abstractmethod
    def end_diversion(self, name: str) -> None: ...

    @abstractmethod
    def skew(self, side: str, seconds: int) -> None:
        """Put the clock of a side's processes ahead or behind, from their next start. 0 puts it right."""

    @abstractmethod
    def deploy(self, release: Literal["previous", "current"]) -> None:
        """Choose the code that both sides' processes run from their next start. The schema stays as it is."""

    @abstractmethod
    def process_ids(self) -> Mapping[str, object] | None:
        """Return, for each process, something that changes when it restarts, if the target can tell."""

    @abstractmethod
    def usage(self) -> Usage: ...

    @abstractmethod
    def save_logs(self, folder: Path) -> None: ...

    def manage(
        self, side: str, *arguments: str, settings: Mapping[str, str] | None = None, check: bool = True
    ) -> Any:
        """Run a management command and return the document that it prints: unchecked, even if it fails."""
        prefix, environment = self.command(side)
        result = subprocess.run(
            [*prefix, *arguments, "--json"],
            env=environment | dict(settings or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=COMMAND_TIMEOUT_SECONDS,
        )
        if result.returncode and (check or not result.stdout):
            raise AcceptanceError(f"{arguments[0]} failed:\n{tail(result.stderr.decode(errors='replace'))}")
        return msgspec.json.decode(result.stdout)

    def install_key(self, *arguments: str) -> str:
        """Run a command that makes an API key on both sides at once, and return the one key."""
        secret = new_api_key()
        given = {"BRIDGE_NEW_API_KEY": secret}
        with ThreadPoolExecutor() as pool:
            made = list(pool.map(lambda side: self.manage(side, *arguments, settings=given), SIDES))
        if any(each["api_key"] != secret for each in made):
            raise AcceptanceError("The target's `manage` commands must pass on BRIDGE_NEW_API_KEY.")
        return secret

    @contextmanager
    def running(self, side: str, *arguments: str, log: Path) -> Iterator[None]:
        """Keep a management command running for the length of the block."""
        prefix, environment = self.command(side)
        with log.open("ab") as output:
            child = subprocess.Popen(
                [*prefix, *arguments], env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            yield
        finally:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(STOP_TIMEOUT_SECONDS)
            child.kill()
            child.wait()

    @contextmanager
    def stopped(self, *names: str) -> Iterator[None]:
        try:
            self.stop(*names)
            yield
        finally:
            self.start(*names)

    def restart(self, name: str) -> None:
        with self.stopped(name):
            pass

    @contextmanager
    def halted(self, *names: str) -> Iterator[None]:
        try:
            self.halt(*names)
            yield
        finally:
            self.start(*names)

    @contextmanager
    def frozen(self, name: str) -> Iterator[None]:
        try:
            self.freeze(name)
            yield
        finally:
            self.thaw(name)

    def configured(self, settings: Mapping[str, str], *names: str) -> AbstractContextManager[None]:
        return self._changed(names, partial(self.configure, settings), partial(self.configure, {}))

    def skewed(self, side: str, seconds: int) -> AbstractContextManager[None]:
        names = [name for name, own in PROCESS_SIDES.items() if own == side]
        return self._changed(names, partial(self.skew, side, seconds), partial(self.skew, side, 0))

    def rolled_back(self) -> AbstractContextManager[None]:
        back, forward = partial(self.deploy, "previous"), partial(self.deploy, "current")
        return self._changed(list(PROCESS_SIDES), back, forward)

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Keep the sides off each other's cores. A site's own layout is left as it is."""
        yield

    @contextmanager
    def _changed(
        self, names: Sequence[str], change: Callable[[], None], undo: Callable[[], None]
    ) -> Iterator[None]:
        """Restart processes with a change, and again without it whatever happens."""
        try:
            with self.stopped(*names):
                change()
            yield
        finally:
            with self.stopped(*names):
                undo()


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


class SiteSide(Struct, forbid_unknown_fields=True):
    url: str
    manage: Command
    peer_url: str | None = None


class SiteCommands(Struct, forbid_unknown_fields=True):
    stop: Command
    start: Command
    kill: Command
    configure: Command
    usage: Command
    logs: Command
    deploy: Command | None = None
    processes: Command | None = None
    freeze: Command | None = None  # Only Phase 2 needs these five.
    thaw: Command | None = None
    halt: Command | None = None
    divert: Command | None = None
    skew: Command | None = None


class Site(Struct, forbid_unknown_fields=True):
    commit: str
    hardware: str
    timetabler: SiteSide
    booking: SiteSide
    kafka: KafkaSettings
    commands: SiteCommands
    kafka_nodes: Annotated[dict[str, int], Meta(min_length=1)] = field(default_factory=lambda: {"kafka": 1})
    previous_release: str | None = None


class SiteTarget(Target):
    def __init__(self, description: Path) -> None:
        try:
            site = msgspec.toml.decode(description.read_text("utf-8-sig"), type=Site)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise AcceptanceError(f"{description} does not describe a target: {error}") from error
        self._sides = {"timetabler": site.timetabler, "booking": site.booking}
        self._commands = site.commands
        self.urls = {name: side.url.rstrip("/") for name, side in self._sides.items()}
        self.peer_urls = {name: (side.peer_url or side.url).rstrip("/") for name, side in self._sides.items()}
        self.kafka, self.commit, self.hardware = site.kafka, site.commit, site.hardware
        self.kafka_nodes = site.kafka_nodes
        self.divertible = ("kafka", "postgres") if site.commands.divert else ()
        self.can_halt, self.can_skew = bool(site.commands.halt), bool(site.commands.skew)
        self.previous_release = site.previous_release if site.commands.deploy else None

    def command(self, side: str) -> tuple[list[str], dict[str, str]]:
        return self._sides[side].manage, dict(os.environ)

    def stop(self, *names: str) -> None:
        self._run("stop", names)

    def start(self, *names: str) -> None:
        self._run("start", names)

    def kill(self, name: str) -> None:
        self._run("kill", [name])

    def halt(self, *names: str) -> None:
        self._run("halt", names)

    def freeze(self, name: str) -> None:
        self._run("freeze", [name])

    def thaw(self, name: str) -> None:
        self._run("thaw", [name])

    def configure(self, settings: Mapping[str, str]) -> None:
        self._run("configure", [f"{name}={value}" for name, value in settings.items()])

    def divert(self, name: str, service: Service) -> dict[int, str]:
        words = self._words("divert", [name, service])
        output = subprocess.check_output(words, timeout=COMMAND_TIMEOUT_SECONDS)
        return msgspec.json.decode(output, type=dict[int, str])

    def end_diversion(self, name: str) -> None:
        self._run("divert", [name])

    def skew(self, side: str, seconds: int) -> None:
        self._run("skew", [side, str(seconds)])

    def deploy(self, release: Literal["previous", "current"]) -> None:
        self._run("deploy", [release])

    def process_ids(self) -> Mapping[str, object] | None:
        if not self._commands.processes:
            return None
        output = subprocess.check_output(self._commands.processes, timeout=COMMAND_TIMEOUT_SECONDS)
        return msgspec.json.decode(output, type=dict[str, object])

    def usage(self) -> Usage:
        output = subprocess.check_output(self._commands.usage, timeout=COMMAND_TIMEOUT_SECONDS)
        return msgspec.json.decode(output, type=Usage)

    def save_logs(self, folder: Path) -> None:
        self._run("logs", [str(folder)])

    def _run(self, name: str, arguments: Sequence[str]) -> None:
        run(
            f"run the target's `{name}` command",
            self._words(name, arguments),
            timeout=COMMAND_TIMEOUT_SECONDS,
        )

    def _words(self, name: str, arguments: Sequence[str]) -> list[str]:
        if not (command := getattr(self._commands, name)):
            raise AcceptanceError(f"This plan needs a `{name}` command in the target's description.")
        return [*command, *arguments]
