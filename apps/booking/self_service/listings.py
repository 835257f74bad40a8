"""A person's bookings and requests, each summed up by the date that matters most to them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.template.defaultfilters import pluralize

from apps.booking.accounts import bookings_of
from apps.booking.aggregate import DISPLACED, BookingAggregate
from apps.booking.approvals.models import ApprovalRequest
from apps.booking.approvals.queries import requests_of
from apps.booking.models import Booking, BookingRequest, Occurrence, Status
from apps.booking.names import ResourceNames
from apps.booking.self_service.dates import BookingDates, DateLine
from apps.booking.self_service.links import booking_path, request_path
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import period_in_words

State = ApprovalRequest.State

STYLES = {
    State.AWAITING: "requested",
    State.APPROVED: "confirmed",
    State.DECLINED: "lost",
    State.EXPIRED: "lost",
}


class Listing(NamedTuple):
    title: str
    address: str
    when: str
    places: str
    more: str
    state: tuple[str, str]


def own_bookings(user: User, scope: Scope, *, past: bool) -> QuerySet[Booking]:
    """Select those to come, the soonest first, or else the others, the latest first.

    One that was displaced or rejected is still to come, since its organiser may need another room.
    """
    now = scope.now()
    dates = Occurrence.objects.filter(booking=OuterRef("pk"), end__gt=now).order_by("start")
    held, lost = (
        dates.filter(**kind).values("start")[:1] for kind in ({"status": "confirmed"}, {"reason": DISPLACED})
    )
    given_up = BookingRequest.objects.filter(
        booking=OuterRef("pk"), version=OuterRef("version"), action="cancel"
    )
    wants_a_room = Exists(lost) | Q(status=Status.REJECTED, end__gt=now)
    coming = Q(status=Status.PENDING) | Exists(held) | (wants_a_room & ~Exists(given_up))
    bookings = bookings_of(user).filter(scope=scope).select_related("scope")
    if past:
        return bookings.exclude(coming).order_by("-start", "pk")
    return bookings.filter(coming).order_by(Coalesce(Subquery(held), F("start")), "pk")


def listings_of(user: User, bookings: Iterable[Booking]) -> list[Listing]:
    aggregates = BookingAggregate.of_all(bookings)
    return [_listing(each.booking, BookingDates(user, each).lines()) for each in aggregates]


def _listing(booking: Booking, lines: list[DateLine]) -> Listing:
    wanting = [line for line in lines if line.needs_room]
    held = [line for line in lines if line.holds]
    coming = [line for line in held if not line.is_over]
    shown = (wanting or coming or held[-1:] or lines)[0]
    others = sum(line is not shown for line in coming or held)
    more = f"{others} {'more' if coming else 'earlier'} date{pluralize(others)}" if others else ""
    return Listing(booking.title, booking_path(booking), shown.when, shown.places, more, shown.state)


def own_requests(user: User, scope: Scope, *, past: bool) -> QuerySet[ApprovalRequest]:
    """One that was approved is listed as its booking, and one that was declined stays until its time."""
    requests = requests_of(user).filter(scope=scope).exclude(state=State.APPROVED).select_related("scope")
    coming = Q(state__in=[State.AWAITING, State.DECLINED], expires_at__gt=scope.now())
    if past:
        return requests.exclude(coming).order_by("-start", "pk")
    return requests.filter(coming).order_by("state", "start", "pk")


def state_of(request: ApprovalRequest) -> tuple[str, str]:
    """Its time may have run out since the last sweep."""
    is_late = request.is_awaiting and request.expires_at <= request.scope.now()
    state = State.EXPIRED if is_late else State(request.state)
    return state.label, STYLES.get(state, "cancelled")


def request_listings(scope: Scope, requests: Sequence[ApprovalRequest]) -> list[Listing]:
    names = ResourceNames.of(scope, (key for each in requests for key in each.rooms))

    def listing(request: ApprovalRequest) -> Listing:
        first, *others = request.events
        when, places = period_in_words(first.start, first.end, scope.zone), names.joined(first.resources)
        more = f"{len(others)} more date{pluralize(len(others))}" if others else ""
        title = f"A change to {request.title}" if request.is_change else request.title
        return Listing(title, request_path(request), when, places, more, state_of(request))

    return list(map(listing, requests))
