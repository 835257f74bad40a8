"""Where things are. `./bridge` imports this before any package is installed."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
ROOT = PACKAGE.parent
IS_CHECKOUT = (ROOT / "bridge").is_file()


def data_dir(name: str) -> Path:
    """Return a data folder, such as `fixtures`, in a checkout or in an installed wheel."""
    return ROOT / name if IS_CHECKOUT else PACKAGE / "data" / name


def cache_dir() -> Path:
    """Return the folder of downloads that all homes share, creating it if need be."""
    if chosen := os.environ.get("BRIDGE_CACHE"):
        folder = Path(chosen).expanduser().resolve()
    elif os.geteuid() == 0:
        # Root runs PostgreSQL as an unprivileged user, who cannot enter root's own folders.
        folder = Path("/var/cache/timetabler-bridge")
    else:
        caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(caches, "timetabler-bridge")
    with readable_by_all():
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def readable_by_all() -> Iterator[None]:
    """Create files that other users can read, whatever the caller's umask."""
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for, and hold, a lock between processes. It ends with its holder."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
