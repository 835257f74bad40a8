"""Both sides writing at once, in forced orders. A deadlock or a server error would show as an outcome."""

import pytest

from apps.adapter.hold_recovery import settle_hold
from apps.booking.bookings import BookingBody, cancel_booking, place_booking
from apps.core.errors import BridgeError
from apps.core.flags import set_mode, set_token_floor
from apps.ledger import reservations
from apps.ledger.models import Claim, Claimable, Reservation
from apps.timetable.models import Activity
from tests.enforcing import commands, enforce, pump, send
from tests.shared_bookings.tools import FIRST, assert_sound, claims, go_mirror_only, hour, outcomes, pause
from tests.support import OPERATOR, activity, booking, deleted, deliver, location, term, write

# The statements after which the first of two racers waits.
RESERVED = "INSERT INTO ledger_reservation"
WRITTEN = "INSERT INTO outbox_changeset"
DECIDED = "INSERT INTO timetable_reservationreceipt"
MONDAY = {"weeks": [1], "days": ["mon"], "start": "09:00", "minutes": 60}


@pytest.fixture(autouse=True)
def _enforcing(transactional_db, scope):
    write(scope, term(), *map(location, "RST"))
    enforce(scope)


@pytest.fixture
def start_again(scope):
    """Return a check that ends one race, and clears the timetable for the next."""

    def check():
        pump(scope)
        assert_sound(scope)
        if ids := list(Activity.objects.values_list("key", flat=True)):
            write(scope, *(deleted("activity", id) for id in ids))

    return check


def teach(scope, id, *rooms):
    return lambda: write(scope, activity(id, *rooms))


def book(scope, id, *rooms, **fields):
    body = BookingBody(**booking(*(f"location:{room}" for room in rooms), **fields))
    return lambda: place_booking(scope=scope, key=id, body=body, by=OPERATOR)


def codes(results):
    for result in results:
        if isinstance(result, Exception) and not isinstance(result, BridgeError):
            raise result
    return [getattr(result, "code", "ok") for result in results]


@pytest.mark.parametrize("first", [teach, book])
@pytest.mark.parametrize("second", [teach, book])
def test_one_of_two_racers_gets_the_rooms(race, scope, start_again, first, second):
    for round, point in enumerate((RESERVED, WRITTEN)):
        racers = first(scope, f"a{round}", "R", "S"), second(scope, f"b{round}", "S", "R")
        assert codes(race(*racers, pause_after=point)) == ["ok", "resource_conflict"]
        pump(scope)
        assert Activity.objects.count() == 1
        start_again()


def test_without_the_resource_locks_both_racers_are_granted_the_room(race, scope, monkeypatch):
    ids = {"location:R": Claimable.objects.create(scope=scope, key="location:R").pk}
    monkeypatch.setattr(reservations, "lock_resources", lambda *_: ids)
    monkeypatch.setattr("apps.timetable.write.holds.tell_authority", lambda *_: None)

    assert codes(race(book(scope, "b", "R"), teach(scope, "A", "R"))) == ["ok", "ok"]
    assert [claim[1:3] for claim in claims(scope)] == [("R", 9), ("R", 9)]


def test_a_swap_is_one_step_to_a_racer_for_either_room(race, scope, start_again):
    def swap():
        return write(scope, activity("A", "S"), activity("B", "R"))

    for point in (RESERVED, WRITTEN, "INSERT INTO ledger_ownership"):
        write(scope, activity("A", "R"), activity("B", "S"))
        assert codes(race(swap, book(scope, "b", "R"), pause_after=point)) == ["ok", "resource_conflict"]
        assert [claim[:2] for claim in claims(scope)] == [("activity:A", "S"), ("activity:B", "R")]
        start_again()


def test_two_rotations_of_the_same_activities_both_succeed(race, scope, start_again):
    def place(rooms):
        return lambda: write(scope, *(activity(id, room) for id, room in zip("ABC", rooms, strict=True)))

    for point in (RESERVED, WRITTEN, "INSERT INTO ledger_ownership"):
        place("RST")()
        assert codes(race(place("STR"), place("TRS"), pause_after=point)) == ["ok", "ok"]
        start_again()


def test_a_bulk_write_and_a_series_take_all_or_nothing(race, scope, start_again):
    def bulk():
        return write(scope, activity("A", "S"), activity("B", "R", at=hour(9, day=15)), activity("C", "T"))

    for id, order, held in (("a", 1, 3), ("b", -1, 4)):
        racers = [bulk, book(scope, id, "R", rrule="FREQ=WEEKLY;COUNT=4")][::order]
        assert codes(race(*racers, pause_after=RESERVED)) == ["ok", "resource_conflict"]
        assert Claim.objects.count() == held
        start_again()


