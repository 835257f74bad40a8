"""Hearing how the reading of an upload goes: in a web request, to give up, and in a worker, to record it."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from django.db import Error as DatabaseError
from django.db.models import QuerySet
from django.utils import timezone

from apps.core.errors import BridgeError
from timetabler_bridge.files.content import Progress

PROGRESS_SECONDS = 0.5
STOPPED = "The worker stopped before it had finished."
CRASHED = "The worker met a fault in this application, which is in its log."


class Big(BaseException):
    """Not an `Exception`, which a reader would take for a fault in the file."""


def give_up(message: str) -> NoReturn:
    """A file is too big for a web request if reading it has any progress to report."""
    raise Big


def recorder(rows: QuerySet[Any]) -> Progress:
    """Keep the latest message in some rows' `progress`, and its time in their `progressed_at`."""
    due = 0.0

    def record(message: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + PROGRESS_SECONDS
            rows.update(progress=message, progressed_at=timezone.now())

    return record


def work_once(upload: Any, work: Callable[[Progress], None], fail: Callable[[BridgeError], object]) -> None:
    """Do an upload's job. One that began and never ended is failed, since its file may kill the worker."""
    if upload.progress:
        fail(BridgeError(STOPPED))
        return
    progress = recorder(type(upload).objects.filter(pk=upload.pk))
    progress("Opening the file")
    try:
        work(progress)
    except BridgeError as error:
        fail(error)
    except Exception:
        with suppress(DatabaseError):  # The next sweep then finds the job begun.
            fail(BridgeError(CRASHED))
        raise
