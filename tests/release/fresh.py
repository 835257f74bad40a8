"""Running a program in an interpreter that has imported nothing of the project."""

import os
import subprocess
import sys

from timetabler_bridge.paths import ROOT


def run_python(*arguments, **variables):
    """Return what it prints. Of the project's settings, it sees only those that are given."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("BRIDGE_", "PROM"))
    }
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=inherited | {"DJANGO_SETTINGS_MODULE": "tests.settings"} | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
