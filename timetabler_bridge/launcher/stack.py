"""A local stack, for the launcher, tests, acceptance runs and benchmarks."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import msgspec

from timetabler_bridge.launcher import management
from timetabler_bridge.launcher.application import WEB_SIDES, application_names, application_processes
from timetabler_bridge.launcher.environment import (
    inherited_settings,
    metrics_folder,
    process_environment,
    stack_variables,
    stop_file,
)
from timetabler_bridge.launcher.home import BROKER_COUNTS, State, default_home, load_state, save_state
from timetabler_bridge.launcher.output import LauncherError, console, run, step, tail
from timetabler_bridge.launcher.services import (
    PROBE_TIMEOUT_SECONDS,
    SERVICES,
    create_databases,
    prepare_services,
    service_answers,
)
from timetabler_bridge.launcher.supervision import Process, ProcessStatus, Supervisor, not_running
from timetabler_bridge.paths import locked


class Stack:
    """PostgreSQL, Redis, Kafka and the application, with their state in one home folder.

    `split=None` and `brokers=None` take the layout that the home already has. `settings` are environment
    variables for the application; they apply from a cold start, or through `reconfigure`.
    """

    def __init__(
        self,
        home: Path | str | None = None,
        *,
        split: bool | None = None,
        brokers: int | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        if brokers not in (None, *BROKER_COUNTS):
            raise LauncherError(f"A stack has 1 or 3 brokers, not {brokers}.")
        self.home = Path(home or default_home()).expanduser().resolve()
        self._split, self._brokers = split, brokers
        self._settings = dict(settings or {})
        self._supervisor = Supervisor(self.home)

    # The whole stack

    def up(self, *, services_only: bool = False) -> None:
        """Start whatever is not running, and return once all of it is healthy.

        A start that fails or is interrupted stops the processes that it started. A publisher that
        `deploy` has stopped stays stopped.
        """
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(self.home / "lock"):
            state = self._state_for_layout()
            cold = not self.is_running()
            stopped = [p.name for p in self._statuses(state) if p.state in ("STOPPED", "FATAL")]
            try:
                if cold:
                    self._launch(state)
                self._bring_up(state, services_only=services_only, prepare="web" in stopped)
            except BaseException:
                if cold:
                    self._shut_down()
                else:
                    self._supervisor.stop(stopped)
                raise

    def down(self) -> None:
        """Stop every process. Data, ports and secrets stay for the next `up`."""
        if load_state(self.home):
            with locked(self.home / "lock"):
                self._shut_down()

    def is_running(self) -> bool:
        return self._supervisor.is_running()

    def status(self) -> dict[str, Any]:
        """Return the addresses and processes, as `status --json` prints them."""
        state = load_state(self.home)
        return {
            "timetabler_url": state and state.url("timetabler"),
            "booking_url": state and state.url("booking"),
            "kafka": state and state.bootstrap_servers,
            "processes": msgspec.to_builtins(self._statuses(state)) if state else [],
        }

    def reconfigure(self, settings: Mapping[str, str]) -> None:
        """Replace the stack's settings. Each process takes them when it next starts."""
        self._settings = dict(settings)
        state = self.state
        state.settings = inherited_settings() | self._settings
        save_state(self.home, state)
        self._supervisor.describe(application_processes(self.home, state))

    def override(self, name: str, variables: Mapping[str, str]) -> None:
        """Lay variables over one application process's own, from its next start until the next change."""
        [process] = [each for each in application_processes(self.home, self.state) if each.name == name]
        process.environment.update(variables)
        self._supervisor.describe([process])

    def substitute(self, processes: Sequence[Process]) -> None:
        """Run these in place of the processes of their names, from their next start until the next change."""
        self._supervisor.describe(processes)

    # Addresses

    @property
    def state(self) -> State:
        if state := load_state(self.home):
            return state
        raise not_running(self.home)

    @property
    def split(self) -> bool:
        return self.state.split

    @property
    def timetabler_url(self) -> str:
        return self.state.url("timetabler")

    @property
    def booking_url(self) -> str:
        return self.state.url("booking")

    @property
    def kafka(self) -> str:
        return self.state.bootstrap_servers

    def variables(self, side: str | None = None) -> dict[str, str]:
        """Return only the variables that point the project at this stack."""
        return stack_variables(self.home, self.state, self.state.role(side))

    def environment(self, side: str | None = None) -> dict[str, str]:
        """Return a complete environment for a process that works on one side of this stack."""
        return process_environment(self.home, self.state, self.state.role(side))

    # Management commands

    def manage(
        self,
        *arguments: str | Path,
        side: str | None = None,
        settings: Mapping[str, str] | None = None,
        check: bool = True,
    ) -> subprocess.CompletedProcess[str]:
        """Run a management command on the side or sides that it belongs to."""
        words = [str(argument) for argument in arguments]
        environments = [each | dict(settings or {}) for each in self.environments_for(words, side)]
        result = management.run_captured(words, environments)
        if check and result.returncode:
            raise LauncherError(f"{words[0]} failed:\n{tail(result.stderr or result.stdout)}")
        return result

    def manage_json(self, *arguments: str | Path, **options: Any) -> Any:
        """Run a management command with `--json`, and return the document that it prints."""
        return msgspec.json.decode(self.manage(*arguments, "--json", **options).stdout)

    def environments_for(self, arguments: Sequence[str], side: str | None) -> list[dict[str, str]]:
        """Return the environment of each side on which a management command must run."""
        if not self.is_running():
            raise not_running(self.home)
        key = {"BRIDGE_NEW_API_KEY": management.new_api_key()}
        shared = key if "create_scope" in arguments[:1] else {}
        sides = [side] if side or not self.split else management.sides_for(arguments)
        # The caller's settings hold for this one command, over those that the stack started with.
        chosen = inherited_settings() | self._settings
        return [shared | self.environment(each) | chosen for each in sides]

    # Single processes

    def pid(self, name: str) -> int | None:
        return self._supervisor.statuses()[name].pid

    def log_path(self, name: str) -> Path:
        return self._supervisor.log_path(name)

    def stop(self, *names: str) -> None:
        """Stop processes cleanly. They stay stopped until `start` or `up`."""
        self._supervisor.stop(names)

    def start(self, *names: str) -> None:
        """Start processes, whoever stopped them, and return once they are ready."""
        for name in names:
            stop_file(self.home, name).unlink(missing_ok=True)
        self._supervisor.start(names)
        self.wait_until_ready(*names)

    def kill(self, name: str, signal_number: int = signal.SIGKILL) -> int:
        """Signal a process and return its id. If it dies, supervisor starts another."""
        pid = self.pid(name)
        if pid is None:
            raise LauncherError(f"{name} is not running.")
        os.kill(pid, signal_number)
        return pid

    def crash(self, name: str) -> None:
        """Kill a process with no warning, and return once its replacement is ready."""
        killed = self.kill(name)
        # Two waits: until supervisor notices, the dead one counts as running, and its orphans still answer.
        self._supervisor.wait_until_ready(name, lambda: self.pid(name) != killed)
        self.wait_until_ready(name)

    def halt(self, *names: str) -> None:
        """Kill processes with no warning. They stay down until `start` or `up`."""
        # Suspended first, so that none can act on the polite signal with which supervisor lets it go.
        pids = [self.kill(name, signal.SIGSTOP) for name in names]
        self._supervisor.ask_to_stop(names)
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        self.stop(*names)

    def wait_until_ready(self, *names: str) -> None:
        for name in names:
            self._supervisor.wait_until_ready(name, partial(self._answers, name))

    # Steps

    def _state_for_layout(self) -> State:
        state = load_state(self.home)
        if state is None:
            if taken := {"run", "logs", *SERVICES} & {entry.name for entry in self.home.iterdir()}:
                raise LauncherError(
                    f"{self.home} is not a stack's home, and the stack would overwrite its "
                    f"'{min(taken)}'. Set BRIDGE_HOME to another folder."
                )
            return State(split=bool(self._split), brokers=self._brokers or 1)
        if self._split not in (None, state.split):
            held, remedy = ("a split", "Add") if state.split else ("a single", "Leave out")
            raise LauncherError(
                f"{self.home} holds the data of {held} stack. "
                f"{remedy} --split, or set BRIDGE_HOME to another folder."
            )
        if self._brokers not in (None, state.brokers):
            raise LauncherError(
                f"{self.home} holds the data of a stack that was made with --brokers {state.brokers}. "
                "Leave out --brokers, or set BRIDGE_HOME to another folder."
            )
        return state

    def _launch(self, state: State) -> None:
        self._supervisor.shut_down()
        state.claim_ports()
        state.settings = inherited_settings() | self._settings
        save_state(self.home, state)
        services = prepare_services(self.home, state)
        self._supervisor.reserve_socket()
        for role in state.roles:
            metrics_folder(self.home, role).mkdir(parents=True)
        self._supervisor.launch([*services, *application_processes(self.home, state)])

    def _bring_up(self, state: State, *, services_only: bool, prepare: bool) -> None:
        prepare = prepare and not services_only
        self._supervisor.start(state.services)
        with step("Starting PostgreSQL and Redis"):
            self.wait_until_ready("postgres", "redis")
            create_databases(state)
        if prepare:  # Meanwhile Kafka, the slowest service, is still starting.
            with step("Migrating the database"):
                for role in state.roles:
                    self._prepare("migrate the database", ["migrate", "--no-input", "--skip-checks"], role)
        with step("Starting Kafka"):
            self.wait_until_ready(*state.kafka_nodes)
            if prepare:
                self._prepare("create the Kafka topics", ["create_topics"], state.roles[0])
        if not services_only:
            self._start_application(state)

    def _start_application(self, state: State) -> None:
        names = []
        for name in application_names(state):
            if stop_file(self.home, name).exists():
                console.print(f"A deployment stopped the {name}. Approve a scope and run `manage deploy`.")
            else:
                names.append(name)
        with step("Starting the web server, workers and consumers"):
            self.start(*names)
            self.wait_until_ready(*names)

    def _prepare(self, purpose: str, arguments: Sequence[str], role: str) -> None:
        run(purpose, [*management.DJANGO, *arguments], env=self.environment(role))

    def _shut_down(self) -> None:
        if self.is_running():
            with step("Stopping the stack"):
                # The application goes first, so that it can finish its work against the services.
                names = self._supervisor.statuses()
                self.stop(*(name for name in names if name not in SERVICES))
                self.stop(*(name for name in names if name in SERVICES))
        self._supervisor.shut_down()

    def _statuses(self, state: State) -> list[ProcessStatus]:
        known = self._supervisor.statuses() if self.is_running() else {}
        names = [*state.services, *application_names(state)]
        return [known.get(name, ProcessStatus(name)) for name in names]

    def _answers(self, name: str) -> bool:
        if name in SERVICES:
            return service_answers(name, self.state)
        if name not in WEB_SIDES:
            return True
        url = f"{self.state.url(WEB_SIDES[name])}/healthz"
        try:
            reply = httpx.get(url, timeout=PROBE_TIMEOUT_SECONDS, trust_env=False, verify=False)
        except httpx.TransportError:
            return False
        return reply.status_code == httpx.codes.OK


@contextmanager
def throwaway_stack(
    *,
    split: bool = False,
    brokers: int = 1,
    services_only: bool = False,
    settings: Mapping[str, str] | None = None,
) -> Iterator[Stack]:
    """Run a stack in a new home, then stop it and delete the home, whatever happens."""
    stack = Stack(tempfile.mkdtemp(prefix="bridge-"), split=split, brokers=brokers, settings=settings)
    try:
        stack.up(services_only=services_only)
        yield stack
    finally:
        stack.down()
        shutil.rmtree(stack.home)
