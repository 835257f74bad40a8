from datetime import date

from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path, register_converter
from django.views.generic import TemplateView

from apps.booking.self_service.access import site_page
from apps.booking.self_service.forms.cancellations import CancelDateForm, CancelForm
from apps.booking.self_service.forms.changes import ChangeDateForm, ChangeForm
from apps.booking.self_service.pages import bookings, calendar, changes, requests, search


class DayConverter:
    regex = r"\d{4}-\d{2}-\d{2}"
    to_python = staticmethod(date.fromisoformat)
    to_url = staticmethod(str)


register_converter(DayConverter, "day")

frame = site_page(TemplateView.as_view(template_name="book/base.html"))

app_name = "book"
urlpatterns = [
    path("", search.find_a_room, name="find"),
    path("day/", search.day_view, name="day"),
    path("new/", changes.new_booking, name="new"),
    path("bookings/", bookings.my_bookings, name="bookings"),
    path("bookings/<int:pk>/", bookings.booking_page, name="booking"),
    path("bookings/<int:pk>/progress/", bookings.progress, name="progress"),
    path("bookings/<int:pk>/change/", changes.editing(ChangeForm), name="change"),
    path("bookings/<int:pk>/cancel/", changes.editing(CancelForm), name="cancel"),
    path("bookings/<int:pk>/dates/<day:day>/", changes.editing(ChangeDateForm), name="change-date"),
    path("bookings/<int:pk>/dates/<day:day>/cancel/", changes.editing(CancelDateForm), name="cancel-date"),
    path("requests/<int:pk>/", requests.request_page, name="request"),
    path("calendar/", calendar.calendar_link, name="calendar"),
    path("calendar/<slug:secret>.ics", calendar.feed, name="feed"),
    path("approvals/", frame, name="approvals"),
    path(
        "sign-in/",
        LoginView.as_view(template_name="book/sign-in.html", next_page="book:find"),
        name="sign-in",
    ),
    path("sign-out/", LogoutView.as_view(next_page="book:sign-in"), name="sign-out"),
]
