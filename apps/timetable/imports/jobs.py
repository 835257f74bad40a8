"""A worker's part in an upload: reading a big one and later applying it, or running one from the API."""

from contextlib import suppress
from datetime import timedelta
from functools import partial

import msgspec
import structlog
from django.db.models import QuerySet
from django.utils import timezone

from apps.core.audit import Operator
from apps.core.errors import BridgeError, NotAllowedNow
from apps.core.imports.drafts import BadFile, Fault
from apps.core.imports.progress import recorder, work_once
from apps.timetable.imports.loader import import_lock
from apps.timetable.imports.sources.importer import Approval, run_import
from apps.timetable.imports.sources.records import Interrupted, fail_run
from apps.timetable.imports.uploads import apply_upload, options_of, preview_file
from apps.timetable.models import Upload
from timetabler_bridge.files.content import Progress

log = structlog.get_logger(__name__)

MAX_ATTEMPTS = 3  # The file may be what kills the worker.
BETWEEN_TRIES = timedelta(seconds=15)  # Of a run that has met a pause or an outage.


class Failure(msgspec.Struct):
    job: str
    message: str
    faults: list[Fault] = []


def waiting_uploads() -> QuerySet[Upload]:
    return Upload.objects.exclude(job="").order_by("pk")


def work_on_uploads() -> None:
    """Do each job that waits, oldest first. A source that is being imported waits for the next sweep."""
    passed_over = set()
    for upload in waiting_uploads().select_related("scope").defer("content", "options", "preview"):
        source = (upload.scope_id, upload.source)
        is_behind = source in passed_over and upload.job != Upload.Job.READ
        if not (is_behind or work_on_upload(upload)):
            passed_over.add(source)  # Its later files must not overtake this one.


def work_on_upload(upload: Upload) -> bool:
    """Do an upload's job, if it still has one. Say whether that is over, or must wait."""
    with suppress(NotAllowedNow), import_lock(upload.scope, upload.source):
        if waiting := waiting_uploads().filter(pk=upload.pk).defer("content").first():
            if waiting.job == Upload.Job.RUN:
                return _run(waiting)
            work_once(waiting, partial(_read_or_apply, waiting), partial(_fail, waiting))
        return True
    return False


def _run(upload: Upload) -> bool:
    """Nobody is there to send the file again, so a run that was cut short or held up is tried again."""
    run, row = upload.run, Upload.objects.filter(pk=upload.pk)
    assert run
    if run.is_held_up and row.filter(progressed_at__gt=timezone.now() - BETWEEN_TRIES).exists():
        return False
    if not run.ended_at and run.attempts >= MAX_ATTEMPTS:
        fail_run(run, Interrupted())
    if not run.ended_at:
        progress = recorder(row)
        progress("Opening the file")
        with suppress(BridgeError):  # The run has recorded it.
            run_import(
                run=run,
                content=bytes(upload.content),
                options=options_of(upload),
                approval=msgspec.convert(upload.approval, Approval),
                may_wait=True,
                progress=progress,
            )
    if run.is_held_up:
        row.update(progress="", progressed_at=timezone.now())
        return False
    row.only("pk").delete()
    return True


def _read_or_apply(upload: Upload, progress: Progress) -> None:
    if upload.job == Upload.Job.READ:
        preview = preview_file(upload, progress)
        Upload.objects.filter(pk=upload.pk).update(preview=preview, job="", progress="")
        return
    approval = msgspec.convert(upload.approval, Approval)
    by, may_displace = Operator(approval.operator, approval.reason), approval.may_displace
    apply_upload(upload=upload, by=by, progress=progress, may_displace=may_displace, **approval.one_offs)


def _fail(upload: Upload, error: BridgeError) -> None:
    """A file that could not be read is not kept. Its options are, for the next try."""
    failure = Failure(upload.job, str(error))
    if isinstance(error, BadFile):
        failure = Failure(upload.job, error.title(), list(error.faults))
    dropped = {"content": b""} if upload.job == Upload.Job.READ else {}
    stored = msgspec.to_builtins(failure)
    Upload.objects.filter(pk=upload.pk).update(job="", progress="", failure=stored, **dropped)
    log.warning("upload_failed", scope=upload.scope.key, upload=upload.pk, job=upload.job)
