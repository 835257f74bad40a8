"""A class that displaces a booking, against that booking's own requests and against other classes."""

import pytest

from apps.booking.bookings import cancel_booking
from apps.booking.models import Notice, Occurrence
from apps.timetable.models import Activity
from tests.enforcing import enforce, pump, send
from tests.races.test_reservation_races import RESERVED, WRITTEN, book, codes
from tests.shared_bookings.tools import FIRST, assert_sound, outcomes
from tests.support import OPERATOR, activity, displace, location, write

HALVES = ("2027-02-01T09:00", "2027-02-01T09:30"), ("2027-02-01T09:30", "2027-02-01T10:00")


@pytest.fixture(autouse=True)
def _booked(transactional_db, scope):
    write(scope, *map(location, "RS"))
    enforce(scope)
    book(scope, "b", "R")()
    pump(scope)


def take(scope, id="A", **state):
    return lambda: displace(scope, activity(id, "R", **state))


def ending(scope):
    """Give the timetable's rooms by activity, the date's reason and the number of notices, at rest."""
    pump(scope)
    assert_sound(scope)
    rooms = {key: "".join(ids) for key, ids in Activity.objects.values_list("key", "locations")}
    return rooms, Occurrence.objects.get(booking__key="b").reason, Notice.objects.count()


def test_two_classes_in_one_booking_displace_it_once(race, scope):
    first, second = race(take(scope, at=HALVES[0]), take(scope, "B", at=HALVES[1]), pause_after=WRITTEN)
    assert (first.displaced, second.displaced, race.waited) == ([FIRST], [], True)
    assert ending(scope) == ({"A": "R", "B": "R"}, "displaced", 1)


def test_the_room_is_never_free_for_another_booking(race, scope):
    assert codes(race(take(scope), book(scope, "c", "R"), pause_after=WRITTEN)) == ["ok", "resource_conflict"]
    assert ending(scope) == ({"A": "R"}, "displaced", 1)


def test_a_change_that_reserves_the_room_first_keeps_it(race, scope):
    rename = book(scope, "b", "R", version=2, title="Social")
    assert codes(race(rename, take(scope), pause_after=RESERVED)) == ["ok", "resource_conflict"]
    assert ending(scope) == ({FIRST: "R"}, "", 0)


def test_without_its_protection_that_change_is_turned_down(race, scope, monkeypatch):
    monkeypatch.setattr("apps.ledger.reservations._standing_firm", lambda *_: set())
    rename = book(scope, "b", "R", version=2, title="Social")
    assert codes(race(rename, take(scope), pause_after=RESERVED)) == ["ok", "ok"]
    assert ending(scope) == ({"A": "R"}, "displaced", 1)
    assert "superseded" in outcomes(scope)


def test_a_move_whose_command_is_being_written_is_not_displaced(race, scope):
    book(scope, "b", "S", version=2)()
    _, receipt = race(lambda: send(scope), take(scope), pause_after=WRITTEN)
    assert (receipt.displaced, race.waited) == ([], True)
    assert ending(scope) == ({FIRST: "S", "A": "R"}, "", 0)


def test_a_move_that_comes_while_it_is_displaced_does_not_bring_it_back(race, scope):
    def move():
        book(scope, "b", "S", version=2)()
        send(scope)

    assert codes(race(take(scope), move, pause_after=WRITTEN)) == ["ok", "ok"]
    assert ending(scope) == ({"A": "R"}, "displaced", 1)
    assert outcomes(scope)[-1] == "edited_in_timetabler"


def test_a_cancellation_that_the_ledger_cannot_see_yet_loses_and_the_date_stays_cancelled(race, scope):
    """It asks for no resource, so it takes no lock that the class would wait for."""
    cancel = lambda: cancel_booking(scope=scope, key="b", version=2, by=OPERATOR)  # noqa: E731
    assert codes(race(cancel, take(scope), pause_after=RESERVED)) == ["ok", "ok"]
    assert ending(scope) == ({"A": "R"}, "displaced", 1)
    assert "superseded" in outcomes(scope)
