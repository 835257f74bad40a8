from typing import Any

from django.contrib import admin
from django.http import HttpResponse
from django.utils.html import format_html_join

from apps.booking import bookings
from apps.booking.admin.forms import BookingForm, ChangeDateForm, DateForm, VersionForm
from apps.booking.admin.resources import BookingSideScreen, week_page
from apps.booking.aggregate import BookingAggregate
from apps.booking.bookings import BookingBody, OccurrenceBody
from apps.booking.models import Booking, Status
from apps.booking.statuses import OccurrenceStatus, occurrence_statuses
from apps.core.admin.actions import Call, action
from apps.core.admin.display import Table, badge, badge_column, link, page_of
from apps.core.admin.forms import done, span
from timetabler_bridge.parsers import parse_value

MAX_REQUESTS_SHOWN = 50
HELD = "The room is held, and the booking is being written into the timetable automatically."
CANCELLING = "The cancellation is being written into the timetable automatically."


def _report(booking: Booking, outcome: str, pending: str = HELD) -> str:
    return pending if booking.status == Status.PENDING else outcome


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


def _is_live(booking: Booking) -> bool:
    return booking.status in (Status.CONFIRMED, Status.PENDING)


@admin.register(Booking)
class BookingScreen(BookingSideScreen):
    icon = "event"
    named_by = {"booking_id": "key"}
    list_display = ("key", "title", badge_column("status"), "scope", "resources", "when", "rrule")
    fields = ("title", "status", "when", "rrule", "resources", "scope", "key", "version")
    list_filter = ("status",)
    search_fields = ("key", "title", "resources")

    @admin.display(ordering="start")
    def when(self, row: Booking) -> str:
        return span(row.start, row.end, row.scope.zone) if row.start and row.end else ""

    def tables(self, row: Booking) -> list[Table]:
        scope = row.scope

        def places(each: OccurrenceStatus) -> str:
            day = scope.day_of(each.start)
            links = [(link(week_page(scope, key, day=day), key),) for key in each.resources]
            return format_html_join(", ", "{}", links)

        dates = (
            (span(each.start, each.end, scope.zone), each.title, places(each), badge(each.status))
            for each in occurrence_statuses(BookingAggregate(row))
        )
        requests = (
            (each.version, each.created_at, each.action.replace("_", " "), badge(each.outcome), each.reason)
            for each in row.requests.defer("series", "wanted").order_by("-version")[:MAX_REQUESTS_SHOWN]
        )
        return [
            Table(f"Dates, in {scope.timezone}", ["When", "Title", "Resources", "Status"], dates),
            Table("Latest requests", ["Version", "Made at", "Request", "Outcome", "Reason"], requests),
        ]

    @action("Make a booking", form=BookingForm, on_list=True)
    def create(self, call: Call) -> HttpResponse:
        """A booking uses Timetabler's rooms and staff, or Resource Booking's own resources, but not both."""
        scope, key = call.values.pop("scope"), call.values.pop("key")
        body = parse_value(_given(call.values) | {"version": 1}, BookingBody)
        booking = bookings.place_booking(scope=scope, key=key, body=body, by=call.by)
        return done(call, _report(booking, "The booking is confirmed."), page_of(booking))

    @action("Change the booking", form=BookingForm)
    def edit(self, call: Call) -> str:
        """Replaces every date, and brings a cancelled booking back. Dates cancelled one by one stay so."""
        body = parse_value(_given(call.values), BookingBody)
        booking = bookings.place_booking(scope=call.row.scope, key=call.row.key, body=body, by=call.by)
        return _report(booking, "The booking is changed.")

    @action("Cancel the booking", form=VersionForm, offered=_is_live)
    def cancel(self, call: Call) -> str:
        """Frees every date. Changing the booking later brings it back."""
        booking = bookings.cancel_booking(scope=call.row.scope, key=call.row.key, **call.values, by=call.by)
        return _report(booking, "The booking is cancelled.", CANCELLING)

    @action("Change one date", form=ChangeDateForm, offered=lambda booking: booking.rrule)
    def edit_date(self, call: Call) -> str:
        """Changes one date of the series, or brings it back. What you leave empty stays as it is."""
        row, day = call.row, call.values.pop("day")
        body = parse_value(_given(call.values), OccurrenceBody)
        booking = bookings.place_occurrence(scope=row.scope, key=row.key, day=day, body=body, by=call.by)
        return _report(booking, "The date is changed.")

    @action("Cancel one date", form=DateForm, offered=lambda booking: booking.rrule and _is_live(booking))
    def cancel_date(self, call: Call) -> str:
        """Frees one date. It stays cancelled when the series is changed."""
        row = call.row
        booking = bookings.cancel_occurrence(scope=row.scope, key=row.key, **call.values, by=call.by)
        return _report(booking, "The date is cancelled.", CANCELLING)
