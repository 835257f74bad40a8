"""Terms, staff and rooms."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from apps.core.admin.catalogue.resource_screens import ResourceScreen, RoomScreen
from apps.core.admin.catalogue.screens import CatalogueScreen
from apps.core.admin.screens import Screen, in_listed_scope
from apps.core.models import Side
from apps.timetable.forms.days import write_runs
from apps.timetable.forms.entities import ROOMS, STAFF, TERMS
from apps.timetable.forms.terms import TermForm, break_days
from apps.timetable.imports.forms import RoomsForm
from apps.timetable.models import Location, Staff, Term, Upload

ACTIVITY_FORMS = ("timetable.create_activity", "timetable.edit_activity", "timetable.change_date_activity")


class EntityScreen(Screen):
    section, side = "Timetabler", Side.TIMETABLER
    ordering: tuple[str, ...] = ("scope_id", "key")
    search_fields: tuple[str, ...] = ("key", "name")


@admin.register(Term)
class TermScreen(CatalogueScreen, EntityScreen):
    icon, catalogue, entity_form = "date_range", TERMS, TermForm
    list_display = ("name", "own_id", "scope", "first_day", "weeks", "status")
    fields = (*list_display[:-1], "break_list", "closed_days", "status")
    list_filter = ("archived",)

    @admin.display(description="Breaks")
    def break_list(self, row: Term) -> str:
        return write_runs(break_days(row)) or "-"

    def closed_days(self, row: Term) -> str:
        return write_runs(row.closed) or "-"


@admin.register(Staff)
class StaffScreen(ResourceScreen, EntityScreen):
    icon, catalogue, picked_by = "badge", STAFF, ACTIVITY_FORMS
    labels = {"close": "Mark as away", "reopen": "Remove an absence"}
    list_display = ("name", "own_id", "scope", "alias_list", "next_absence", "status")
    fields = ("name", "own_id", "scope", "alias_list", "status")
    list_filter = ("archived",)

    def next_absence(self, row: Any) -> str:
        return self.next_closure(row)


@admin.register(Location)
class LocationScreen(RoomScreen, EntityScreen):
    icon, catalogue, picked_by = "meeting_room", ROOMS, ACTIVITY_FORMS
    labels = {"close": "Close the room"}

    def buttons(self, request: HttpRequest, row: Any = None) -> list[tuple[str, str]]:
        imports: Any = self.admin_site.get_model_admin(Upload)
        upload = (RoomsForm.TITLE, in_listed_scope(request, imports.url("rooms")))
        may_upload = row is None and imports.may(request, imports.apply)
        return [*super().buttons(request, row), *([upload] if may_upload else [])]
