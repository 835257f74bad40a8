"""Hearing how the reading of an upload goes: in a web request, to give up, and in a worker, to record it."""

import time
from typing import Any, NoReturn

from django.db.models import QuerySet
from django.utils import timezone

from timetabler_bridge.files.content import Progress

PROGRESS_SECONDS = 0.5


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
