import os
import subprocess
import sys

import psutil
import pytest

from timetabler_bridge.launcher.stack import Stack
from timetabler_bridge.paths import ROOT

LAUNCHER = [sys.executable, "-P", "-m", "timetabler_bridge.launcher"]


@pytest.fixture
def start_bridge():
    """Start the launcher as a user would, in the environment that `./bridge` has made."""

    def start(home, *arguments, cwd=None, **variables):
        return subprocess.Popen(
            [*LAUNCHER, *arguments],
            env={**os.environ, "PYTHONPATH": str(ROOT), "BRIDGE_HOME": str(home), **variables},
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


@pytest.fixture
def bridge(start_bridge):
    def run(home, *arguments, typed="", **options):
        child = start_bridge(home, *arguments, **options)
        stdout, stderr = child.communicate(typed)
        return subprocess.CompletedProcess(arguments, child.returncode, stdout, stderr)

    return run


@pytest.fixture
def home(tmp_path):
    """A private folder whose path is too long for a socket, and awkward to quote."""
    folder = tmp_path / ("a 100% 'long' ;é $name " + "x" * 100)
    yield folder
    Stack(folder).down()


@pytest.fixture
def processes_in():
    def find(folder):
        return [
            process.info["name"]
            for process in psutil.process_iter(["name", "cwd"])
            if (process.info["cwd"] or "").startswith(str(folder))
        ]

    return find
