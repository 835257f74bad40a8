"""The site's addresses, for its own pages and for mail."""

from datetime import date

from django.db.models import Model
from django.urls import reverse

from apps.booking.forms.link_times import link_times
from apps.booking.models import Booking
from apps.core.models import Scope
from timetabler_bridge.states import Period


def new_booking_path(scope: Scope, room_key: str, period: Period, **more: object) -> str:
    query = {"scope": scope.key, "room": room_key, **link_times(period, scope.zone), **more}
    return reverse("book:new", query=query)


def booking_path(booking: Booking) -> str:
    return reverse("book:booking", args=[booking.pk])


def offer_path(booking: Booking, day: date, room_key: str, taken: str = "") -> str:
    """Lead to the form that books one date in another room, in place of the room `taken`."""
    query = {"room": room_key} | ({"taken": taken} if taken else {})
    return reverse("book:change-date", args=[booking.pk, day], query=query)


def request_path(approval_request: Model) -> str:
    return reverse("book:request", args=[approval_request.pk])


def queue_path() -> str:
    return reverse("book:approvals")
