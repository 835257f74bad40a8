"""What a site deploys runs the same processes as the local stack that the other tests prove."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pytest
from supervisor.options import ServerOptions

from timetabler_bridge.launcher.application import PROCESSES
from timetabler_bridge.paths import ROOT

SECRET = "0123456789abcdef" * 4
# Stands in for every program: it says who and where it is, and ends cleanly when asked to, as Celery does.
STAND_IN = """#!/bin/sh
trap 'exit 0' TERM
echo "started $SUPERVISOR_PROCESS_NAME $$ $(pwd -P)"
while sleep 0.1; do :; done
"""


@pytest.fixture
def state():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Short enough to hold a socket.
        yield Path(folder).resolve()


@contextmanager
def site(state):
    """Run `start` from the checkout with a socket for its output, as systemd gives. Yield the lines."""
    for program in ("gunicorn", "celery", "django-admin"):
        (state / program).write_text(STAND_IN)
        (state / program).chmod(0o755)
    path = os.pathsep.join([str(state), str(Path(sys.executable).parent), os.defpath])
    environment = {"PATH": path, "BRIDGE_STATE": str(state), "BRIDGE_ROLE": "booking"}
    journal, output = socket.socketpair()
    journal.settimeout(60)
    start = subprocess.Popen(["deploy/supervisor/start"], cwd=ROOT, env=environment, stdout=output)
    with journal, output, start, journal.makefile() as lines:
        try:
            yield lines
        finally:
            start.terminate()


def starts(lines):
    return (line.split()[1:] for line in lines if line.startswith("started "))


def test_start_runs_every_process_outside_the_checkout_and_passes_on_their_output(state):
    with site(state) as lines:
        folders = {name: folder for name, _, folder in islice(starts(lines), 5)}

    assert folders == dict.fromkeys(["web", "publisher", "worker", "beat", "adapter"], str(state))


def test_a_publisher_that_ends_cleanly_is_restarted_unless_a_deployment_stopped_it(state):
    with site(state) as lines:
        publishers = (int(pid) for name, pid, _ in starts(lines) if name == "publisher")
        os.kill(next(publishers), signal.SIGTERM)
        second = next(publishers)

        (state / "publisher.stopped").touch()
        os.kill(second, signal.SIGTERM)

        assert any("exited: publisher (exit status 99; expected)" in line for line in lines)


@pytest.mark.parametrize("role", ["all", "timetabler", "booking"])
def test_each_role_runs_the_local_stacks_commands(role, monkeypatch, tmp_path):
    for name, value in {"ROLE": role, "STATE": str(tmp_path)}.items():
        monkeypatch.setenv(f"BRIDGE_{name}", value)
    options = ServerOptions()
    options.configfile = str(ROOT / "deploy/supervisor/supervisord.conf")
    options.process_config(do_usage=False)
    deployed = {
        group.name: group.process_configs[0].command
        for group in options.configroot.supervisord.process_group_configs
    }

    local = {
        name.removeprefix("booking-"): command for name, side, command in PROCESSES if role in ("all", side)
    }
    assert deployed.keys() == local.keys()
    for name, command in local.items():
        arguments = command.format(name=name).partition(" ")[2]
        assert arguments.partition(" --schedule")[0] in deployed[name]


def test_djangos_deployment_check_is_clean_in_production():
    environment = {
        "PATH": os.environ["PATH"],
        "BRIDGE_ALLOWED_HOSTS": "bridge.example",
        "BRIDGE_DATABASE_URL": "postgres://127.0.0.1:1/unused",
        "BRIDGE_REDIS_URL": "redis://127.0.0.1:1/0",
        "BRIDGE_KAFKA_BOOTSTRAP_SERVERS": "127.0.0.1:1",
        "BRIDGE_KAFKA_SECURITY_PROTOCOL": "SSL",
        **{f"BRIDGE_{name}": SECRET for name in ("SECRET_KEY", "EVIDENCE_KEY", "METRICS_TOKEN")},
    }
    command = [sys.executable, "manage.py", "check", "--deploy", "--fail-level", "DEBUG"]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "System check identified no issues (0 silenced).\n"), (
        result.stderr
    )
