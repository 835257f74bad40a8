"""What a web request does with an upload: a small one at once, and a big one by way of a worker."""

from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.core.audit import Operator
from apps.core.db import locks
from apps.core.errors import BridgeError, NotAllowedNow
from apps.core.imports.progress import Big, give_up
from apps.core.task_dispatch import dispatch_on_commit
from apps.timetable.imports.jobs import work_on_upload
from apps.timetable.imports.previews import UNREAD
from apps.timetable.imports.sources.adoption import find_source
from apps.timetable.imports.sources.importer import Approval, check_may_displace
from apps.timetable.imports.sources.options import SourceOptions
from apps.timetable.imports.uploads import check_approval, keep_upload, preview_upload
from apps.timetable.models import ImportRun, Upload
from apps.timetable.tasks import sweep_uploads

MAX_QUEUED_RUNS = 20  # In one scope.


class QueueFull(BridgeError):
    """Too many imports of this scope are waiting for a worker. Try again later."""

    code = "queue_full"
    status = 503


def request_preview(**upload: Any) -> Upload:
    """Take `preview_upload`'s arguments."""
    try:
        return preview_upload(**upload, progress=give_up)
    except Big:
        return _queue(Upload.Job.READ, **upload)


def name_source(*, upload: Upload, replaces: bool) -> None:
    """Answer whether a file replaces the source that it resembles, and preview it accordingly."""
    if resembled := upload.preview.get("resembles"):
        upload.source = resembled if replaces else upload.source
    asking = Upload.objects.filter(pk=upload.pk, preview__has_key="resembles")
    queued = {"job": Upload.Job.READ, "preview": msgspec.to_builtins(UNREAD), "progressed_at": timezone.now()}
    if not asking.update(source=upload.source, source_named=True, **queued):
        raise NotAllowedNow("The source of this import has been chosen already.")
    if upload.is_big or not work_on_upload(upload):
        dispatch_on_commit(sweep_uploads)


def request_apply(*, upload: Upload, by: Operator, **allowed: bool) -> None:
    approval = Approval(by.name, by.reason, **allowed)
    check_approval(upload, approval)
    with transaction.atomic():
        ready = Upload.objects.filter(pk=upload.pk, job="", applied_at=None).exclude(preview__fingerprint="")
        queued = {"job": Upload.Job.APPLY, "progressed_at": timezone.now(), "failure": None}
        if not ready.update(approval=msgspec.to_builtins(approval), **queued):
            raise NotAllowedNow("This import has no preview, is under way, or has been applied already.")
        dispatch_on_commit(sweep_uploads)


def request_run(*, run: ImportRun, content: bytes, options: SourceOptions, approval: Approval) -> None:
    """Keep a file for a worker to import. A scope's runs are numbered in the order in which they commit."""
    known = find_source(run.scope, run.source)
    check_may_displace(
        options.over(SourceOptions.unpacked(known.options if known else b"")).on_clash, approval
    )
    with transaction.atomic():
        locks.transaction_lock(locks.IMPORT_QUEUE, run.scope_id)
        if Upload.objects.filter(scope=run.scope, job=Upload.Job.RUN).count() >= MAX_QUEUED_RUNS:
            raise QueueFull()
        run.save()
        _queue(
            Upload.Job.RUN,
            scope=run.scope,
            source=run.source,
            filename=run.filename,
            content=content,
            options=options,
            by=Operator(run.actor),
            approval=msgspec.to_builtins(approval),
            run=run,
        )


def _queue(job: Upload.Job, **upload: Any) -> Upload:
    queued = keep_upload(**upload, preview=msgspec.to_builtins(UNREAD), is_big=True, job=job)
    dispatch_on_commit(sweep_uploads)
    return queued
