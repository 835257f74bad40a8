"""An import in two steps: keep a file with its preview, then apply just what was previewed."""

from datetime import timedelta

import msgspec
from django.utils import timezone

from apps.core.audit import Operator
from apps.core.errors import NotAllowedNow
from apps.core.models import Scope
from apps.timetable.imports.comparison import Summary
from apps.timetable.imports.drafts import Options
from apps.timetable.imports.formats import read_file
from apps.timetable.imports.loader import PreviewOutdated, apply_plan, import_lock, plan_import
from apps.timetable.imports.previews import preview_of
from apps.timetable.models import Upload

UNAPPLIED_KEPT_FOR = timedelta(days=7)


def preview_upload(
    *, scope: Scope, source: str, filename: str, content: bytes, options: Options, by: Operator
) -> Upload:
    """Check a file and keep it. The timetable is not touched, and a file with errors is not kept."""
    draft = read_file(content, options, scope.zone)
    preview = preview_of(plan_import(scope, source, draft), draft)
    abandoned = timezone.now() - UNAPPLIED_KEPT_FOR
    Upload.objects.filter(scope=scope, applied_at=None, uploaded_at__lt=abandoned).only("pk").delete()
    return Upload.objects.create(
        scope=scope,
        source=source,
        filename=filename,
        content=content,
        options=msgspec.msgpack.encode(options),
        preview=msgspec.to_builtins(preview),
        uploaded_by=by.name,
    )


def apply_upload(
    *, upload: Upload, by: Operator, confirm_removals: bool = False, allow_chunks: bool = False
) -> Summary:
    """Import a kept file, unless its difference is no longer the one that was previewed."""
    with import_lock(upload.scope, upload.source):
        upload = Upload.objects.select_related("scope").get(pk=upload.pk)
        if upload.applied_at:
            raise NotAllowedNow("This import has been applied already.")
        options = msgspec.msgpack.decode(upload.options, type=Options)
        draft = read_file(bytes(upload.content), options, upload.scope.zone)
        plan = plan_import(upload.scope, upload.source, draft)
        if plan.fingerprint() != upload.preview["fingerprint"]:
            raise PreviewOutdated()
        summary = apply_plan(plan=plan, by=by, confirm_removals=confirm_removals, allow_chunks=allow_chunks)
        Upload.objects.filter(pk=upload.pk).update(applied_at=timezone.now(), content=b"", options=b"")
    return summary
