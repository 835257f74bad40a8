from apps.booking.imports.loader import import_bookings
from apps.booking.models import Booking
from apps.core.db import locks
from apps.core.imports.drafts import Options
from tests.booking_imports.support import CHESS, as_file
from tests.support import OPERATOR


def test_two_imports_of_one_file_at_once_book_it_once(race, scope, api, monkeypatch):
    api.put("resources/den", {"name": "Den"})
    # The product polls for this lock. Waiting for it in PostgreSQL lets the race see that it waits.
    monkeypatch.setattr(locks, "TRY_LOCK", "SELECT true, pg_advisory_lock(%s::int, %s::int)")

    def load():
        return import_bookings(
            scope=scope, filename="f", content=as_file(CHESS), options=Options(), by=OPERATOR
        )

    first, second = race(load, load)

    assert race.waited
    assert (first.created, second.created, second.unchanged, second.refused) == (1, 0, 1, [])
    assert Booking.objects.count() == 1
