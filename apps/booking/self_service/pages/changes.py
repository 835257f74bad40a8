"""Making, changing and cancelling a booking of one's own."""

from collections.abc import Callable
from datetime import date

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse

from apps.booking.approvals.models import ApprovalRequest
from apps.booking.forms.base import UNCHANGED
from apps.booking.models import Booking, Status
from apps.booking.own_bookings import OVER, submit_own
from apps.booking.self_service.access import SiteRequest, own_booking, site_page
from apps.booking.self_service.forms.base import SiteForm
from apps.booking.self_service.forms.new_booking import NewBookingForm
from apps.booking.self_service.links import booking_path, request_path
from apps.core.errors import BridgeError

ASKED = "Your request has been sent."


@site_page
def new_booking(request: SiteRequest) -> HttpResponse:
    return _answer(request, NewBookingForm(request), reverse("book:find"))


def editing(form_class: type[SiteForm]) -> Callable[..., HttpResponse]:
    @site_page
    def view(request: SiteRequest, pk: int, day: date | None = None) -> HttpResponse:
        booking = own_booking(request, pk)
        form, back = form_class(request, booking, day), booking_path(booking)
        only = day or (None if booking.rrule else min(form.aggregate.series.periods))
        if only and form.aggregate.is_over(only, form.now):
            messages.error(request, OVER)
            return redirect(back)
        return _answer(request, form, back)

    return view


def _answer(request: SiteRequest, form: SiteForm, back: str) -> HttpResponse:
    """A refusal shows the form again, with what was typed."""
    if form.is_valid():
        values = form.cleaned_data
        if not (body := form.body()):
            messages.info(request, UNCHANGED)
            return redirect(back)
        try:
            key = form.row.key if form.row else values["key"]
            made = submit_own(
                scope=request.scope, user=request.user, key=key, body=body, day=values.get("day")
            )
        except BridgeError as error:
            form.refuse(error)
        else:
            return _report(request, form, made)
    return TemplateResponse(request, "book/form.html", {"form": form, "back": back})


def _report(request: SiteRequest, form: SiteForm, made: Booking | ApprovalRequest) -> HttpResponse:
    if isinstance(made, ApprovalRequest):
        messages.success(request, ASKED)
        return redirect(request_path(made))
    if made.status != Status.PENDING:  # Until then, its page says what is going on.
        messages.success(request, form.outcome)
    return redirect(booking_path(made))
