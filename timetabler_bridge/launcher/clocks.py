"""Running a process on a clock of its own: `python -m timetabler_bridge.launcher.clocks SECONDS MODULE ...`.

time-machine shifts every reading of the time of day, in the interpreter's own C functions. libfaketime will
not do: under it, CPython 3.11 either never wakes from a timed wait for a lock, or cannot sleep at all.
"""

import os
import runpy
import sys
import time

from msgspec.structs import replace

from timetabler_bridge.launcher import downloads
from timetabler_bridge.launcher.application import PYTHON_MODULE
from timetabler_bridge.launcher.supervision import Process

TIME_MACHINE = "time-machine==3.6.0"


def skewed(process: Process, seconds: int) -> Process:
    """Describe an application process again, with its clock ahead by some seconds, or behind."""
    path = [process.environment.get("PYTHONPATH"), str(downloads.python_packages(TIME_MACHINE))]
    return replace(
        process,
        command=[*PYTHON_MODULE, __name__, str(seconds), *process.command[len(PYTHON_MODULE) :]],
        environment=process.environment | {"PYTHONPATH": os.pathsep.join(filter(None, path))},
    )


if __name__ == "__main__":
    import time_machine

    _, skew, *sys.argv = sys.argv
    time_machine.travel(time.time() + int(skew)).start()
    time.time()  # The clock runs from its first reading, which must come before any fork.
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
