from django.contrib import admin

from apps.core.admin.display import badge_column
from apps.core.admin.screens import Screen
from apps.core.models import Side
from apps.timetable.models import Activity, Location, Receipt, Staff, Term


class EntityScreen(Screen):
    section, side = "Timetabler", Side.TIMETABLER
    ordering = ("scope_id", "key")
    search_fields = ("key", "name")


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
    search_fields = ("request_id", "=correlation_id")
