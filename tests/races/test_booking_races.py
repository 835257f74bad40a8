import pytest
from django.db import IntegrityError, connection

from apps.adapter.inbox import receive_records
from apps.adapter.models import InboxEntry
from apps.booking.bookings import BookingBody, place_booking
from apps.booking.models import Allocation, BookingRequest
from apps.booking.resources import put_resource
from apps.ledger import claims
from apps.ledger.models import Claim, Claimable
from tests.support import OPERATOR, activity, booking, change_sets, location, record, write


@pytest.fixture
def book(transactional_db, scope):
    for id in "XY":
        put_resource(scope=scope, id=id, name=id, capacity=None, by=OPERATOR)
        Claimable.objects.create(scope=scope, key=f"local:{id}")

    def place(key, *rooms, **fields):
        body = BookingBody(**booking(*(f"local:{room}" for room in rooms), **fields))
        return place_booking(scope=scope, key=key, body=body, by=OPERATOR)

    return place


@pytest.fixture
def no_resource_locks(monkeypatch):
    monkeypatch.setattr(claims, "lock_resources", lambda *_: dict(Claimable.objects.values_list("key", "pk")))


@pytest.fixture
def no_exclusion_constraint(transactional_db):
    [constraint] = Claim._meta.constraints
    with connection.schema_editor() as editor:
        editor.remove_constraint(Claim, constraint)
    yield
    Claim.objects.all().delete()
    with connection.schema_editor() as editor:
        editor.add_constraint(Claim, constraint)


def holders():
    return sorted((row.resource, row.owner.split("/")[0]) for row in Allocation.objects.all())


def test_two_bookings_cannot_take_one_room(race, book):
    winner, loser = race(lambda: book("a", "X"), lambda: book("b", "X"))

    assert (winner.status, loser.code) == ("confirmed", "resource_conflict")
    assert holders() == [("local:X", "booking:a")]


def test_without_the_locks_the_constraint_still_holds(race, book, no_resource_locks):
    _, loser = race(lambda: book("a", "X"), lambda: book("b", "X"))

    assert isinstance(loser, IntegrityError)
    assert holders() == [("local:X", "booking:a")]


def test_control_without_locks_or_constraint_the_room_is_booked_twice(
    race, book, no_resource_locks, no_exclusion_constraint
):
    race(lambda: book("a", "X"), lambda: book("b", "X"))

    assert holders() == [("local:X", "booking:a"), ("local:X", "booking:b")]


def test_a_swap_by_two_requests_refuses_both_and_does_not_deadlock(race, book):
    book("a", "X")
    book("b", "Y")

    outcomes = race(
        lambda: book("a", "Y", version=2),
        lambda: book("b", "X", version=2),
        pause_after="DELETE FROM ledger_claim",
    )

    assert race.waited
    assert [outcome.code for outcome in outcomes] == ["resource_conflict"] * 2
    assert holders() == [("local:X", "booking:a"), ("local:Y", "booking:b")]


def test_a_room_being_left_goes_to_the_booking_that_waits(race, book):
    book("a", "X")

    race(lambda: book("a", "Y", version=2), lambda: book("b", "X"))

    assert holders() == [("local:X", "booking:b"), ("local:Y", "booking:a")]


def test_one_booking_sent_twice_at_once_uses_one_version(race, book):
    outcomes = race(lambda: book("a", "X"), lambda: book("a", "X"))

    assert [outcome.version for outcome in outcomes] == [1, 1]
    assert BookingRequest.objects.count() == 1


def test_two_changes_cannot_share_a_version(race, book):
    book("a", "X")

    _, loser = race(lambda: book("a", "Y", version=2), lambda: book("a", "X", version=2, title="Other"))

    assert loser.code == "stale_version"
    assert holders() == [("local:Y", "booking:a")]


def test_two_adapters_given_one_record_apply_it_once(race, scope):
    write(scope, location("R"), activity("A", "R"))
    fetched = [record(scope.key, change_sets(scope).get().payload)]

    assert race(lambda: receive_records(fetched), lambda: receive_records(fetched)) == (None, None)

    assert InboxEntry.objects.get().repeats == 1
    assert holders() == [("location:R", "activity:A")]
