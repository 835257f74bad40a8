from datetime import date

from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path, register_converter

from apps.booking.self_service.forms.cancellations import CancelDateForm, CancelForm
from apps.booking.self_service.forms.changes import ChangeDateForm, ChangeForm
from apps.booking.self_service.pages import approvals, bookings, calendar, changes, requests, search


class DayConverter:
    regex = r"\d{4}-\d{2}-\d{2}"
    to_python = staticmethod(date.fromisoformat)
    to_url = staticmethod(str)


register_converter(DayConverter, "day")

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
    path("approvals/", approvals.queue, name="approvals"),
    path("approvals/<int:pk>/", approvals.decide, name="decide"),
    path(
        "sign-in/",
        LoginView.as_view(template_name="book/sign-in.html", next_page="book:find"),
        name="sign-in",
    ),
    path("sign-out/", LogoutView.as_view(next_page="book:sign-in"), name="sign-out"),
]
