"""`bridge test`: the static checks, then pytest, against services that exist only for the run."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from timetabler_bridge.launcher import downloads
from timetabler_bridge.launcher.output import LauncherError, console
from timetabler_bridge.launcher.stack import throwaway_stack
from timetabler_bridge.paths import IS_CHECKOUT, ROOT

CHECKS = (
    "ruff check",
    "ruff format --check",
    "mypy",
    "lint-imports",
    "python -m django makemigrations --check --dry-run",
)
# Tests on a running stack mostly wait, so three workers keep two cores busy.
WHOLE_SUITE = "pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder"


def run_tests(pytest_arguments: Sequence[str]) -> int:
    """Run pytest with these arguments or, given none, every check and every test."""
    if not IS_CHECKOUT:
        raise LauncherError("The tests are not installed. Run `./bridge test` in a checkout.")
    path = os.pathsep.join(map(str, [Path(sys.executable).parent, *_tool_folders(), *os.get_exec_path()]))
    with throwaway_stack(services_only=True) as stack:
        # BRIDGE_HOME too, so that no test can reach the developer's own stack by accident.
        environment = stack.environment() | {"PATH": path, "BRIDGE_HOME": str(stack.home)}
        if pytest_arguments:
            return _run(["pytest", *pytest_arguments], environment, Path.cwd())
        failed = [c for c in (*CHECKS, WHOLE_SUITE) if _run(c.split(), environment, ROOT)]
    if failed:
        raise LauncherError(f"Failed: {'; '.join(failed)}")
    console.print("Every check and test passed.", style="green")
    return 0


def _tool_folders() -> list[Path]:
    """Fetch the programs that some tests need, where the PATH does not have them."""
    folders = []
    for program in downloads.DEBIAN_PROGRAMS:
        try:
            if not shutil.which(program):
                folders.append(downloads.debian_program(program).parent)
        except (LauncherError, FileNotFoundError) as error:
            console.print(
                f"{error}\nSome tests need `{program}` and will fail until it is on the PATH. "
                "Install it with your system's package manager.",
                style="yellow",
            )
    return folders


def _run(command: Sequence[str], environment: Mapping[str, str], folder: Path) -> int:
    console.print(f"$ {' '.join(command)}", style="bold")
    # A session of its own: Ctrl-C must reach pytest exactly once, or it abandons its fixtures.
    with subprocess.Popen(command, env=environment, cwd=folder, start_new_session=True) as child:
        try:
            return child.wait()
        except KeyboardInterrupt:
            os.killpg(child.pid, signal.SIGINT)
            child.wait()
            raise
