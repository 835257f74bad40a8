"""The application's long-running processes. To add one, add a row to PROCESSES."""

import sys
from pathlib import Path

from timetabler_bridge.launcher.environment import process_environment
from timetabler_bridge.launcher.home import State
from timetabler_bridge.launcher.supervision import Process

# -P keeps the working directory, which may hold another `config` package, off the import path.
PYTHON_MODULE = [sys.executable, "-P", "-m"]

WEB = "gunicorn --config python:config.web_server config.wsgi"
WORKER = (
    "celery -q -A config worker --hostname {name}@%h --pool threads --concurrency 4"
    " --without-gossip --without-mingle --without-heartbeat"
)
# Beat keeps no file of its last runs. After a wrong clock is put back, it would wait for those times again.
BEAT = "celery -q -A config beat --scheduler celery.beat:Scheduler"

# Name, the side that runs it on a split stack, and its command. A stack that is not split runs
# the rows whose name has no "booking-" in front.
PROCESSES = (
    ("web", "timetabler", WEB),
    ("publisher", "timetabler", f"{WORKER} -Q publisher"),
    ("worker", "timetabler", f"{WORKER} -Q default"),
    ("beat", "timetabler", BEAT),
    ("engine-responses", "timetabler", "django consume engine"),
    ("commands", "timetabler", "django consume commands"),
    ("adapter", "booking", "django consume adapter"),
    ("booking-web", "booking", WEB),
    ("booking-publisher", "booking", f"{WORKER} -Q publisher"),
    ("booking-worker", "booking", f"{WORKER} -Q default"),
    ("booking-beat", "booking", BEAT),
)
PROCESS_SIDES = {name: side for name, side, _ in PROCESSES}
WEB_SIDES = {name: side for name, side, command in PROCESSES if command == WEB}


def application_names(state: State) -> list[str]:
    return [name for name, _, _ in PROCESSES if state.split or not name.startswith("booking-")]


def application_processes(home: Path, state: State) -> list[Process]:
    def describe(name: str, side: str, command: str) -> Process:
        role = state.role(side)
        arguments = command.format(name=name).split()
        environment = process_environment(home, state, role)
        return Process(name, [*PYTHON_MODULE, *arguments], str(home), environment)

    return [describe(*row) for row in PROCESSES if row[0] in application_names(state)]
