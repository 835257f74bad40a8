from collections.abc import Callable
from datetime import date
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize
from django.urls import URLPattern, path
from django.utils.html import format_html_join
from django.views.decorators.http import require_safe

from apps.booking import bookings
from apps.booking.admin.booking_list import matching, with_names_and_losses
from apps.booking.admin.booking_page import BookingPage
from apps.booking.admin.forms import CancelDateForm, CancelForm, ChangeDateForm, ChangeForm, CreateForm
from apps.booking.admin.resources import BookingSideScreen
from apps.booking.aggregate import BookingAggregate
from apps.booking.forms.base import UNCHANGED, day_from
from apps.booking.forms.series_edits import coming_days, goes_on
from apps.booking.models import Booking, Status
from apps.booking.organisers import details_of
from apps.booking.overview import progress_of
from apps.booking.series.repeat_words import rule_in_words, series_in_words
from apps.booking.statuses import skipped_dates
from apps.core.admin.actions import Action, Call, action
from apps.core.admin.display import REFRESH_SECONDS, badge, page_of
from apps.core.admin.forms import done
from timetabler_bridge.dates_in_words import period_in_words

HELD = "The room is held, and the booking is being written into the timetable automatically."
CANCELLING = "The cancellation is being written into the timetable automatically."


def _report(booking: Booking, outcome: str, pending: str = HELD) -> str:
    return pending if booking.status == Status.PENDING else outcome


def _left_out(booking: Booking) -> str:
    count = len(skipped_dates(BookingAggregate(booking))) if booking.rrule else 0
    return f" {count} date{pluralize(count, ' is,s are')} left out, and marked below." if count else ""


def _is_live(booking: Booking) -> bool:
    return booking.status in (Status.CONFIRMED, Status.PENDING)


def _goes_on(booking: Booking) -> bool:
    """A series that is cancelled part way is still confirmed, for the sake of its past dates."""
    return _is_live(booking) and (
        not booking.rrule or goes_on(BookingAggregate(booking), booking.scope.now())
    )


