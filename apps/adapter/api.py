from datetime import date, datetime

from django.db import transaction
from django.urls import path
from msgspec import Struct

from apps.adapter.bookings import BookingBody, Version, cancel_booking, place_booking
from apps.booking.models import Booking
from apps.core.api.views import ApiView, endpoint
from apps.core.audit import Operator
from apps.core.errors import NotFound
from apps.core.models import Right, Scope


class VersionQuery(Struct):
    version: Version


class OccurrenceStatus(Struct):
    id: date
    start: datetime
    end: datetime
    status: str


class RequestStatus(Struct):
    version: int
    action: str
    outcome: str
    reason: str | None


class BookingStatus(Struct):
    id: str
    version: int
    status: str
    title: str
    resources: list[str]
    start: datetime | None
    end: datetime | None
    rrule: str | None
    last_request: RequestStatus
    occurrences: list[OccurrenceStatus]


def booking_status(scope: Scope, key: str) -> BookingStatus:
    # The lock keeps a writer from committing between our reads, which would mix two versions.
    with transaction.atomic():
        booking = Booking.objects.select_for_update().filter(scope=scope, key=key).first()
        if booking is None:
            raise NotFound()
        last = booking.requests.latest("version")
        return BookingStatus(
            id=booking.key,
            version=booking.version,
            status=booking.status,
            title=booking.title,
            resources=booking.resources,
            start=booking.start,
            end=booking.end,
            rrule=booking.rrule or None,
            last_request=RequestStatus(last.version, last.action, last.outcome, last.reason or None),
            occurrences=[
                OccurrenceStatus(o.day, o.start, o.end, o.status) for o in booking.occurrences.all()
            ],
        )


class BookingView(ApiView):
    @endpoint(Right.BOOKINGS_READ, reply=BookingStatus)
    def get(self, id: str) -> BookingStatus:
        """Look up a booking, with its occurrences and the outcome of its last request."""
        return booking_status(self.scope, id)

    @endpoint(Right.BOOKINGS_WRITE, body=BookingBody, reply=BookingStatus)
    def put(self, id: str, body: BookingBody) -> BookingStatus:
        """Create or change a booking. A repeat is harmless."""
        place_booking(scope=self.scope, key=id, body=body, by=Operator(self.caller.name))
        return booking_status(self.scope, id)

    @endpoint(Right.BOOKINGS_WRITE, query=VersionQuery, reply=BookingStatus)
    def delete(self, id: str, query: VersionQuery) -> BookingStatus:
        """Cancel a booking. `version` names its next version."""
        cancel_booking(scope=self.scope, key=id, version=query.version, by=Operator(self.caller.name))
        return booking_status(self.scope, id)


urlpatterns = [path("bookings/<str:id>", BookingView.as_view())]
