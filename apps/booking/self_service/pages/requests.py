"""A person's own request for approval."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse

from apps.booking.accounts import bookings_of
from apps.booking.approvals.queries import requests_of
from apps.booking.names import ResourceNames
from apps.booking.own_bookings import withdraw_request
from apps.booking.self_service.access import SiteRequest, site_page
from apps.booking.self_service.links import booking_path, request_path
from apps.booking.self_service.listings import state_of
from apps.booking.self_service.room_offers import offers_for_declined
from apps.core.errors import BridgeError
from timetabler_bridge.dates_in_words import period_in_words


@site_page
def request_page(request: SiteRequest, pk: int) -> HttpResponse:
    asked = get_object_or_404(requests_of(request.user), pk=pk, scope__in=request.scopes)
    scope = request.scope = asked.scope
    if "withdraw" in request.POST:
        try:
            withdraw_request(scope=scope, user=request.user, request_id=asked.pk)
            messages.success(request, "Your request is withdrawn.")
        except BridgeError as error:
            messages.error(request, str(error))
        return redirect(request_path(asked))
    names = ResourceNames.of(scope, asked.rooms)
    booking = bookings_of(request.user).filter(pk=asked.booking_id).first() if asked.booking_id else None
    context = {
        "asked": asked,
        "state": state_of(asked),
        "is_awaiting": asked.is_awaiting and asked.expires_at > scope.now(),
        "dates": [
            (period_in_words(each.start, each.end, scope.zone), names.joined(each.resources))
            for each in asked.events
        ],
        "booking": booking and booking_path(booking),
        "offers": offers_for_declined(asked),
    }
    return TemplateResponse(request, "book/request.html", context)
