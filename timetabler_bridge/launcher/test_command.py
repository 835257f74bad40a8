"""`bridge test`: pytest and the static checks, against services that exist only for the run."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from subprocess import PIPE, STDOUT

from timetabler_bridge.launcher import downloads
from timetabler_bridge.launcher.output import LauncherError, console
from timetabler_bridge.launcher.services import connect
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
IN_PARALLEL = ["--numprocesses=3", "--dist=loadgroup", "--no-loadscope-reorder"]


def run_tests(arguments: Sequence[str]) -> int:
    """Run pytest with these arguments. Given none, or only `--quick`, run the checks beside it."""
    if not IS_CHECKOUT:
        raise LauncherError("The tests are not installed. Run `./bridge test` in a checkout.")
    path = os.pathsep.join(map(str, [Path(sys.executable).parent, *_tool_folders(), *os.get_exec_path()]))
    with throwaway_stack(services_only=True) as stack, ThreadPoolExecutor(1) as beside:
        # BRIDGE_HOME too, so that no test can reach the developer's own stack by accident.
        environment = stack.environment() | {"PATH": path, "BRIDGE_HOME": str(stack.home)}
        with connect(stack.state) as postgres:  # It ends with the run, so nothing needs to reach the disk.
            postgres.execute("ALTER SYSTEM SET fsync = off").execute("SELECT pg_reload_conf()")
        if set(arguments) - {"--quick"}:
            return _pytest(arguments, environment, Path.cwd())
        checks = beside.map(partial(_check, environment), CHECKS)
        failed = ["pytest"] if _pytest([*IN_PARALLEL, *arguments], environment, ROOT) else []
        for check, result in zip(CHECKS, checks, strict=True):
            console.print(f"$ {check}", style="bold")
            print(result.stdout, end="", flush=True)
            failed += [check] if result.returncode else []
    if failed:
        raise LauncherError(f"Failed: {'; '.join(failed)}")
    console.print(f"Every check and {'quick ' if arguments else ''}test passed.", style="green")
    return 0


def _tool_folders() -> list[Path]:
    """Fetch the programs that some tests need, where the PATH does not have them."""
    folders = []
    for program in downloads.DEBIAN_PROGRAMS:
        try:
            if not (shutil.which(program) or shutil.which(f"{program}-headless-shell")):
                folders.append(downloads.debian_program(program).parent)
        except (LauncherError, FileNotFoundError) as error:
            console.print(
                f"{error}\nSome tests need `{program}` and will fail until it is on the PATH. "
                "Install it with your system's package manager.",
                style="yellow",
            )
    return folders


def _check(environment: Mapping[str, str], command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command.split(), env=environment, cwd=ROOT, stdout=PIPE, stderr=STDOUT, text=True)


def _pytest(arguments: Sequence[str], environment: Mapping[str, str], folder: Path) -> int:
    command = ["pytest", *arguments]
    console.print(f"$ {' '.join(command)}", style="bold")
    # A session of its own: Ctrl-C must reach pytest exactly once, or it abandons its fixtures.
    with subprocess.Popen(command, env=environment, cwd=folder, start_new_session=True) as child:
        try:
            return child.wait()
        except KeyboardInterrupt:
            os.killpg(child.pid, signal.SIGINT)
            child.wait()
            raise
