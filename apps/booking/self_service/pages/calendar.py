"""The page that gives out a personal calendar's link, and the calendar behind it."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseNotFound
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from apps.booking.models import PersonalCalendar
from apps.booking.self_service.access import SiteRequest, site_page
from apps.booking.self_service.personal_calendar import create_link, holder_of, personal_calendar, revoke_link
from timetabler_bridge.dates_in_words import day_in_words


@site_page
def calendar_link(request: SiteRequest) -> HttpResponse:
    if "revoke" in request.POST:
        revoke_link(user=request.user)
        messages.success(request, "Your calendar link is turned off.")
        return redirect("book:calendar")
    if "create" in request.POST:
        address = request.build_absolute_uri(reverse("book:feed", args=[create_link(user=request.user)]))
        return render(request, "book/calendar.html", {"address": address})
    link = PersonalCalendar.objects.filter(account=request.user).first()
    made_on = link and day_in_words(request.scope.day_of(link.created_at))
    context = {"made_on": made_on, "lapse_days": settings.BRIDGE_OIDC_LAPSE_DAYS}
    return render(request, "book/calendar.html", context)


@require_safe
@never_cache
def feed(request: HttpRequest, secret: str) -> HttpResponse:
    if not (user := holder_of(secret)):
        return HttpResponseNotFound("This link is unknown or turned off.", content_type="text/plain")
    return HttpResponse(personal_calendar(user), content_type="text/calendar; charset=utf-8")