@admin.register(Booking)
class BookingScreen(BookingSideScreen):
    icon = "event"
    named_by = {"booking_id": "key"}
    list_display = ("title", "state", "uses", "when", "repeats", "organiser", "scope")
    fields = ("title", "state", "when", "repeat", "uses", "margins", "organised_by", "scope")
    list_filter = ("status",)
    search_fields = ("title",)  # This brings the search box. `matching` does the search.
    search_help_text = "Title, room, person or organiser"
    change_form_outer_before_template = "booking/booking-top.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return with_names_and_losses(super().get_queryset(request))

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Booking], search_term: str
    ) -> tuple[QuerySet[Booking], bool]:
        return matching(queryset, search_term), False

    @admin.display(description="Status", ordering="status")
    def state(self, row: Any) -> str:
        labels = ["lost_its_room" if row.has_lost_room and row.status == Status.CONFIRMED else row.status]
        if row.was_displaced:
            labels.append("displaced" if row.status == Status.CANCELLED else "partly_displaced")
        return format_html_join(" ", "{}", ((badge(label),) for label in labels))

    @admin.display(description="Rooms, staff and equipment")
    def uses(self, row: Any) -> str:
        return ", ".join(row.resource_names) or "No room"

    @admin.display(ordering="start")
    def when(self, row: Booking) -> str:
        if not (row.start and row.end):
            return ""
        return ("From " if row.rrule else "") + period_in_words(row.start, row.end, row.scope.zone)

    def repeats(self, row: Any) -> str:
        words = rule_in_words(row.rrule, row.start, row.scope.zone) if row.start else ""
        return f"{words}, after earlier dates" if row.rrule and row.began_earlier else words

    @admin.display(description="Repeats")
    def repeat(self, row: Booking) -> str:
        return series_in_words(row.scope, BookingAggregate(row).series)

    @admin.display(description="Set-up and clear-down")
    def margins(self, row: Booking) -> str:
        series = BookingAggregate(row).series
        sides = {"before": series.setup_minutes, "after": series.clear_minutes}
        return (
            " and ".join(f"{n} minute{pluralize(n)} {side}" for side, n in sides.items() if n)
            or "No extra time"
        )

    @admin.display(description="Organiser")
    def organised_by(self, row: Booking) -> str:
        organiser = row.organiser
        return details_of(organiser) if organiser else "Nobody is named"

    def label(self, action: Action, row: Any) -> str:
        return "Bring the booking back" if action is self.edit and not _goes_on(row) else action.label

    def offers(self, action: Action, row: Any) -> bool:
        is_over = row and row.rrule and not coming_days(BookingAggregate(row), row.scope.now())
        return super().offers(action, row) and not is_over

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], **options: Any) -> Any:
        row = options["obj"]
        allowed = {each.name for each in self.operations if self.may(request, each)}

        def date_action(name: str, day: date) -> str:
            return f"{self.url(name, row.pk)}?day={day}" if name in allowed else ""

        page, day = BookingPage(row, request.user, date_action), day_from(request.GET.get("day"))
        response = super().render_change_form(request, context, **options)
        response.context_data |= {
            "tables": page.tables(),
            "notices": list(page.notices()),
            "chosen": next((each for each in page.dates if each.day == day and row.rrule), None),
            "progress": row.status == Status.PENDING and progress_of(row),
            "progress_address": self.url("progress", row.pk),
            "refresh_seconds": REFRESH_SECONDS,
        }
        return response

    def get_urls(self) -> list[URLPattern]:
        view: Callable[..., Any] = self.admin_site.admin_view(require_safe(self._progress_view))
        return [path("<int:pk>/progress/", view, name=self._url_name("progress")), *super().get_urls()]

    def _progress_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        return HttpResponse(progress_of(self.get_row(request, pk)), content_type="text/plain")

    @action("Make a booking", form=CreateForm, on_list=True)
    def create(self, call: Call) -> HttpResponse:
        """A booking uses Timetabler's rooms and staff, or Resource Booking's own resources, but not both."""
        scope, key, body = (call.values[name] for name in ("scope", "key", "body"))
        booking = bookings.place_booking(scope=scope, key=key, body=body, by=call.by)
        return done(
            call, _report(booking, "The booking is confirmed.") + _left_out(booking), page_of(booking)
        )

    @action("Change the booking", form=ChangeForm)
    def edit(self, call: Call) -> str:
        """Only what you alter changes. A date that was changed or cancelled by itself stays so."""
        if not (body := call.values["body"]):
            return UNCHANGED
        booking = bookings.patch_booking(scope=call.row.scope, key=call.row.key, body=body, by=call.by)
        return _report(booking, "The booking is changed.") + _left_out(booking)

    @action("Cancel the booking", form=CancelForm, offered=_goes_on)
    def cancel(self, call: Call) -> str:
        """Frees its rooms and people for others. It can be brought back while they are still free."""
        row, version, since = call.row, call.values["version"], call.values["since"]
        booking = bookings.cancel_booking(
            scope=row.scope, key=row.key, version=version, from_=since, by=call.by
        )
        return _report(booking, f"The {'dates are' if since else 'booking is'} cancelled.", CANCELLING)

    @action("Change one date", form=ChangeDateForm, offered=lambda booking: booking.rrule)
    def edit_date(self, call: Call) -> str:
        """The date keeps this change when the rest of its series is changed."""
        row, day = call.row, call.values["day"]
        if not (body := call.values["body"]):
            return UNCHANGED
        booking = bookings.place_occurrence(scope=row.scope, key=row.key, day=day, body=body, by=call.by)
        return _report(booking, "The date is booked as you asked.")

    @action(
        "Cancel one date", form=CancelDateForm, offered=lambda booking: booking.rrule and _is_live(booking)
    )
    def cancel_date(self, call: Call) -> str:
        """Frees one date. It stays cancelled when the series is changed."""
        row, day, version = call.row, call.values["day"], call.values["version"]
        booking = bookings.cancel_occurrence(
            scope=row.scope, key=row.key, day=day, version=version, by=call.by
        )
        return _report(booking, "The date is cancelled.", CANCELLING)
