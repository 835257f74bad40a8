"""Naming the code that is running, as acceptance reports and the evidence gate do."""

import subprocess
from contextlib import suppress

from timetabler_bridge.paths import IS_CHECKOUT, ROOT

UNKNOWN, MODIFIED = "unknown", "+modified"
SHORTEST_NAME = 7  # As git abbreviates.


def checkout_commit() -> str:
    """Name the code that is running. Uncommitted edits make it no commit's code."""
    if IS_CHECKOUT:
        with suppress(OSError, subprocess.CalledProcessError):
            describe = ["git", "describe", "--always", "--abbrev=40", "--exclude=*", f"--dirty={MODIFIED}"]
            return subprocess.check_output(describe, cwd=ROOT, text=True, stderr=subprocess.DEVNULL).strip()
    return UNKNOWN


def is_in_history(commit: str) -> bool:
    """Whether this is a checkout that holds a commit, as a shallow clone may not."""
    if IS_CHECKOUT:
        with suppress(OSError):
            asked = ["git", "cat-file", "-e", f"{commit}^{{commit}}"]
            return subprocess.run(asked, cwd=ROOT, stderr=subprocess.DEVNULL).returncode == 0
    return False


def is_release(commit: str) -> bool:
    """Whether the name stands for code that somebody could deploy."""
    return commit.strip().casefold() not in ("", UNKNOWN) and not commit.endswith(MODIFIED)


def is_same_release(one: str, other: str) -> bool:
    """Whether two names, each in full or abbreviated, are known to stand for the same code."""
    short, long = sorted((one, other), key=len)
    is_same = short == long or (len(short) >= SHORTEST_NAME and long.startswith(short))
    return is_same and is_release(short) and is_release(long)
