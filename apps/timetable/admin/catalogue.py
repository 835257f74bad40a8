"""Terms, staff and rooms."""

from django.contrib import admin
from django.http import HttpRequest

from apps.core.admin.pickers import Choices, PickedScreen
from apps.core.admin.screens import Screen
from apps.core.models import Scope, Side
from apps.timetable.models import (
    Location,
    Staff,
    Term,
)


class EntityScreen(Screen):
    section, side = "Timetabler", Side.TIMETABLER
    ordering = ("scope_id", "key")
    search_fields: tuple[str, ...] = ("key", "name")


@admin.register(Term)
class TermScreen(EntityScreen):
    icon = "date_range"
    list_display = ("key", "name", "scope", "first_day", "weeks")


class ResourceScreen(PickedScreen, EntityScreen):
    picked_by = ("timetable.create_activity", "timetable.edit_activity")

    def searched(self, scope: Scope, request: HttpRequest) -> Choices:
        return Choices(self.model.objects.filter(scope=scope, archived=False), self.opts.verbose_name)


@admin.register(Staff)
class StaffScreen(ResourceScreen):
    icon = "badge"
    list_display = ("key", "name", "scope", "archived")
    list_filter = ("archived",)


@admin.register(Location)
class LocationScreen(ResourceScreen):
    icon = "meeting_room"
    list_display = ("key", "name", "scope", "capacity", "exclusive", "archived")
    list_filter = ("exclusive", "archived")
