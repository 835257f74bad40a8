"""An import in two steps: keep a file with its preview, then apply just what was previewed."""

from datetime import timedelta
from typing import Any

import msgspec
from django.utils import timezone

from apps.core.audit import Operator
from apps.core.errors import BridgeError, NotAllowedNow
from apps.core.imports.drafts import Options
from apps.core.models import Scope
from apps.timetable.imports.admission import PreviewOutdated
from apps.timetable.imports.comparison import Source, Summary
from apps.timetable.imports.loader import import_lock
from apps.timetable.imports.previews import UNREAD, preview_of
from apps.timetable.imports.rooms.loader import apply_rooms
from apps.timetable.imports.rooms.plans import plan_rooms
from apps.timetable.imports.rooms.previews import preview_of_rooms
from apps.timetable.imports.sources.importer import (
    Approval,
    SourceNotNamed,
    check_may_displace,
    plan_file,
    run_import,
)
from apps.timetable.imports.sources.options import SourceOptions
from apps.timetable.imports.sources.records import fail_run, new_run
from apps.timetable.models import ImportRun, Upload
from timetabler_bridge.files.content import Progress, unheard
from timetabler_bridge.parsers import parse_value

UNAPPLIED_KEPT_FOR = timedelta(days=7)


def preview_upload(
    *,
    scope: Scope,
    source: str,
    filename: str,
    content: bytes,
    options: Options,
    by: Operator,
    progress: Progress = unheard,
    kind: str = Upload.Kind.TIMETABLE,
    source_named: bool = True,
) -> Upload:
    """Check a file and keep it. The timetable is not touched, and a file with errors is not kept."""
    file: dict[str, Any] = {"kind": kind, "source": source, "source_named": source_named}
    file |= {"scope": scope, "filename": filename, "content": content}
    unsaved = Upload(options=msgspec.msgpack.encode(options), uploaded_by=by.name, **file)
    return keep_upload(options=options, by=by, preview=preview_file(unsaved, progress), **file)


def preview_file(upload: Upload, progress: Progress) -> Any:
    """A timetable's preview also has the options that were used, or else the source that it `resembles`."""
    scope, content, options = upload.scope, bytes(upload.content), options_of(upload)
    if upload.kind == Upload.Kind.ROOMS:
        return msgspec.to_builtins(preview_of_rooms(plan_rooms(scope, content, options, progress)))
    run = _run_of(upload, Operator(upload.uploaded_by), dry_run=True)  # Stored only if it is refused.
    try:
        reading, plan = plan_file(scope, run.source, content, options, progress, is_named=upload.source_named)
    except SourceNotNamed as doubt:
        return msgspec.to_builtins(UNREAD) | {"resembles": doubt.resembles}
    except BridgeError as error:
        fail_run(run, error)
        raise
    run.options, run.remembered = reading.used.as_text(), list(reading.remembered)
    run.preview = msgspec.to_builtins(preview_of(plan))
    if refusal := next(plan.refusals(confirm_removals=True, allow_chunks=True), None):
        fail_run(run, refusal)
    return run.preview | {"options": run.options, "remembered": run.remembered}


def options_of(upload: Upload) -> SourceOptions:
    options = SourceOptions.unpacked(upload.options)
    return SourceOptions.of(options, no_new_rooms=True) if upload.no_new_rooms else options


def keep_upload(*, scope: Scope, source: str, options: Options, by: Operator, **fields: Any) -> Upload:
    parse_value(source, Source, "--source")
    abandoned = Upload.objects.filter(uploaded_at__lt=timezone.now() - UNAPPLIED_KEPT_FOR, applied_at=None)
    abandoned.filter(scope=scope, job="").only("pk").delete()
    packed = msgspec.msgpack.encode(options)
    return Upload.objects.create(scope=scope, source=source, options=packed, uploaded_by=by.name, **fields)


def apply_upload(
    *,
    upload: Upload,
    by: Operator,
    confirm_removals: bool = False,
    allow_chunks: bool = False,
    may_displace: bool = False,
    progress: Progress = unheard,
) -> Summary:
    """Import a kept file, unless its difference is no longer the one that was previewed."""
    approval = Approval(by.name, by.reason, confirm_removals, allow_chunks, may_displace)
    with import_lock(upload.scope, upload.source):
        upload = Upload.objects.select_related("scope").get(pk=upload.pk)
        if upload.applied_at:
            raise NotAllowedNow("This import has been applied already.")
        if not upload.is_read:
            raise NotAllowedNow("This import has no preview yet.")
        check_approval(upload, approval)
        content, options, previewed = bytes(upload.content), options_of(upload), upload.preview["fingerprint"]
        if upload.kind == Upload.Kind.ROOMS:
            plan = plan_rooms(upload.scope, content, options, progress)
            if plan.fingerprint() != previewed:
                raise PreviewOutdated()
            summary = apply_rooms(plan=plan, filename=upload.filename, by=by)
        else:
            summary = run_import(
                run=_run_of(upload, by),
                content=content,
                options=options,
                approval=approval,
                fingerprint=previewed,
                progress=progress,
            ).summary
        preview = upload.preview | {"summary": msgspec.to_builtins(summary)}
        cleared = {"content": b"", "options": b"", "job": "", "progress": "", "failure": None}
        Upload.objects.filter(pk=upload.pk).update(applied_at=timezone.now(), preview=preview, **cleared)
    return summary


def check_approval(upload: Upload, approval: Approval) -> None:
    """Somebody who may not apply a preview has made no run, and so opens no alert."""
    check_may_displace(upload.preview.get("options", {}).get("on-clash"), approval)


def _run_of(upload: Upload, by: Operator, *, dry_run: bool = False) -> ImportRun:
    return new_run(
        scope=upload.scope,
        source=upload.source,
        filename=upload.filename,
        origin=ImportRun.Origin.CONSOLE,
        by=by,
        dry_run=dry_run,
    )
