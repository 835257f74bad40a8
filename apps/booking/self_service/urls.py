from datetime import date

from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path, register_converter
from django.views.generic import TemplateView

from apps.booking.self_service.access import site_page


class DayConverter:
    regex = r"\d{4}-\d{2}-\d{2}"
    to_python = staticmethod(date.fromisoformat)
    to_url = staticmethod(str)


register_converter(DayConverter, "day")

frame = site_page(TemplateView.as_view(template_name="book/base.html"))

app_name = "book"
urlpatterns = [
    path("", frame, name="find"),
    path("day/", frame, name="day"),
    path("bookings/", frame, name="bookings"),
    path("bookings/<int:pk>/", frame, name="booking"),
    path("bookings/<int:pk>/dates/<day:day>/", frame, name="change-date"),
    path("requests/<int:pk>/", frame, name="request"),
    path("approvals/", frame, name="approvals"),
    path(
        "sign-in/",
        LoginView.as_view(template_name="book/sign-in.html", next_page="book:find"),
        name="sign-in",
    ),
    path("sign-out/", LogoutView.as_view(next_page="book:sign-in"), name="sign-out"),
]
