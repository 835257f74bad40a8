"""What Resource Booking's users do, as rules of the state machine."""

from functools import partial

import msgspec
from hypothesis import strategies as st
from hypothesis.stateful import (
    rule,
)

from apps.booking import bookings
from apps.booking.models import Booking
from tests.enforcing import commands
from tests.protocol.campus import DAYS, booking_ids, days, fates, hours, keys_of, places, times
from tests.support import (
    OPERATOR,
    booking,
)


class BookingUsers:
    """`sent` gives the fates of a command that leaves at once."""

    @rule(id=booking_ids, place=places, hours=hours, weekly=st.booleans(), sent=st.none() | fates)
    def book(self, id, place, hours, weekly, sent):
        rrule = "FREQ=WEEKLY;COUNT=2" if weekly else None
        body = booking(*keys_of(place), at=times(DAYS[0], hours), rrule=rrule, version=self._next_version(id))
        self._request(bookings.place_booking, id, sent, body=msgspec.convert(body, bookings.BookingBody))

    @rule(id=booking_ids, day=days, place=st.none() | places, hours=hours, sent=st.none() | fates)
    def change_or_revive_date(self, id, day, place, hours, sent):
        start, end = times(day, hours)
        body = bookings.OccurrenceBody(self._next_version(id), None, place and keys_of(place), start, end)
        self._request(bookings.place_occurrence, id, sent, day=day, body=body)

    @rule(id=booking_ids, day=st.none() | days, sent=st.none() | fates)
    def cancel(self, id, day, sent):
        use_case = partial(bookings.cancel_occurrence, day=day) if day else bookings.cancel_booking
        self._request(use_case, id, sent, version=self._next_version(id))

    def _next_version(self, id):
        return 1 + sum(Booking.objects.filter(scope=self.scope, key=id).values_list("version", flat=True))

    def _request(self, use_case, id, sent, **arguments):
        def work():
            use_case(scope=self.scope, key=id, by=OPERATOR, **arguments)
            (self.cancelled.add if use_case is bookings.cancel_booking else self.cancelled.discard)(id)

        before = commands(self.scope).count()
        self.network.begin("request", work, [])
        if sent is not None:
            for command in commands(self.scope)[before:]:
                self._send(command, sent)
