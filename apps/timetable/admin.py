import msgspec
from django.contrib import admin
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.core.access.models import scopes_for
from apps.core.admin.actions import Action, Call, action
from apps.core.admin.display import Table, badge, badge_column, link, page_of
from apps.core.admin.forms import done, span
from apps.core.admin.screens import Screen
from apps.core.models import Scope, Side
from apps.timetable.forms import ActivityForm, OpenedForm, read_activity
from apps.timetable.imports import screen  # noqa: F401 - registers the Imports screen
from apps.timetable.models import (
    Activity,
    EngineRequest,
    EngineResponse,
    Location,
    Owner,
    Receipt,
    ReservationReceipt,
    Staff,
    Term,
)
from apps.timetable.write.activity_edits import edit_activity, request_id_of
from timetabler_bridge.changes import ActivityChange
from timetabler_bridge.states import Period


class EntityScreen(Screen):
    section, side = "Timetabler", Side.TIMETABLER
    ordering = ("scope_id", "key")
    search_fields: tuple[str, ...] = ("key", "name")


@admin.register(Term)
class TermScreen(EntityScreen):
    icon = "date_range"
    list_display = ("key", "name", "scope", "first_day", "weeks")


@admin.register(Staff)
class StaffScreen(EntityScreen):
    icon = "badge"
    list_display = ("key", "name", "scope", "archived")
    list_filter = ("archived",)


@admin.register(Location)
class LocationScreen(EntityScreen):
    icon = "meeting_room"
    list_display = ("key", "name", "scope", "capacity", "exclusive", "archived")
    list_filter = ("exclusive", "archived")


@admin.register(Activity)
class ActivityScreen(EntityScreen):
    icon = "school"
    bulky = ("pattern", "occurrences")
    list_display = ("key", "name", "scope", "term", "locations", "staff")
    search_fields = ("key", "name", "term", "locations", "staff")
    exclude = ("occurrences",)

    def tables(self, row: Activity) -> list[Table]:
        periods, zone = msgspec.convert(row.occurrences, list[Period]), row.scope.zone
        rows = ((f"{each.start.astimezone(zone):%A}", span(each.start, each.end, zone)) for each in periods)
        return [Table(f"Dates, in {zone}", ["Day", "When"], rows)]

    @action("Create an activity", form=ActivityForm, on_list=True)
    def create(self, call: Call) -> HttpResponse:
        """Give it a weekly pattern in a term, or dates, or no times yet."""
        scope, id = call.values["scope"], call.values["id"]
        _submit(call, scope, read_activity(id, call.values))
        made = Activity.objects.filter(scope=scope, key=id).first()
        return done(call, "The activity is created.", page_of(made) if made else self.url("changelist"))

    @action("Edit the activity", form=ActivityForm)
    def edit(self, call: Call) -> str:
        """If it came from a file, importing that file again puts the file's version back."""
        _submit(call, call.row.scope, read_activity(call.row.key, call.values))
        return "The activity is saved."

    @action("Delete the activity", form=OpenedForm)
    def remove(self, call: Call) -> HttpResponse:
        """Frees its rooms and staff on every date. If it came from a booking, that date is cancelled."""
        _submit(call, call.row.scope, ActivityChange(call.row.key, None))
        return done(call, "The activity is deleted.", self.url("changelist"))

    def _action_view(self, action: Action, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        try:
            return super()._action_view(action, request, pk)
        except Http404:  # A double click on Delete finds the activity gone, by its own doing.
            deletion = request_id_of(request.POST.get("form_id", ""), None)
            if Receipt.objects.filter(scope__in=scopes_for(request.user), request_id=deletion).exists():
                return redirect(self.url("changelist"))
            raise


def _submit(call: Call, scope: Scope, change: ActivityChange) -> None:
    seen = call.values["seen"] if call.row else ""
    edit_activity(scope=scope, change=change, seen=seen, form_id=call.values["form_id"], by=call.by)


@admin.register(Receipt)
class ReceiptScreen(Screen):
    section, icon, side = "Delivery", "receipt_long", Side.TIMETABLER
    list_display = (
        "request_id",
        badge_column("outcome"),
        "scope",
        "source_sequence",
        "reason",
        "origin",
        "actor",
        "created_at",
    )
    list_filter = ("outcome",)
    search_fields = ("request_id", "=correlation_id", "reason", "origin", "actor")


@admin.register(ReservationReceipt)
class ReservationReceiptScreen(Screen):
    section, icon, side = "Reservations", "fact_check", Side.TIMETABLER
    list_display = (
        "reservation_id",
        badge_column("outcome"),
        "scope",
        "source_sequence",
        "reason",
        "created_at",
    )
    list_filter = ("outcome",)
    search_fields = ("reservation_id__exact", "correlation_id__exact", "reason")


@admin.register(Owner)
class MappingScreen(Screen):
    section, icon, side = "Reservations", "link", Side.TIMETABLER
    list_display = ("key", "scope", "booking_version", "fencing_token", "edited_token")
    list_filter = (("booking_version", admin.EmptyFieldListFilter),)
    search_fields = ("key",)


@admin.register(EngineRequest)
class EngineRequestScreen(Screen):
    section, icon, side = "Delivery", "manufacturing", Side.TIMETABLER
    named_by = {"request_id": "request_id"}
    list_display = ("request_id", "scope", "actor", "accepted_at", "sent_at", "attempts", "last_error")
    search_fields = ("request_id", "=correlation_id", "actor", "last_error")

    def tables(self, row: EngineRequest) -> list[Table]:
        responses = EngineResponse.objects.filter(scope=row.scope, request_id=row.request_id)
        rows = (
            (
                link(page_of(each.record), each.record.pk),
                each.record.held_at,
                badge(each.receipt.outcome if each.receipt else each.record.state),
                each.receipt and each.receipt.source_sequence,
                each.record.reason,
            )
            for each in responses.select_related("record", "receipt").defer("record__payload").order_by("pk")
        )
        return [Table("Responses", ["Record", "Received at", "Outcome", "Change set", "Fault"], rows)]
