"""The console's Imports screen: upload, read the preview, then apply it with a reason."""

from typing import Any, cast

import msgspec
from django.contrib import admin
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_http_methods

from apps.core.admin.actions import Call, action
from apps.core.admin.display import Table, badge, page_of
from apps.core.admin.screens import Screen
from apps.core.audit import Operator
from apps.core.errors import BridgeError
from apps.core.flags import unpublished_note
from apps.core.models import Side
from apps.timetable.imports.drafts import MAX_FAULTS, BadFile
from apps.timetable.imports.forms import ApplyForm, UploadForm, in_form_terms
from apps.timetable.imports.previews import Preview
from apps.timetable.imports.uploads import apply_upload, preview_upload
from apps.timetable.models import Upload
from timetabler_bridge.files.content import read_bounded

UPLOAD = "Upload a timetable"
COUNTS = {
    "activities": "Activities",
    "occurrences": "Occurrences",
    "created": "Created",
    "updated": "Changed",
    "removed": "Removed",
}


def _title(title: str, listed: int, total: object) -> str:
    return f"{title}: {total}" + ("" if str(listed) == str(total) else f", of which {listed} are listed")


@admin.register(Upload)
class ImportScreen(Screen):
    section, icon, side = "Timetabler", "upload_file", Side.TIMETABLER
    list_display = ("filename", "state", "scope", "source", "uploaded_by", "uploaded_at")
    search_fields = ("filename", "source", "uploaded_by")
    bulky = ("preview",)
    change_form_template = "imports/preview.html"

    def state(self, upload: Upload) -> str:
        return badge("applied" if upload.applied_at else "pending")

    @action(
        "Apply this import",
        form=ApplyForm,
        offered=lambda upload: not (upload.applied_at or upload.preview["refused"]),
    )
    def apply(self, call: Call) -> str:
        """Makes the changes that the preview lists. If they are no longer the difference, it makes none."""
        done = apply_upload(upload=call.row, by=call.by, **call.values)
        counts = f"Imported: {done.created} created, {done.updated} changed and {done.removed} removed."
        return f"{counts} {unpublished_note(call.row.scope)}".strip()

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        if row is None and self.may(request, self.apply):
            return [(UPLOAD, self.url("upload"))]
        return super().buttons(request, row)

    def get_urls(self) -> list[URLPattern]:
        guarded = self.admin_site.admin_view(require_http_methods(["GET", "POST"])(self._upload_view))
        return [path("upload/", guarded, name=self._url_name("upload")), *super().get_urls()]

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        preview = options["obj"].preview
        summary = preview["summary"]
        context["warnings"] = [in_form_terms(warning) for warning in summary["warnings"]]
        counts = [(label, summary[name]) for name, label in COUNTS.items()]
        context["counts"] = [*counts, ("Clashes", preview["clash_count"])]
        return super().render_change_form(request, context | {"preview": preview}, **options)

    def tables(self, row: Upload) -> list[Table]:
        preview = msgspec.convert(row.preview, Preview)
        title = _title("Clashes", len(preview.clashes), preview.clash_count)
        tables = [Table(title, ["Activity", "With", "Resource", "First at"], preview.clashes)]
        for kind, total, headers in (
            ("removed", preview.summary.removed, ["Was"]),
            ("changed", preview.summary.updated, ["Was", "Becomes"]),
            ("created", preview.summary.created, ["When, where and who"]),
        ):
            rows = [
                (change.name, *filter(None, (change.before, change.after)), change.id)
                for change in preview.changes
                if change.kind == kind
            ]
            tables.append(Table(_title(kind.title(), len(rows), total), ["Name", *headers, "Id"], rows))
        tables.append(Table("Columns that were read", ["Field", "Heading"], preview.headings))
        return [table for table in tables if table.rows]

    def _upload_view(self, request: HttpRequest) -> HttpResponse:
        self.require(request, self.apply)
        user = cast(User, request.user)
        posted = (request.POST, request.FILES) if request.method == "POST" else ()
        form, tables = UploadForm(*posted, user=user, row=None, query=request.GET), []
        if form.is_valid():
            file = form.cleaned_data["file"]
            try:
                upload = preview_upload(
                    scope=form.cleaned_data["scope"],
                    source=form.cleaned_data["source"] or file.name,
                    filename=file.name,
                    content=read_bounded(file, "file"),
                    options=form.options(),
                    by=Operator(user.get_username()),
                )
                return redirect(page_of(upload))
            except BadFile as error:
                form.add_error(None, error.title())
                title = f"The first {MAX_FAULTS} errors" if len(error.faults) >= MAX_FAULTS else "Errors"
                tables = [Table(title, ["Where", "What is wrong"], error.faults)]
            except BridgeError as error:
                form.refuse(error)
        context = self.admin_site.each_context(request) | {"title": UPLOAD, "opts": self.opts}
        return TemplateResponse(request, "imports/upload.html", context | {"form": form, "tables": tables})
