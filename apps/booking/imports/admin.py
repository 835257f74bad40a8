"""The console's screens for uploads of bookings, and for the bookings that they brought in."""

from typing import Any

import msgspec
from django.contrib import admin, messages
from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import CharField, Count, Func, OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from apps.booking.admin.resources import BookingSideScreen
from apps.booking.imports import placing, uploads
from apps.booking.imports.forms import BookingsFileForm, WithdrawForm
from apps.booking.imports.models import BookingUpload, ImportedBooking, ImportedDate
from apps.booking.imports.notes import imported_list
from apps.booking.imports.reports import Report
from apps.booking.imports.tasks import sweep_booking_uploads
from apps.booking.imports.waiting import State, dates_of
from apps.booking.models import Booking, Resource
from apps.booking.names import ResourceNames
from apps.booking.organisers import details_of
from apps.core.admin.actions import Call, action
from apps.core.admin.display import (
    REFRESH_SECONDS,
    Panel,
    Queue,
    Table,
    badge,
    badge_column,
    link,
    moment_column,
    moment_in_words,
    page_of,
)
from apps.core.admin.screens import in_listed_scope
from apps.core.imports.forms import in_form_terms
from apps.core.imports.screens import job_panel, upload_route
from apps.core.models import Side
from apps.core.task_dispatch import dispatch_on_commit
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.words import listed

Stage = BookingUpload.State

MOST_REFUSALS_SHOWN = 1000
UNDER_WAY = {Stage.READING.value: "Reading the file", Stage.APPLYING.value: "Importing the bookings"}
WAITS = "It holds nothing yet. It is placed before its rooms are opened, or at once if they are open."


@admin.register(BookingUpload)
class BookingUploadScreen(BookingSideScreen):
    icon = "upload_file"
    list_display = ("filename", badge_column("state"), "scope", "uploaded_by", "uploaded")
    uploaded = moment_column("uploaded_at", "Uploaded")
    search_fields = ("filename", "uploaded_by")
    bulky = ("report",)
    change_form_template = "booking/import.html"

    @action("Import these bookings", offered=lambda upload: upload.state == Stage.PREVIEWED)
    def apply(self, call: Call) -> str:
        """Books what can be booked, and lists the rest. The file is then deleted."""
        if uploads.apply_upload(upload=call.row, by=call.by):
            return "The import has ended. This page shows what it did."
        dispatch_on_commit(sweep_booking_uploads)
        return "The import is queued for a worker."

    @action("Discard the file", offered=lambda upload: upload.state == Stage.PREVIEWED)
    def discard(self, call: Call) -> str:
        """Deletes the file, and books nothing."""
        uploads.discard_upload(upload=call.row, by=call.by)
        return "The file is deleted."

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        if not self.may(request, self.apply) or (row and row.state in (*UNDER_WAY, Stage.PREVIEWED)):
            return super().buttons(request, row)
        address = (
            f"{self.url('upload')}?scope={row.scope.key}"
            if row
            else in_listed_scope(request, self.url("upload"))
        )
        return [(BookingsFileForm.TITLE, address)]

    def get_urls(self) -> list[URLPattern]:
        return [upload_route(self, "upload", BookingsFileForm, _keep), *super().get_urls()]

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        # Read it all at one moment. While a worker is at it, a deferred field would be newer.
        upload = options["obj"] = BookingUpload.objects.defer("content").get(pk=options["obj"].pk)
        context |= {"original": upload, "panel": _panel(upload)}
        context["uploaded_at"] = moment_in_words(upload.uploaded_at, upload.scope)
        if report := _report(upload):
            is_done = upload.state == Stage.APPLIED
            context["warnings"] = list(map(in_form_terms, report.warnings))
            context["waiting_list"] = (
                is_done and report.waiting and imported_list(request.user, upload.scope, State.WAITING)
            )
            context["counts"] = [
                ("Booked" if is_done else "To book", report.created - report.waiting),
                ("Left waiting" if is_done else "To wait", report.waiting),
                ("Imported before", report.unchanged),
                ("Refused", len(report.refused)),
            ]
        response = super().render_change_form(request, context, **options)
        if upload.state in UNDER_WAY:
            response["Refresh"] = REFRESH_SECONDS
        return response

    def tables(self, row: BookingUpload) -> list[Table]:
        if not (report := _report(row)):
            return []
        refused = [
            (each.row, each.title, in_form_terms(each.cause)) for each in report.refused[:MOST_REFUSALS_SHOWN]
        ]
        new = [
            (each.row, each.title, each.where, each.when, badge("waiting") if each.waits else "At once")
            for each in report.bookings
        ]
        tables = [
            Table(_first("Refused", len(refused), len(report.refused)), ["Row", "Title", "Why"], refused),
            Table(
                _first("New bookings", len(new), report.created),
                ["Row", "Title", "Where", "When", "Booked"],
                new,
            ),
        ]
        return [table for table in tables if table.rows]


