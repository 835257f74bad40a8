"""Run processes in the background under supervisor, which restarts any that dies."""

import http.client
import os
import shutil
import signal
import sys
import tempfile
import xmlrpc.client
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil
from supervisor.xmlrpc import Faults, SupervisorTransport

from timetabler_bridge.launcher import spawn
from timetabler_bridge.launcher.home import write_private
from timetabler_bridge.launcher.output import LauncherError, run, tail
from timetabler_bridge.poll import wait_until

START_TIMEOUT_SECONDS = 180
STOP_GRACE_SECONDS = 15
STOP_TIMEOUT_SECONDS = 60
START_ATTEMPTS = 3

DAEMON_SECTIONS = """\
[supervisord]
logfile=logs/supervisor.log
pidfile=run/supervisord.pid
childlogdir=logs
nocleanup=true
minfds=256

[unix_http_server]
file={socket}

[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
"""
PROGRAM_SECTION = """
[program:{name}]
command="%(ENV_SPAWN_PYTHON)s" -P "%(ENV_SPAWN_SCRIPT)s" run/{name}.json
autostart=false
autorestart=true
startsecs=2
startretries=1000
stopsignal={stop_signal}
stopwaitsecs={grace}
killasgroup=true
redirect_stderr=true
stdout_logfile=logs/{name}.log
stdout_logfile_maxbytes=20MB
stdout_logfile_backups=2
"""


class Process(msgspec.Struct, frozen=True):
    """How to run one process. Its folder is inside the home."""

    name: str
    command: list[str]
    folder: str
    environment: dict[str, str]
    run_as: tuple[int, int] | None = None
    stop_signal: str = "TERM"


class ProcessStatus(msgspec.Struct, frozen=True):
    name: str
    pid: int | None = None
    state: str = "STOPPED"


