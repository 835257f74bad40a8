"""Become the process that a JSON file describes. Supervisor starts every process through this.

The file is read at each start, so a restart picks up new settings, and no path or secret has to
survive the quoting rules of supervisor's configuration.
"""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil


def end_orphans(leader: int) -> None:
    """Kill what a dead predecessor left behind, such as a web worker that still holds the port."""
    if psutil.pid_exists(leader):
        return  # The id has gone to another process.
    for pid in psutil.pids():
        with suppress(ProcessLookupError, PermissionError):
            if (os.getsid(pid), os.getpgid(pid)) == (os.getsid(0), leader):
                os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    description = Path(sys.argv[1])
    process = json.loads(description.read_text())
    pid_file = description.with_suffix(".pid")
    with suppress(FileNotFoundError, ValueError):
        end_orphans(int(pid_file.read_text()))
    pid_file.write_text(str(os.getpid()))
    # Enter the folder first: the unprivileged user may not be allowed into its parents.
    os.chdir(process["folder"])
    if process["run_as"]:
        user, group = process["run_as"]
        os.setgroups([])
        os.setgid(group)
        os.setuid(user)
    os.execve(process["command"][0], process["command"], process["environment"])
