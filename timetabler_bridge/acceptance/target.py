"""What a run is aimed at, and what the run can do to it."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.kafka import KafkaSettings
from timetabler_bridge.launcher import cores
from timetabler_bridge.launcher.application import PROCESS_SIDES
from timetabler_bridge.launcher.home import SIDES
from timetabler_bridge.launcher.management import new_api_key
from timetabler_bridge.launcher.output import tail

COMMAND_TIMEOUT_SECONDS = 900
STOP_TIMEOUT_SECONDS = 15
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