def _keep(**file: Any) -> BookingUpload:
    upload = uploads.preview_upload(**file)
    if upload.state == Stage.READING:
        dispatch_on_commit(sweep_booking_uploads)
    return upload


def _report(upload: BookingUpload) -> Report | None:
    """A preview says nothing of what an import that failed, or is under way, has done."""
    is_true = upload.state in (Stage.PREVIEWED, Stage.APPLIED)
    return msgspec.convert(upload.report, Report) if is_true else None


def _first(title: str, shown: int, count: int) -> str:
    return title if shown == count else f"{title}: the first {shown:,} of {count:,}"


def _panel(upload: BookingUpload) -> Panel | None:
    if upload.state == Stage.FAILED:
        cause = in_form_terms(upload.failure)
        if not upload.applied_by:
            return Panel("blocked", "The file could not be read", [cause, "It has been deleted."])
        rest = "Some of it may be booked. Upload the file again: nothing will be booked twice."
        return Panel("blocked", "The import did not finish", [cause, rest])
    title = UNDER_WAY.get(upload.state)
    return job_panel(title, upload, uploads.waiting_uploads(), Side.BOOKING) if title else None


@admin.register(ImportedBooking)
class ImportedBookingScreen(BookingSideScreen):
    icon = "move_to_inbox"
    queues = [
        Queue("Waiting bookings", "hourglass_top", {"state__exact": State.WAITING}, urgent=False),
        Queue("Bookings not placed", "event_busy", {"state__exact": State.NOT_PLACED}),
    ]
    list_display = ("title", badge_column("state"), "where", "first_date", "date_count", "scope", "filename")
    fields = ("title", "state", "organiser_shown", "booking", "scope", "origin", "imported_by", "imported")
    list_filter = ("state",)
    search_fields = ("title", "filename", "=key")
    imported = moment_column("imported_at", "Imported")

    def get_queryset(self, request: HttpRequest) -> Any:
        dates = ImportedDate.objects.filter(booking=OuterRef("pk"))
        first = dates.order_by("start")[:1]
        keys = ImportedDate.objects.filter(booking=OuterRef(OuterRef("pk"))).order_by()
        named = keys.values_list(Func("resources", function="unnest", output_field=CharField()))
        rooms = Resource.objects.filter(scope=OuterRef("scope"), key__in=named)
        return (
            super()
            .get_queryset(request)
            .annotate(
                start=Subquery(first.values("start")),
                end=Subquery(first.values("end")),
                count=Subquery(dates.order_by().values("booking").annotate(n=Count("pk")).values("n")),
                rooms=ArraySubquery(rooms.order_by("key").values("name")),
            )
        )

    def where(self, row: Any) -> str:
        return listed(row.rooms)

    @admin.display(ordering="start")
    def first_date(self, row: Any) -> str:
        return period_in_words(row.start, row.end, row.scope.zone)

    @admin.display(description="Dates")
    def date_count(self, row: Any) -> int:
        return int(row.count)

    @admin.display(description="Organiser")
    def organiser_shown(self, row: ImportedBooking) -> str:
        return details_of(row.organiser) if row.organiser else "-"

    @admin.display(description="From")
    def origin(self, row: ImportedBooking) -> str:
        return f"{row.filename}, {row.row}"

    def booking(self, row: ImportedBooking) -> str:
        placed = Booking.objects.filter(scope=row.scope, key=row.key).first()
        return link(page_of(placed), f"{placed} ({placed.status})") if placed else "None yet"

    def notices(self, row: ImportedBooking) -> list[str]:
        if row.state == State.NOT_PLACED:
            return [f"This is not booked. {row.cause}"]
        return [WAITS] if row.state == State.WAITING else []

    def tables(self, row: ImportedBooking) -> list[Table]:
        scope, dates = row.scope, dates_of(row)
        names = ResourceNames.of(scope, (key for each in dates for key in each.resources))
        rows = (
            (
                period_in_words(each.start, each.end, scope.zone),
                each.title,
                listed(names.get(key, f"{key.partition(':')[2]} (deleted)") for key in each.resources),
            )
            for each in dates
        )
        return [Table(f"Dates as imported, in {scope.timezone}", ["When", "Title", "Where"], rows)]

    @action("Withdraw", form=WithdrawForm, offered=lambda row: row.state in (State.WAITING, State.NOT_PLACED))
    def withdraw(self, call: Call) -> str:
        """What you withdraw is never placed, and importing its file again does not bring it back."""
        placing.withdraw(booking=call.row, days=call.values.get("days", ()), by=call.by)
        return "Those dates are withdrawn." if call.values.get("days") else "The booking is withdrawn."

    @action("Try again", offered=lambda row: row.state in (State.WITHDRAWN, State.NOT_PLACED))
    def try_again(self, call: Call) -> HttpResponse:
        """Places it now if its rooms are open, and otherwise makes it wait again."""
        placing.try_again(booking=call.row, by=call.by)
        messages.info(call.request, "It has been tried again. This page shows how it stands now.")
        return redirect(page_of(call.row))
