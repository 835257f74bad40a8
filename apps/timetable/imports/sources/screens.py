"""The console's Sources and Import runs screens."""

from typing import Any

import msgspec
from django.contrib import admin
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest
from django.utils.http import urlencode

from apps.core.access.models import scopes_for
from apps.core.admin.actions import Call, action
from apps.core.admin.display import REFRESH_SECONDS, Table, link, moment_in_words, page_of
from apps.core.admin.screens import Screen, in_listed_scope
from apps.core.imports.drafts import BadFile
from apps.core.imports.forms import in_form_terms
from apps.core.imports.screens import faults_table
from apps.core.models import Side
from apps.timetable.imports.preview_tables import preview_tables
from apps.timetable.imports.previews import Preview
from apps.timetable.imports.sources import words
from apps.timetable.imports.sources.adoption import adopt_sources
from apps.timetable.imports.sources.forms import SourceForm
from apps.timetable.imports.sources.options import SourceOptions
from apps.timetable.imports.sources.records import edit_source
from apps.timetable.models import Activity, ImportRun, ImportSource, Upload

RUNS_SHOWN = 30


def _runs_of(scope: Any, source: Any) -> QuerySet[ImportRun]:
    return ImportRun.objects.filter(scope=scope, source=source).defer("preview").order_by("-pk")


@admin.register(ImportSource)
class SourceScreen(Screen):
    section, icon, side = "Timetabler", "sync", Side.TIMETABLER
    named_by = {"import_source": "pk"}
    ordering = ("scope_id", "name")
    list_display = ("name", "scope", "last_run", "how_it_went", "next_expected")
    fields = (*list_display, "last_applied", "activities")
    search_fields = ("name",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        real = _runs_of(OuterRef("scope"), OuterRef("name")).filter(dry_run=False)
        sources: QuerySet[Any] = (
            super().get_queryset(request).annotate(run_id=Subquery(real.values("pk")[:1]))
        )
        return sources

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        self.require(request)
        adopt_sources(scopes_for(request.user))
        return super().changelist_view(request, extra_context)

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listing = super().get_changelist_instance(request)
        _add_last_runs(listing.result_list)
        return listing

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        source = super().get_object(request, object_id, from_field)
        _add_last_runs([source] if source else [])
        return source

    def last_run(self, source: Any) -> str:
        if source.run:
            return link(page_of(source.run), moment_in_words(source.run.started_at, source.scope))
        return self.last_applied(source)

    def how_it_went(self, source: Any) -> str:
        return words.outcome_of(source.run) if source.run else "Not recorded"

    def next_expected(self, source: ImportSource) -> str:
        return words.expectation_of(source)

    def last_applied(self, source: ImportSource) -> str:
        return moment_in_words(source.applied_at, source.scope) if source.applied_at else "Not recorded"

    def activities(self, source: ImportSource) -> str:
        classes = Activity.objects.filter(scope=source.scope, source=source.name, replaces__isnull=True)
        return f"{classes.count():,}"

    def notices(self, row: Any) -> list[str]:
        return (
            [f"The last run was not applied. {_summary_of(row.run)}"] if row.run and row.run.problem else []
        )

    def tables(self, row: ImportSource) -> list[Table]:
        options = words.options_table(SourceOptions.unpacked(row.options).as_text())
        skipped = words.skipped_in_words(row.skipped)
        history = [
            (
                link(page_of(run), moment_in_words(run.started_at, row.scope)),
                words.outcome_of(run),
                words.changes_of(run),
                run.filename,
                f"{run.get_origin_display()}, by {run.actor}",
            )
            for run in _runs_of(row.scope, row.name)[:RUNS_SHOWN]
        ]
        title = "History" if len(history) < RUNS_SHOWN else f"The last {RUNS_SHOWN} runs"
        tables = [
            Table("Rows that are skipped now", words.SKIPPED_HEADERS, skipped),
            options,
            Table(title, ["Started", "How it went", "Changes", "File", "From"], history),
        ]
        return [table for table in tables if table.rows]

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        uploads: Any = self.admin_site.get_model_admin(Upload)
        runs: Any = self.admin_site.get_model_admin(ImportRun)
        buttons = []
        if row is None and uploads.may(request, uploads.apply):
            buttons.append(("Upload a timetable", in_listed_scope(request, uploads.url("upload"))))
        if row and uploads.may(request, uploads.apply):
            query = urlencode({"scope": row.scope.key, "replaces": row.name})
            buttons.append(("Upload a new version", f"{uploads.url('upload')}?{query}"))
        buttons += super().buttons(request, row)
        if row and runs.has_view_permission(request):
            query = urlencode({"scope": row.scope.key, "source": row.name})
            buttons.append(("See every run", f"{runs.url('changelist')}?{query}"))
        return buttons

    @action("Edit the options", form=SourceForm)
    def edit(self, call: Call) -> str:
        """The next run uses these, unless it gives its own. Nothing is imported now."""
        edit_source(source=call.row, given=call.values["given"], by=call.by)
        return "The options are saved."


def _add_last_runs(sources: Any) -> None:
    runs = ImportRun.objects.defer("preview").in_bulk([source.run_id for source in sources if source.run_id])
    for source in sources:
        source.run = runs.get(source.run_id)


def _summary_of(run: ImportRun) -> str:
    return words.problem_of(run).partition("\n")[0]


@admin.register(ImportRun)
class RunScreen(Screen):
    section, icon, side = "Timetabler", "history", Side.TIMETABLER
    named_by = {"import_run": "pk"}
    bulky = ("preview",)
    list_display = ("started", "source", "how_it_went", "changes", "scope", "origin", "actor")
    fields = ("source", "scope", "how_it_went", "changes", "started", "origin", "actor", "filename")
    list_filter = ("state", "origin")
    search_fields = ("source", "filename", "actor")

    @admin.display(ordering="pk")
    def started(self, run: ImportRun) -> str:
        return moment_in_words(run.started_at, run.scope)

    def how_it_went(self, run: ImportRun) -> str:
        return words.outcome_of(run)

    def changes(self, run: ImportRun) -> str:
        return words.changes_of(run) or "-"

    def notices(self, row: ImportRun) -> list[str]:
        told = [in_form_terms(warning) for warning in row.report["warnings"]] if row.report else []
        if row.problem:
            told = [BadFile.title()] if "faults" in row.problem else words.problem_of(row).splitlines()
        if row.is_held_up:
            told.append("It is tried again by itself, for up to an hour after it was sent.")
        if row.preview and row.state != ImportRun.State.APPLIED:
            told.append("The tables below show what this run planned, and not what it did.")
        return told

    def tables(self, row: ImportRun) -> list[Table]:
        tables = [faults_table(row.problem.get("faults", []))] if row.problem else []
        if row.preview:
            tables += preview_tables(msgspec.convert(row.preview, Preview), Upload.Kind.TIMETABLE)
        return [table for table in (*tables, words.options_table(row.options, row.remembered)) if table.rows]

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        return source_buttons(request, row) if row else []

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        response = super().render_change_form(request, context, **options)
        if not options["obj"].ended_at:
            response["Refresh"] = REFRESH_SECONDS
        return response


def source_buttons(request: HttpRequest, row: ImportRun | Upload) -> list[tuple[str, str]]:
    """Lead from a run or an upload to its source, if there is one that this user may see."""
    source = ImportSource.objects.filter(scope=row.scope, name=row.source).only("pk").first()
    may_see = admin.site.get_model_admin(ImportSource).has_view_permission(request)
    return [("Open the source", page_of(source))] if source and may_see else []
