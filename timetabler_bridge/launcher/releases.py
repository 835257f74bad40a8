"""Running the previous release's code on a stack of today's, as a site that rolls back would."""

import os
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from timetabler_bridge.launcher import downloads
from timetabler_bridge.launcher.environment import inherited_environment
from timetabler_bridge.launcher.output import LauncherError, tail
from timetabler_bridge.launcher.supervision import Process
from timetabler_bridge.paths import ROOT

PREVIOUS_RELEASE = "f191b9a"
# Each release's launcher knows its own commands and variables, and reads a later home's state.
DESCRIBE = """
import sys, pathlib, msgspec
from timetabler_bridge.launcher.application import application_processes
from timetabler_bridge.launcher.home import load_state
home = pathlib.Path(sys.argv[1])
sys.stdout.buffer.write(msgspec.json.encode(application_processes(home, load_state(home))))
"""


def released_processes(home: Path, commit: str) -> list[Process]:
    """Describe a home's application processes as a release runs them, with the packages that it pinned."""
    code = downloads.source_of(commit)
    pins = sorted(_pins(code) - _pins(ROOT))
    folders = [code, downloads.python_packages(*pins)] if pins else [code]
    path = {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    command = [sys.executable, "-P", "-c", DESCRIBE, str(home)]
    result = subprocess.run(command, env=inherited_environment() | path, capture_output=True, text=True)
    if result.returncode:
        raise LauncherError(f"Release {commit} cannot run on this stack:\n{tail(result.stderr)}")
    described = msgspec.json.decode(result.stdout, type=list[Process])
    variables = path | {"BRIDGE_COMMIT": commit}  # Its folder is no checkout, so it cannot name itself.
    return [replace(process, environment=process.environment | variables) for process in described]


def _pins(checkout: Path) -> set[str]:
    lines = (checkout / "requirements.txt").read_text().splitlines()
    return {line for line in lines if line and not line.startswith("#")}
