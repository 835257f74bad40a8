"""A person's own bookings: the list, and each one's page."""

from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import render

from apps.booking.accounts import theirs_since
from apps.booking.aggregate import BookingAggregate, wanted_by
from apps.booking.approvals.queries import own_changes_awaiting, requests_of
from apps.booking.forms.series_edits import coming_days, goes_on
from apps.booking.history_words import is_turned_down, request_in_words
from apps.booking.models import Notice, Status
from apps.booking.notices.words import words_of
from apps.booking.overview import is_late, progress_of
from apps.booking.self_service.access import SiteRequest, own_booking, site_page
from apps.booking.self_service.dates import BookingDates
from apps.booking.self_service.links import request_path
from apps.booking.self_service.listings import listings_of, own_bookings, own_requests, request_listings
from apps.booking.series.repeat_words import series_in_words
from apps.core.admin.display import REFRESH_SECONDS, moment_in_words

BOOKINGS_PER_PAGE = 20
MAX_REQUESTS_SHOWN = 50
MAX_NOTICES_SHOWN = 10


@site_page
def my_bookings(request: SiteRequest) -> HttpResponse:
    user, scope, past = request.user, request.scope, request.GET.get("show") == "past"
    page = Paginator(own_bookings(user, scope, past=past), BOOKINGS_PER_PAGE).get_page(
        request.GET.get("page")
    )
    requests = (
        list(own_requests(user, scope, past=past)[: MAX_REQUESTS_SHOWN + 1]) if page.number == 1 else []
    )
    context = {
        "past": past,
        "page": page,
        "bookings": listings_of(user, page),
        "requests": request_listings(scope, requests[:MAX_REQUESTS_SHOWN]),
        "has_more_requests": len(requests) > MAX_REQUESTS_SHOWN,
    }
    return render(request, "book/bookings.html", context)


@site_page
def booking_page(request: SiteRequest, pk: int) -> HttpResponse:
    booking = own_booking(request, pk)
    scope, aggregate = booking.scope, BookingAggregate(booking)
    lines = BookingDates(request.user, aggregate).lines()
    # What was said to an earlier organiser, such as their title or an approver's reason, is not for this one.
    theirs = booking.notices.filter(Q(approval=None) | Q(approval__in=requests_of(request.user)))
    news = theirs.filter(for_organiser=True, version__gte=theirs_since(request.user, booking))
    notices = news.exclude(kind=Notice.Kind.TAKEN_AWAY).order_by("-pk")[:MAX_NOTICES_SHOWN]
    latest, now = booking.requests.defer("series").latest("version"), scope.now()
    context = {
        "booking": booking,
        "repeats": booking.rrule and series_in_words(scope, aggregate.series),
        "coming": [line for line in lines if not line.is_over],
        "over": [line for line in lines if line.is_over],
        "has_coming": bool(coming_days(aggregate, now)),
        "goes_on": goes_on(aggregate, now),
        "turned_down": is_turned_down(latest) and request_in_words(latest, wanted_by(latest)),
        "waiting": map(request_path, own_changes_awaiting(request.user, booking)),
        "news": [(moment_in_words(each.created_at, scope), words_of(each)) for each in notices],
        "progress": booking.status == Status.PENDING and progress_of(booking),
        "is_late": is_late(booking),
        "refresh_seconds": REFRESH_SECONDS,
    }
    return render(request, "book/booking.html", context)


@site_page
def progress(request: SiteRequest, pk: int) -> HttpResponse:
    return HttpResponse(progress_of(own_booking(request, pk)), content_type="text/plain")
