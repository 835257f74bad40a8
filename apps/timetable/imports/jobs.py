"""A worker's part in a big upload: reading it for its preview, and later applying it."""

import time
from contextlib import suppress

import msgspec
import structlog
from django.db import Error as DatabaseError
from django.db.models import QuerySet
from django.utils import timezone

from apps.core.audit import Operator
from apps.core.errors import BridgeError, NotAllowedNow
from apps.core.imports.drafts import BadFile, Fault
from apps.timetable.imports.loader import import_lock
from apps.timetable.imports.uploads import apply_upload, preview_file
from apps.timetable.models import Upload
from timetabler_bridge.files.content import Progress

log = structlog.get_logger(__name__)

PROGRESS_SECONDS = 0.5
STOPPED = "The worker stopped before it had finished."
CRASHED = "The worker met a fault in this application, which is in its log."


class Approval(msgspec.Struct):
    """What somebody put in the form that applies an import."""

    operator: str
    reason: str
    confirm_removals: bool = False
    allow_chunks: bool = False


class Failure(msgspec.Struct):
    job: str
    message: str
    faults: list[Fault] = []


def waiting_uploads() -> QuerySet[Upload]:
    return Upload.objects.exclude(job="").order_by("pk")


def work_on_uploads() -> None:
    """Do each job that waits, oldest first. One whose source is being imported waits for the next sweep."""
    for upload in waiting_uploads().select_related("scope").defer("content", "options", "preview"):
        with suppress(NotAllowedNow), import_lock(upload.scope, upload.source):
            if still_waiting := waiting_uploads().filter(pk=upload.pk).first():
                _work_on(still_waiting)


def _work_on(upload: Upload) -> None:
    """A job that began and never ended is not tried again, since its file may be what killed the worker."""
    if upload.progress:
        _end(upload, Failure(upload.job, STOPPED))
        return
    progress = _recorder(upload)
    progress("Opening the file")
    try:
        if upload.job == Upload.Job.READ:
            preview = preview_file(upload, progress)
            Upload.objects.filter(pk=upload.pk).update(preview=preview, job="", progress="")
        else:
            allowed = msgspec.structs.asdict(msgspec.convert(upload.approval, Approval))
            by = Operator(allowed.pop("operator"), allowed.pop("reason"))
            apply_upload(upload=upload, by=by, progress=progress, **allowed)
    except BadFile as error:
        _end(upload, Failure(upload.job, error.title(), list(error.faults)))
    except BridgeError as error:
        _end(upload, Failure(upload.job, f"{error} [{error.code}]"))
    except Exception:
        with suppress(DatabaseError):  # The next sweep then finds the job begun.
            _end(upload, Failure(upload.job, CRASHED))
        raise


def _recorder(upload: Upload) -> Progress:
    due = 0.0

    def record(message: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + PROGRESS_SECONDS
            Upload.objects.filter(pk=upload.pk).update(progress=message, progressed_at=timezone.now())

    return record


def _end(upload: Upload, failure: Failure) -> None:
    """A file that could not be read is not kept. Its options are, for the next try."""
    dropped = {"content": b""} if failure.job == Upload.Job.READ else {}
    stored = msgspec.to_builtins(failure)
    Upload.objects.filter(pk=upload.pk).update(job="", progress="", failure=stored, **dropped)
    log.warning("upload_failed", scope=upload.scope.key, upload=upload.pk, job=failure.job)
