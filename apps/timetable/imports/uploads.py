"""An import in two steps: keep a file with its preview, then apply just what was previewed."""

from datetime import timedelta
from typing import Any

import msgspec
from django.utils import timezone

from apps.core.audit import Operator
from apps.core.errors import NotAllowedNow
from apps.core.models import Scope
from apps.timetable.imports.comparison import Source, Summary
from apps.timetable.imports.drafts import Options
from apps.timetable.imports.formats import read_file
from apps.timetable.imports.loader import PreviewOutdated, apply_plan, import_lock, plan_import
from apps.timetable.imports.previews import preview_of
from apps.timetable.models import Upload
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
) -> Upload:
    """Check a file and keep it. The timetable is not touched, and a file with errors is not kept."""
    preview = preview_file(scope, source, content, options, progress)
    return keep_upload(
        scope=scope,
        source=source,
        filename=filename,
        content=content,
        options=options,
        by=by,
        preview=preview,
    )


def preview_file(scope: Scope, source: str, content: bytes, options: Options, progress: Progress) -> Any:
    draft = read_file(content, options, scope.zone, progress)
    return msgspec.to_builtins(preview_of(plan_import(scope, source, draft), draft))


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
    progress: Progress = unheard,
) -> Summary:
    """Import a kept file, unless its difference is no longer the one that was previewed."""
    with import_lock(upload.scope, upload.source):
        upload = Upload.objects.select_related("scope").get(pk=upload.pk)
        if upload.applied_at:
            raise NotAllowedNow("This import has been applied already.")
        options = msgspec.msgpack.decode(upload.options, type=Options)
        draft = read_file(bytes(upload.content), options, upload.scope.zone, progress)
        plan = plan_import(upload.scope, upload.source, draft)
        if plan.fingerprint() != upload.preview["fingerprint"]:
            raise PreviewOutdated()
        summary = apply_plan(
            plan=plan, by=by, confirm_removals=confirm_removals, allow_chunks=allow_chunks, progress=progress
        )
        cleared = {"content": b"", "options": b"", "job": "", "progress": "", "failure": None}
        Upload.objects.filter(pk=upload.pk).update(applied_at=timezone.now(), **cleared)
    return summary
