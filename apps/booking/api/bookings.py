from datetime import date
from http import HTTPStatus
from typing import Annotated

from django.urls import path
from drf_spectacular.utils import extend_schema
from msgspec import Meta, Struct, field
from rest_framework.response import Response

from apps.booking import bookings
from apps.booking.bodies import BookingBody, BookingPatch, OccurrenceBody, Version
from apps.booking.change_order import Cursor, changed_bookings
from apps.booking.models import Status
from apps.booking.offers import Obstructed
from apps.booking.statuses import BookingStatus, booking_status
from apps.core.api.views import ApiView, endpoint
from apps.core.models import Right
from timetabler_bridge.parsers import parse_value

WRITTEN = (HTTPStatus.OK.value, HTTPStatus.ACCEPTED.value)


class VersionQuery(Struct):
    version: Version


class CancellationQuery(VersionQuery):
    from_: date | None = field(default=None, name="from")


class BookingsQuery(Struct):
    after: Cursor | None = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 100


class BookingPage(Struct, omit_defaults=True):
    """Come back with `cursor` for what changes later.

    `restarted` says that `after` is unknown here, as after a restore, so this is the start of the whole list.
    """

    results: list[BookingStatus]
    next: str | None
    cursor: str
    restarted: bool = False


class BookingsView(ApiView):
    @extend_schema(operation_id="bookings_list")
    @endpoint(Right.BOOKINGS_READ, query=BookingsQuery, reply=BookingPage)
    def get(self, query: BookingsQuery) -> BookingPage:
        """List bookings in the order of their last change. Following the cursor misses no change."""
        found = changed_bookings(self.scope, after=query.after, limit=query.limit)
        following = self.next_page(after=found.cursor) if found.has_more else None
        return BookingPage(found.bookings, following, found.cursor, found.restarted)


class BookingWriteView(ApiView):
    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, Obstructed) and self.caller.may(Right.OCCUPANCY_READ):
            exc.details["cause"] = exc.cause
            exc.details["free_rooms"] = exc.free_rooms(self.scope)
        return super().handle_exception(exc)

    def reply(self, id: str) -> Response:
        booking = booking_status(self.scope, id)
        is_pending = booking.status == Status.PENDING
        return Response(booking, status=HTTPStatus.ACCEPTED if is_pending else HTTPStatus.OK)


class BookingView(BookingWriteView):
    http_method_names = [*ApiView.http_method_names, "patch"]

    @endpoint(Right.BOOKINGS_READ, reply=BookingStatus)
    def get(self, id: str) -> BookingStatus:
        """Look up a booking, with its occurrences and the outcome of its last request."""
        return booking_status(self.scope, id)

    @endpoint(Right.BOOKINGS_WRITE, body=BookingBody, reply=BookingStatus, statuses=WRITTEN)
    def put(self, id: str, body: BookingBody) -> Response:
        """Create, change or reactivate a booking. A repeat is harmless.

        202 means that its resources are held, and it is being written into the timetable automatically.
        """
        bookings.place_booking(scope=self.scope, key=id, body=body, by=self.by)
        return self.reply(id)

    @endpoint(Right.BOOKINGS_WRITE, body=BookingPatch, reply=BookingStatus, statuses=WRITTEN)
    def patch(self, id: str, body: BookingPatch) -> Response:
        """Change only what is named, for every date or for those `from` one on. A repeat is harmless.

        Dates changed one by one keep what they changed, and cancelled dates stay cancelled.
        """
        bookings.patch_booking(scope=self.scope, key=id, body=body, by=self.by)
        return self.reply(id)

    @endpoint(Right.BOOKINGS_WRITE, query=CancellationQuery, reply=BookingStatus, statuses=WRITTEN)
    def delete(self, id: str, query: CancellationQuery) -> Response:
        """Cancel a booking, or its dates `from` one on. `version` names its next version."""
        bookings.cancel_booking(
            scope=self.scope, key=id, version=query.version, by=self.by, from_=query.from_
        )
        return self.reply(id)


class OccurrenceView(BookingWriteView):
    @endpoint(Right.BOOKINGS_WRITE, body=OccurrenceBody, reply=BookingStatus, statuses=WRITTEN)
    def put(self, id: str, day: str, body: OccurrenceBody) -> Response:
        """Change one date of a booking, or bring it back."""
        when = parse_value(day, date, "day")
        bookings.place_occurrence(scope=self.scope, key=id, day=when, body=body, by=self.by)
        return self.reply(id)

    @endpoint(Right.BOOKINGS_WRITE, query=VersionQuery, reply=BookingStatus, statuses=WRITTEN)
    def delete(self, id: str, day: str, query: VersionQuery) -> Response:
        """Cancel one date of a booking. It stays cancelled when the series is changed."""
        when = parse_value(day, date, "day")
        bookings.cancel_occurrence(scope=self.scope, key=id, day=when, version=query.version, by=self.by)
        return self.reply(id)


urlpatterns = [
    path("bookings", BookingsView.as_view()),
    path("bookings/<str:id>", BookingView.as_view()),
    path("bookings/<str:id>/occurrences/<str:day>", OccurrenceView.as_view()),
]
