"""The first page of somebody who only looks after bookings: what they can start, and what waits for them."""

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import reverse

from apps.booking.admin import pages
from apps.booking.admin.links import booking_form
from apps.console.navigation import booking_site, waiting_work
from apps.core.access.scope_choice import scope_choice


def bookers_page(request: HttpRequest) -> HttpResponse:
    context = {"title": "Home", "content_title": "Home", **scope_choice(request)}
    if scope := context["scope"]:
        sees_rooms = pages.may_open(request)
        tasks = [
            ("Make a booking", "Book a room for somebody.", booking_form(request.user, scope)),
            ("Find a free room", "Search by time, size and features.", sees_rooms and reverse("free-rooms")),
            ("See the day", "Every room, hour by hour.", sees_rooms and reverse("day")),
            ("Open the booking site", "Where people book for themselves.", booking_site(request)),
        ]
        context |= {"tasks": [task for task in tasks if task[-1]], "waiting": waiting_work(request)}
    return TemplateResponse(request, "console/bookers_home.html", admin.site.each_context(request) | context)
