"""What a web request does with an upload: a small one at once, and a big one by way of a worker."""

from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.core.audit import Operator
from apps.core.errors import NotAllowedNow
from apps.core.task_dispatch import dispatch_on_commit
from apps.timetable.imports.jobs import Approval
from apps.timetable.imports.previews import UNREAD
from apps.timetable.imports.uploads import keep_upload, preview_upload
from apps.timetable.models import Upload
from apps.timetable.tasks import sweep_uploads


class _Big(BaseException):
    """Not an `Exception`, which a reader would take for a fault in the file."""


def request_preview(**upload: Any) -> Upload:
    """Take `preview_upload`'s arguments. A file is big if reading it has any progress to report."""

    def give_up(message: str) -> None:
        raise _Big

    try:
        return preview_upload(**upload, progress=give_up)
    except _Big:
        queued = keep_upload(**upload, preview=msgspec.to_builtins(UNREAD), is_big=True, job=Upload.Job.READ)
        dispatch_on_commit(sweep_uploads)
        return queued


def request_apply(*, upload: Upload, by: Operator, **allowed: bool) -> None:
    approval = msgspec.to_builtins(Approval(by.name, by.reason, **allowed))
    with transaction.atomic():
        ready = Upload.objects.filter(pk=upload.pk, job="", applied_at=None).exclude(preview__fingerprint="")
        queued = {"job": Upload.Job.APPLY, "progressed_at": timezone.now(), "failure": None}
        if not ready.update(approval=approval, **queued):
            raise NotAllowedNow("This import has no preview, is under way, or has been applied already.")
        dispatch_on_commit(sweep_uploads)
