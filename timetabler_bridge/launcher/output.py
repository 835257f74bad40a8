"""Progress and failures. All of it goes to standard error, so standard output stays clean."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

TAIL_LINES = 25

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


class LauncherError(Exception):
    """An expected failure, with a message that is written for the user."""


@contextmanager
def step(label: str) -> Iterator[None]:
    """Show a spinner while the block runs, then leave a line that says how long it took."""
    started = time.monotonic()
    with console.status(Text(label)):
        yield
    elapsed = f"{time.monotonic() - started:.1f} s"
    console.print(Text.assemble(("✓ ", "green"), label, " ", (elapsed, "dim")))


def tail(output: str) -> str:
    return "\n".join(f"  {line}" for line in output.splitlines()[-TAIL_LINES:])


def run(purpose: str, command: Sequence[str | Path], **options: Any) -> None:
    """Run a set-up command, and show its output only if it fails."""
    options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", **options
    )
    if result.returncode:
        raise LauncherError(f"Could not {purpose}:\n{tail(result.stdout)}")
