"""An import in the console: keep a file with its preview, then apply it. A worker takes the big ones."""

from contextlib import nullcontext, suppress
from datetime import date, timedelta
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.booking.imports.loader import import_bookings, import_lock
from apps.booking.imports.models import BookingUpload
from apps.booking.imports.plans import plan_import
from apps.booking.imports.reports import Report
from apps.core.audit import Operator, audit
from apps.core.errors import NotAllowedNow
from apps.core.imports.drafts import Options
from apps.core.imports.progress import Big, give_up, work_once
from apps.core.models import Scope, Side
from timetabler_bridge.files.content import Progress

State = BookingUpload.State

KEPT_FOR = timedelta(days=1)
MOST_IN_A_REQUEST = 200  # Of a file's rows and dates together, for a web request to apply it.
MOST_LISTED = 500
DIFFERED = "The scope changed after the preview, so this is not quite what the preview showed"
NOT_PREVIEWED = "This import has been applied or discarded, or is under way."


def preview_upload(
    *, scope: Scope, filename: str, content: bytes, options: Options, since: date | None, by: Operator
) -> BookingUpload:
    """Keep a file, and book nothing. A small one is read now, and is not kept if it cannot be read."""
    upload = BookingUpload(scope=scope, filename=filename, content=content, since=since, uploaded_by=by.name)
    upload.options, upload.state = msgspec.msgpack.encode(options), State.READING
    with suppress(Big):
        upload.report, upload.state = _preview(upload, give_up), State.PREVIEWED
    upload.save()
    return upload


def apply_upload(*, upload: BookingUpload, by: Operator) -> bool:
    """Apply a small file, and leave a big one for a worker. Say whether it is done."""
    with import_lock(upload.scope) if (is_small := _is_small(upload)) else nullcontext():
        ready = BookingUpload.objects.filter(pk=upload.pk, state=State.PREVIEWED)
        signed = {"applied_by": by.name, "reason": by.reason, "progressed_at": timezone.now()}
        if not ready.update(state=State.APPLYING, **signed):
            raise NotAllowedNow(NOT_PREVIEWED)
        if is_small:
            _work_on(BookingUpload.objects.get(pk=upload.pk), is_patient=False)
    return is_small


def discard_upload(*, upload: BookingUpload, by: Operator) -> None:
    with transaction.atomic():
        if not _end(BookingUpload.objects.filter(pk=upload.pk, state=State.PREVIEWED), State.DISCARDED):
            raise NotAllowedNow(NOT_PREVIEWED)
        audit(upload.scope, Side.BOOKING, "bookings.discard_import", upload.filename, by=by)


def waiting_uploads() -> QuerySet[BookingUpload]:
    return BookingUpload.objects.filter(state__in=(State.READING, State.APPLYING)).order_by("pk")


def work_on_uploads() -> None:
    """Do each job that waits, oldest first. One whose scope has an import running waits for a sweep."""
    for upload in waiting_uploads().select_related("scope").defer("content", "report"):
        with suppress(NotAllowedNow), import_lock(upload.scope):
            if still_queued := waiting_uploads().filter(pk=upload.pk).first():
                _work_on(still_queued, is_patient=True)


def discard_abandoned() -> None:
    old = BookingUpload.objects.filter(state=State.PREVIEWED, uploaded_at__lt=timezone.now() - KEPT_FOR)
    _end(old, State.DISCARDED)


def _is_small(upload: BookingUpload) -> bool:
    report = msgspec.convert(upload.report or {}, Report)
    return report.dates + report.unchanged + len(report.refused) <= MOST_IN_A_REQUEST


def _work_on(upload: BookingUpload, *, is_patient: bool) -> None:
    row = BookingUpload.objects.filter(pk=upload.pk)

    def work(progress: Progress) -> None:
        if upload.state == State.READING:
            row.update(report=_preview(upload, progress), state=State.PREVIEWED, progress="")
        else:
            _end(row, State.APPLIED, report=_apply(upload, progress, is_patient))

    work_once(upload, work, lambda error: _end(row, State.FAILED, failure=str(error)))


def _preview(upload: BookingUpload, progress: Progress) -> Any:
    plan = plan_import(upload.scope, bytes(upload.content), _options(upload), upload.since, progress)
    return _kept(plan.report())


def _apply(upload: BookingUpload, progress: Progress, is_patient: bool) -> Any:
    done = import_bookings(
        scope=upload.scope,
        filename=upload.filename,
        content=bytes(upload.content),
        options=_options(upload),
        since=upload.since,
        by=Operator(upload.applied_by, upload.reason),
        progress=progress,
        is_patient=is_patient,
    )
    shown = msgspec.convert(upload.report, Report)
    if any(
        getattr(done, name) != getattr(shown, name) for name in ("created", "waiting", "dates", "refused")
    ):
        done.warnings.insert(0, DIFFERED)
    return _kept(done)


def _options(upload: BookingUpload) -> Options:
    return msgspec.msgpack.decode(upload.options, type=Options)


def _kept(report: Report) -> Any:
    """Every refusal is kept. The new bookings have a list of their own."""
    return msgspec.to_builtins(msgspec.structs.replace(report, bookings=report.bookings[:MOST_LISTED]))


def _end(uploads: QuerySet[BookingUpload], state: State, **fields: Any) -> int:
    return uploads.update(state=state, content=b"", progress="", progressed_at=timezone.now(), **fields)
