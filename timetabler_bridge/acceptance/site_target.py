"""A site's staging environment, as the target of a run. A file describes it, and names its scripts."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.target import COMMAND_TIMEOUT_SECONDS, Service, Target, Usage
from timetabler_bridge.kafka import KafkaSettings
from timetabler_bridge.launcher.output import run

Command = Annotated[list[str], Meta(min_length=1)]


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
