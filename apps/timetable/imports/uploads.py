"""An import in two steps: keep a file with its preview, then apply just what was previewed."""

from datetime import timedelta
from typing import Any

import msgspec
from django.utils import timezone

from apps.core.audit import Operator
from apps.core.errors import NotAllowedNow
from apps.core.imports.drafts import Options
from apps.core.models import Scope
from apps.timetable.imports.admission import PreviewOutdated
from apps.timetable.imports.comparison import Source, Summary
from apps.timetable.imports.known_names import read_in_scope
from apps.timetable.imports.loader import Plan, apply_plan, import_lock, plan_import
from apps.timetable.imports.previews import preview_of
from apps.timetable.imports.rooms.loader import apply_rooms
from apps.timetable.imports.rooms.plans import RoomsPlan, plan_rooms
from apps.timetable.imports.rooms.previews import preview_of_rooms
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
    kind: str = Upload.Kind.TIMETABLE,
    no_new_rooms: bool = False,
) -> Upload:
    """Check a file and keep it. The timetable is not touched, and a file with errors is not kept."""
    file: dict[str, Any] = {"kind": kind, "source": source, "content": content, "no_new_rooms": no_new_rooms}
    preview = preview_file(Upload(scope=scope, options=msgspec.msgpack.encode(options), **file), progress)
    return keep_upload(scope=scope, filename=filename, options=options, by=by, preview=preview, **file)


def preview_file(upload: Upload, progress: Progress) -> Any:
    plan = _plan(upload, progress)
    return msgspec.to_builtins(preview_of_rooms(plan) if isinstance(plan, RoomsPlan) else preview_of(plan))


def _plan(upload: Upload, progress: Progress) -> Plan | RoomsPlan:
    scope, content = upload.scope, bytes(upload.content)
    options = msgspec.msgpack.decode(upload.options, type=Options)
    if upload.kind == Upload.Kind.ROOMS:
        return plan_rooms(scope, content, options, progress)
    draft = read_in_scope(scope, content, options, progress)
    return plan_import(scope, upload.source, draft, no_new_rooms=upload.no_new_rooms)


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
        plan = _plan(upload, progress)
        if plan.fingerprint() != upload.preview["fingerprint"]:
            raise PreviewOutdated()
        if isinstance(plan, RoomsPlan):
            summary = apply_rooms(plan=plan, filename=upload.filename, by=by)
        else:
            allowed = {"confirm_removals": confirm_removals, "allow_chunks": allow_chunks}
            summary = apply_plan(plan=plan, by=by, progress=progress, **allowed)
        cleared = {"content": b"", "options": b"", "job": "", "progress": "", "failure": None}
        Upload.objects.filter(pk=upload.pk).update(applied_at=timezone.now(), **cleared)
    return summary
