"""The console's Imports screen: upload, read the preview, then apply it with a reason."""

from collections.abc import Callable
from typing import Any

import msgspec
from django.contrib import admin, messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.http import urlencode
from django.views.decorators.http import require_POST

from apps.core.access.groups import DISPLACE
from apps.core.admin.actions import Call, action
from apps.core.admin.display import (
    REFRESH_SECONDS,
    Panel,
    Table,
    badge,
    moment_column,
    moment_in_words,
    page_of,
)
from apps.core.admin.screens import Screen, in_listed_scope
from apps.core.errors import BridgeError
from apps.core.flags import unpublished_note
from apps.core.imports.forms import FileForm, in_form_terms
from apps.core.imports.screens import faults_table, job_panel, upload_route
from apps.core.models import Side
from apps.timetable.imports.forms import ApplyForm, RoomsForm, UploadForm
from apps.timetable.imports.job_requests import name_source, request_apply, request_preview
from apps.timetable.imports.jobs import Failure, waiting_uploads
from apps.timetable.imports.preview_tables import preview_tables
from apps.timetable.imports.previews import Preview
from apps.timetable.imports.sources.forms import typed_options
from apps.timetable.imports.sources.screens import source_buttons
from apps.timetable.imports.sources.words import (
    options_table,
    refusal_in_words,
)
from apps.timetable.imports.uploads import apply_upload, options_of
from apps.timetable.models import Upload
from timetabler_bridge.words import counted, first_few

UPLOAD = UploadForm.TITLE
FORMS: dict[str, type[FileForm]] = {"upload": UploadForm, "rooms": RoomsForm}  # By their URLs' names.
ROOM_COUNTS = {"created": "New rooms", "updated": "Changed"}
COUNTS = {
    "activities": "Activities",
    "occurrences": "Occurrences",
    "created": "Created",
    "updated": "Changed",
    "removed": "Removed",
}
LISTS = {"undone": "Edits undone", "skipped": "Skipped", "displaced": "Displaced"}
GOES_ON_DISPLACING = (
    "The source remembers this choice, so its later imports will displace bookings too, even those that run "
    "by themselves. To do it only this once, edit the source's options afterwards."
)


def _starts_displacing(upload: Upload) -> bool:
    displaces = upload.preview.get("options", {}).get("on-clash") == "displace"
    return displaces and "on-clash" not in upload.preview["remembered"]


def _panel(upload: Upload) -> Panel | None:
    """Say how a worker is getting on with a big file, or why it stopped."""
    if upload.failure:
        failure = msgspec.convert(upload.failure, Failure)
        if failure.job == Upload.Job.READ:
            return Panel("blocked", "The file could not be read", [in_form_terms(failure.message)])
        rest = "Part of it may have been written. Upload the file again to see what is left."
        return Panel(
            "blocked",
            "The import did not finish",
            [refusal_in_words(upload.scope, "", failure.message, None), rest],
        )
    if not (upload.job and upload.progressed_at):
        return None
    title = "Reading the file" if upload.job == Upload.Job.READ else "Applying the import"
    return job_panel(title, upload, waiting_uploads(), Side.TIMETABLER)