def test_twins_of_one_request_get_one_reply(race, scope):
    def twin():
        return write(scope, activity("A", "R"), request_id="r")

    first, second = race(twin, twin, pause_after=RESERVED)

    assert (first.source_sequence, second.source_sequence) == (2, 2)
    assert_sound(scope)


@pytest.mark.parametrize(("order", "outcome"), [(1, "confirmed"), (-1, "lease_expired")])
def test_a_commit_and_a_void_cannot_both_win(race, scope, order, outcome):
    book(scope, "b", "R")()
    key, command = Reservation.objects.get().key, commands(scope).get()
    racers = [lambda: send(scope, command), lambda: settle_hold(scope, key, void_reason="lease_expired")]

    assert codes(race(*racers[::order], pause_after=DECIDED)) == ["ok", "ok"]

    assert race.waited
    assert (outcomes(scope), Activity.objects.exists()) == ([outcome], outcome == "confirmed")
    assert_sound(scope)


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_cancellation_beats_an_earlier_update_in_either_order(race, api, scope, order):
    book(scope, "b", "R")()
    pump(scope)
    book(scope, "b", "S", version=2)()
    cancel_booking(scope=scope, key="b", version=3, by=OPERATOR)
    _, update, cancel = commands(scope)

    racers = [lambda: send(scope, update), lambda: send(scope, cancel)]
    assert codes(race(*racers[::order], pause_after=WRITTEN)) == ["ok", "ok"]

    deliver(scope)
    assert (api.get("bookings/b").json()["status"], claims(scope)) == ("cancelled", [])
    assert_sound(scope)


@pytest.mark.parametrize("order", [1, -1])
def test_an_echo_and_the_next_request_both_land(race, api, scope, order):
    book(scope, "b", "R")()
    send(scope)

    racers = [lambda: deliver(scope), book(scope, "b", "S", version=2)]
    assert codes(race(*racers[::order])) == ["ok", "ok"]

    pump(scope)
    assert [(row["owner"], row["resource"]) for row in api.occupancy()] == [(FIRST, "location:S")]
    assert_sound(scope)


@pytest.mark.parametrize(("writer", "side"), [(teach, "timetabler"), (book, "booking")])
def test_a_pause_waits_for_a_write_that_has_read_the_mode(race, scope, writer, side):
    results = race(writer(scope, "a", "R"), lambda: pause(scope, side), pause_after=WRITTEN)

    assert (codes(results), race.waited) == (["ok", "ok"], True)


@pytest.mark.parametrize(("writer", "side"), [(teach, "timetabler"), (book, "booking")])
def test_a_write_that_waited_for_a_pause_is_refused(race, scope, writer, side):
    assert codes(race(lambda: pause(scope, side), writer(scope, "a", "R"))) == ["ok", "paused"]
    assert claims(scope) == []


def test_an_unreserved_write_starts_again_if_timetabler_now_enforces(race, scope):
    go_mirror_only(scope)
    pause(scope)
    set_token_floor(scope=scope, side="timetabler", token=reservations.next_token(), by=OPERATOR)

    def resume():
        return set_mode(scope=scope, side="timetabler", mode="enforcing", by=OPERATOR)

    assert codes(race(resume, teach(scope, "A", "R"))) == ["ok", "ok"]
    assert claims(scope) == [("activity:A", "R", 9, "confirmed")]


@pytest.mark.parametrize(
    "edit", [term(first_day="2027-02-01"), deleted("location", "R")], ids=["term", "room"]
)
def test_an_indirect_change_takes_in_an_activity_that_arrives_meanwhile(race, scope, edit):
    write(scope, activity("A", "R", "S", term="spring", pattern=MONDAY))
    later = activity("B", "R", "T", term="spring", pattern=MONDAY | {"start": "12:00"})

    results = race(lambda: write(scope, later), lambda: write(scope, edit), pause_after=WRITTEN)
    assert codes(results) == ["ok", "ok"]
    assert Reservation.objects.latest("fencing_token").owners == ["activity:A", "activity:B"]
    assert_sound(scope)


@pytest.mark.parametrize(
    ("edit", "expected"), [(term(first_day="2027-02-01"), "ok"), (deleted("location", "R"), "invalid")]
)
def test_an_activity_that_waited_for_an_indirect_change_is_judged_after_it(race, scope, edit, expected):
    write(scope, activity("A", "R", "S", term="spring", pattern=MONDAY))
    later = activity("B", "R", "T", term="spring", pattern=MONDAY | {"start": "12:00"})

    results = race(lambda: write(scope, edit), lambda: write(scope, later), pause_after=WRITTEN)
    assert codes(results) == ["ok", expected]
    assert_sound(scope)
