"""Self-service users, and the groups of rooms that bind them. The present is 00:00 on 1 December 2026."""

from datetime import date

import msgspec

from apps.booking.approvals.decisions import approve_request, decline_request
from apps.booking.bodies import BookingBody, BookingPatch, Cancellation, OccurrenceBody
from apps.booking.models import Booking, RoomGroup
from apps.booking.own_bookings import submit_own
from apps.core.access.groups import USE_SELF_SERVICE
from tests.booking.campus import at
from tests.enforcing import pump
from tests.factories import UserFactory

WEEKLY = "FREQ=WEEKLY;COUNT=4"


def group(scope, *rooms, name="Halls", approvers=(), **rules):
    row = RoomGroup.objects.create(
        scope=scope, name=name, rooms=list(rooms), needs_approval=bool(approvers), **rules
    )
    row.approvers.set(person.user for person in approvers)
    return row


class Person:
    """Each call is about the booking `b`, unless it names another."""

    def __init__(self, scope, **details):
        self.scope = scope
        self.user = UserFactory(permissions=[USE_SELF_SERVICE], scopes=[scope], is_staff=False, **details)

    def book(self, *rooms, key="b", **fields):
        return self._send(BookingBody, key, {"title": "Chess", "resources": rooms} | at("02-04") | fields)

    def patch(self, **fields):
        return self._send(BookingPatch, "b", fields)

    def change(self, day, **fields):
        return self._send(OccurrenceBody, "b", fields, day)

    def cancel(self, day=None, **fields):
        return self._send(Cancellation, "b", fields, day)

    def approve(self, request):
        return self._settled(approve_request(request=request, user=self.user))

    def decline(self, request, reason="The hall is kept for exams"):
        return decline_request(request=request, user=self.user, reason=reason)

    def _send(self, kind, key, fields, day=None):
        version = Booking.objects.filter(scope=self.scope, key=key).values_list("version", flat=True).first()
        body = msgspec.convert({"version": (version or 0) + 1} | fields, kind)
        day = day and date.fromisoformat(f"2027-{day}")
        return self._settled(submit_own(scope=self.scope, user=self.user, key=key, body=body, day=day))

    def _settled(self, result):
        if Booking.objects.filter(scope=self.scope, status="pending").exists():
            pump(self.scope)
        return result
