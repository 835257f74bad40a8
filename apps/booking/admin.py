from django.contrib import admin

from apps.booking.models import Booking, Mirror, Resource
from apps.core.admin.display import Table, badge, badge_column
from apps.core.admin.screens import Screen
from apps.core.models import Side


class BookingSideScreen(Screen):
    section, side = "Resource Booking", Side.BOOKING


@admin.register(Resource)
class ResourceScreen(BookingSideScreen):
    icon = "door_open"
    ordering = ("scope_id", "key")
    list_display = ("key", "name", "scope", "source", "capacity", "exclusive", "archived")
    list_filter = ("exclusive", "archived")
    search_fields = ("key", "name")


@admin.register(Booking)
class BookingScreen(BookingSideScreen):
    icon = "event"
    list_display = ("key", "title", badge_column("status"), "scope", "resources", "start", "rrule")
    list_filter = ("status",)
    search_fields = ("key", "title")

    def tables(self, row: Booking) -> list[Table]:
        rows = ((each.day, each.start, each.end, badge(each.status)) for each in row.occurrences.all())
        return [Table("Occurrences", ["Day", "Start", "End", "Status"], rows)]


@admin.register(Mirror)
class MirrorScreen(BookingSideScreen):
    icon = "content_copy"
    bulky = ("state",)
    list_display = ("__str__", "scope", "version", "sequence")
    list_filter = ("aggregate_type",)
    search_fields = ("aggregate_id",)
