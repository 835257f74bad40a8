"""The long-running processes of one host: their start, and what they use of it."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import structlog
from django.conf import settings

from apps.core.telemetry import logs

log = structlog.get_logger(__name__)

_started: dict[int, str] = {}


def metrics_folder() -> Path | None:
    """Return where this host's processes pool their metrics, if they do."""
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    return Path(folder) if folder else None


def start_service(name: str) -> None:
    """Make this process a service: it logs at the chosen level, also its own crash, and is measured."""
    logs.set_level(settings.BRIDGE_LOG_LEVEL)
    sys.excepthook = lambda _type, error, _stack: log.critical("process_crashed", exc_info=error)
    threading.excepthook = lambda crash: log.error("thread_crashed", exc_info=crash.exc_value)
    _started[os.getpid()] = name
    if folder := metrics_folder():
        (folder / f"{name}.{os.getpid()}.process").touch()
    # What is loaded by now stays for good. Each full collection would stop every thread to walk it again.
    gc.freeze()
    log.info("service_started", service=name, role=settings.BRIDGE_ROLE)


def is_service_running() -> bool:
    """Say whether the process that began this service runs. gunicorn's workers go on without theirs."""
    try:
        return all(psutil.Process(pid).status() != psutil.STATUS_STOPPED for pid in _started)
    except psutil.NoSuchProcess:
        return False


def running_services() -> Iterator[tuple[str, list[psutil.Process]]]:
    """List each live service with its children, and forget those that have ended."""
    folder = metrics_folder()
    if folder is None:
        yield from ((name, [psutil.Process()]) for name in _started.values())
        return
    for note in folder.glob("*.process"):
        name, _, pid = note.stem.rpartition(".")
        with suppress(psutil.Error, FileNotFoundError):
            process = psutil.Process(int(pid))
            # One that began after the note was written has only inherited the id.
            if process.create_time() < note.stat().st_mtime + 2 and process.status() != psutil.STATUS_ZOMBIE:
                yield name, [process, *process.children()]
                continue
        note.unlink(missing_ok=True)