@admin.register(Upload)
class ImportScreen(Screen):
    section, icon, side = "Timetabler", "upload_file", Side.TIMETABLER
    list_display = ("filename", "kind", "state", "scope", "source", "uploaded_by", "uploaded")
    uploaded = moment_column("uploaded_at", "Uploaded")
    search_fields = ("filename", "source", "uploaded_by")
    bulky = ("preview", "failure")
    change_form_template = "imports/preview.html"

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        """Read it all at one moment. While a worker is at it, a deferred field would be newer."""
        upload = super().get_object(request, object_id, from_field)
        return upload and Upload.objects.defer("content", "options").get(pk=upload.pk)

    def get_queryset(self, request: HttpRequest) -> Any:
        uploads = super().get_queryset(request).filter(run=None)  # One from the API is shown as its run.
        return uploads.annotate(has_failed=Q(failure__isnull=False))

    def state(self, upload: Any) -> str:
        if upload.job:
            return badge("running" if upload.progress else "queued")
        return badge("applied" if upload.applied_at else "failed" if upload.has_failed else "pending")

    @action(
        "Apply this import",
        form=ApplyForm,
        offered=lambda upload: not (upload.applied_at or upload.job or upload.preview["refused"]),
    )
    def apply(self, call: Call) -> str:
        """Makes the changes that the preview lists. If they are no longer the difference, it makes none."""
        allowed: dict[str, Any] = call.values | {"may_displace": call.user.has_perm(DISPLACE)}
        if call.row.is_big:
            request_apply(upload=call.row, by=call.by, **allowed)
            return f"The import is queued for a worker. {unpublished_note(call.row.scope)}".strip()
        done = apply_upload(upload=call.row, by=call.by, **allowed)
        told = [f"Imported: {done.created} created, {done.updated} changed and {done.removed} removed."]
        if call.row.kind == Upload.Kind.ROOMS:
            told = [f"The room list is imported: {done.created} created and {done.updated} changed."]
        if done.skipped:
            told.append(f"Skipped: {counted(len(done.skipped), 'row')}.")
        if done.displaced:
            told.append(f"Booked dates that were displaced: {len(done.displaced):,}.")
        for title, ids in (("New rooms", done.new_rooms), ("New staff", done.new_staff)):
            told += [f"{title}: {first_few(ids)}."] if ids else []
        return " ".join([*told, unpublished_note(call.row.scope)]).strip()

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        if row is None and self.may(request, self.apply):
            return [(form.TITLE, in_listed_scope(request, self.url(name))) for name, form in FORMS.items()]
        buttons = super().buttons(request, row)
        if row and row.failure and self.may(request, self.apply):
            typed = typed_options(options_of(row)) | ({"source": row.source} if row.source_named else {})
            page = self.url("rooms" if row.kind == Upload.Kind.ROOMS else "upload")
            buttons.insert(
                0, ("Upload the file again", f"{page}?{urlencode({'scope': row.scope.key, **typed})}")
            )
        if row and row.kind == Upload.Kind.TIMETABLE:
            buttons += source_buttons(request, row)
        return buttons

    def get_urls(self) -> list[URLPattern]:
        answer: Callable[..., Any] = self.admin_site.admin_view(require_POST(self._answer_view))
        return [
            path("<int:pk>/answer/", answer, name=self._url_name("answer")),
            *(upload_route(self, name, form, request_preview) for name, form in FORMS.items()),
            *super().get_urls(),
        ]

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        upload = options["obj"]
        if "resembles" in upload.preview:
            context["answer_address"] = self.may(request, self.apply) and self.url("answer", upload.pk)
            return TemplateResponse(request, "imports/question.html", context | {"opts": self.opts})
        context["panel"] = _panel(upload)
        context["uploaded_at"] = moment_in_words(upload.uploaded_at, upload.scope)
        context["applied_at"] = upload.applied_at and moment_in_words(upload.applied_at, upload.scope)
        context["heading"] = "Applied" if upload.applied_at else "Preview" if upload.is_read else "File"
        if upload.is_read:
            summary = upload.preview["summary"]
            context["warnings"] = [in_form_terms(warning) for warning in summary["warnings"]]
            if _starts_displacing(upload):
                context["warnings"].insert(0, GOES_ON_DISPLACING)
            context["refusals"] = [in_form_terms(each) for each in upload.preview.get("refusals", ())]
            of_rooms = upload.kind == Upload.Kind.ROOMS
            labels, clashes = (ROOM_COUNTS, "Clashes from new parts") if of_rooms else (COUNTS, "Clashes")
            counts = [(label, summary[name]) for name, label in labels.items()]
            others = [(label, len(summary[name])) for name, label in LISTS.items() if summary.get(name)]
            context["counts"] = [*counts, (clashes, upload.preview["clash_count"]), *others]
        response = super().render_change_form(request, context, **options)
        if upload.job:
            response["Refresh"] = REFRESH_SECONDS
        return response

    def tables(self, row: Upload) -> list[Table]:
        if not row.is_read:
            faults = msgspec.convert(row.failure, Failure).faults if row.failure else []
            return [faults_table(faults)] if faults else []
        tables = preview_tables(msgspec.convert(row.preview, Preview), row.kind)
        used = row.preview.get("options")
        return [*tables, options_table(used, row.preview["remembered"])] if used else tables

    def _answer_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        self.require(request, self.apply)
        upload = self.get_row(request, pk)
        try:
            name_source(upload=upload, replaces=request.POST.get("replaces") != "no")
        except BridgeError as error:
            messages.error(request, str(error))
        return redirect(page_of(upload))