class Supervisor:
    """The supervisor daemon of one home."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self._run = home / "run"
        self._socket_link = self._run / "socket"

    @property
    def url(self) -> str:
        return f"unix://{self._socket_link.resolve()}"

    def log_path(self, name: str) -> Path:
        return self.home / "logs" / f"{name}.log"

    def is_running(self) -> bool:
        try:
            return bool(self._call("getState")["statename"] == "RUNNING")
        except LauncherError:
            return False

    def reserve_socket(self) -> None:
        """Choose the next daemon's socket, so that its processes can be told the address."""
        self._run.mkdir()
        # A socket's path may hold only about 100 bytes, and a home's path can be longer.
        folder = Path(tempfile.mkdtemp(prefix="bridge-socket-", dir="/tmp"))
        self._socket_link.symlink_to(folder / "supervisor.sock")

    def describe(self, processes: Iterable[Process]) -> None:
        """Record how each process is to be run from its next start."""
        for process in processes:
            write_private(self._run / f"{process.name}.json", msgspec.json.encode(process).decode())

    def launch(self, processes: Sequence[Process]) -> None:
        """Start the daemon, with every process known to it and none started."""
        self.describe(processes)
        sections = [DAEMON_SECTIONS.format(socket=self._socket_link.resolve())] + [
            PROGRAM_SECTION.format(name=p.name, stop_signal=p.stop_signal, grace=STOP_GRACE_SECONDS)
            for p in processes
        ]
        write_private(self._run / "supervisord.conf", "".join(sections))
        (self.home / "logs").mkdir(exist_ok=True)
        run(
            "start supervisor",
            [sys.executable, "-P", "-m", "supervisor.supervisord", "-c", "run/supervisord.conf"],
            cwd=self.home,
            env={**os.environ, "SPAWN_PYTHON": sys.executable, "SPAWN_SCRIPT": spawn.__file__},
            start_new_session=True,
        )
        if not wait_until(self.is_running, START_TIMEOUT_SECONDS):
            raise self._failure("supervisor", "did not start")

    def statuses(self) -> dict[str, ProcessStatus]:
        return {
            info["name"]: ProcessStatus(info["name"], info["pid"] or None, info["statename"])
            for info in self._call("getAllProcessInfo")
        }

    def start(self, names: Iterable[str]) -> None:
        for name in names:
            self._call("startProcess", name, False, tolerate=Faults.ALREADY_STARTED)

    def ask_to_stop(self, names: Iterable[str]) -> None:
        for name in names:
            self._call("stopProcess", name, False, tolerate=Faults.NOT_RUNNING)

    def stop(self, names: Sequence[str]) -> None:
        """Stop processes side by side, and return once they have all ended."""
        self.ask_to_stop(names)
        wait_until(lambda: not any(self.statuses()[n].pid for n in names), STOP_TIMEOUT_SECONDS)

    def wait_until_ready(self, name: str, answers: Callable[[], bool]) -> None:
        """Wait for a process to run and answer. Give up early on one that keeps exiting."""
        starts = set()

        def is_ready() -> bool:
            info = self._call("getProcessInfo", name)
            starts.add(info["start"])
            if len(starts) > START_ATTEMPTS:
                raise self._failure(name, "keeps exiting")
            return info["statename"] == "RUNNING" and answers()

        if not wait_until(is_ready, START_TIMEOUT_SECONDS):
            raise self._failure(name, f"was not ready within {START_TIMEOUT_SECONDS} s")

    def shut_down(self) -> None:
        """End the daemon and every process of its, even if the daemon itself was killed."""
        if daemon := self._recorded_process(self._run / "supervisord.pid"):
            _end(daemon, signal.SIGTERM)
        for pid_file in self._run.glob("*.pid"):
            if orphan := self._recorded_process(pid_file):
                _end(orphan, signal.SIGINT)
        if self._socket_link.is_symlink():
            shutil.rmtree(self._socket_link.readlink().parent, ignore_errors=True)
        shutil.rmtree(self._run, ignore_errors=True)

    def _recorded_process(self, pid_file: Path) -> psutil.Process | None:
        """Return the process that a file names, unless its id has since gone to another."""
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int(pid_file.read_text()))
            was_first = process.create_time() < pid_file.stat().st_mtime + 2
            if was_first and Path(process.cwd()).is_relative_to(self.home):
                return process
        return None

    def _failure(self, name: str, what: str) -> LauncherError:
        log = self.log_path(name)
        return LauncherError(f"{name} {what}. {log} ends:\n{tail(log.read_text(errors='replace'))}")

    def _call(self, method: str, *arguments: object, tolerate: int | None = None) -> Any:
        transport = SupervisorTransport(None, None, self.url)
        proxy = xmlrpc.client.ServerProxy("http://supervisor", transport=transport)
        try:
            return getattr(proxy.supervisor, method)(*arguments)
        except xmlrpc.client.Fault as fault:
            if fault.faultCode != tolerate:
                raise LauncherError(f"Supervisor refused {method}: {fault.faultString}") from fault
            return None
        except (OSError, http.client.HTTPException) as error:
            raise not_running(self.home) from error
        finally:
            transport.close()


def not_running(home: Path) -> LauncherError:
    return LauncherError(f"The stack in {home} is not running. Start it with the `up` command.")


def family(pid: int | None) -> list[psutil.Process]:
    """Return a process and all its descendants, or nothing if it does not run."""
    with suppress(psutil.Error):
        if pid:
            parent = psutil.Process(pid)
            return [parent, *parent.children(recursive=True)]
    return []


def has_ended(process: psutil.Process) -> bool:
    try:
        # A container may have no init process to collect an ended daemon.
        return bool(not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def _end(process: psutil.Process, polite: signal.Signals) -> None:
    with suppress(psutil.NoSuchProcess):
        for signal_number in (polite, signal.SIGKILL):
            process.send_signal(signal_number)
            if wait_until(lambda: has_ended(process), STOP_GRACE_SECONDS):
                return
