import pytest

from apps.booking.bookings import BookingBody, place_booking
from apps.booking.catalogue import own_resources
from apps.booking.models import Allocation
from apps.booking.resources import put_resource
from apps.timetable.catalogue.closures import add_closure
from tests.catalogue.campus import MORNING, room
from tests.support import OPERATOR, activity, booking, location, write
from timetabler_bridge.states import Closure, Key


@pytest.fixture
def barn(transactional_db, scope):
    """The left half is booked. Give a booking of the barn, and the edit that makes the half its part."""

    def put(id, **more):
        return put_resource(scope=scope, id=id, name=id, capacity=None, by=OPERATOR, **more)

    def book(id):
        return place_booking(scope=scope, key=id, body=BookingBody(**booking(f"local:{id}")), by=OPERATOR)

    put("left"), put("barn"), book("left")
    return lambda: book("barn"), lambda: put("barn", parts=["left"])


@pytest.mark.parametrize("order", [1, -1], ids=["the booking first", "the parts first"])
def test_a_booking_and_a_change_of_its_rooms_parts_cannot_both_miss_the_other(race, barn, order):
    _, loser = race(*barn[::order])
    assert race.waited
    assert loser.code == "resource_conflict"


def test_without_the_lock_the_barn_is_booked_over_its_half(race, barn, monkeypatch):
    monkeypatch.setattr(own_resources, "lock_flags", lambda *_, **__: None)
    _, divided = race(*barn)
    assert divided.parts == ["left"]
    assert Allocation.objects.count() == 2


def test_a_closure_keeps_out_a_class_and_loses_no_edit_that_races_it(race, scope):
    def close(reason):
        closure, keys = Closure(**MORNING | {"reason": reason}), [Key("location", "lab")]
        return lambda: add_closure(scope=scope, keys=keys, closure=closure, form_id="f", by=OPERATOR)

    write(scope, location("lab"))
    assert race(close("Flood"), lambda: write(scope, activity("A", "lab")))[1].code == "resource_closed"
    race(close("Fire"), close("Mice"))
    assert [each["reason"] for each in room(scope, "lab").closures] == ["Fire", "Flood", "Mice"]
