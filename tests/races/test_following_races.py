"""A follower of `GET bookings` misses nothing, in whatever order changes commit."""

import pytest
from django.db import transaction

from apps.booking import change_order
from apps.booking.models import Organiser
from apps.core.db.sql import run_sql
from tests.booking.campus import Campus
from tests.booking.following import Follower

# The usual design, in which each writer draws the next number for itself.
WRITERS_NUMBER = """
    CREATE SEQUENCE drawn;
    CREATE FUNCTION draw() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN NEW.change_number = nextval('drawn'); RETURN NEW; END $$;
    CREATE TRIGGER writers_draw BEFORE UPDATE ON booking_booking FOR EACH ROW EXECUTE FUNCTION draw()
"""


@pytest.fixture
def own(transactional_db, api, scope):
    return Campus(api, scope, "local")


@pytest.fixture
def follower(api_for, scope):
    return Follower(api_for(scope))


def overtake(race, own, api_for, read):
    """`b` is written first and commits last. Between the two, `quick` is written, committed and read."""
    other = Campus(api_for(own.scope), own.scope, "local")
    _, seen = race(
        lambda: own.ask(version=2, title="Slow"), lambda: (other.ask(own.B, key="quick"), read())[1]
    )
    assert not race.waited
    return seen


@pytest.mark.parametrize("was_read", [True, False])
def test_a_change_that_commits_late_is_not_missed(race, own, api_for, follower, was_read):
    own.book()
    if was_read:
        follower.catch_up()
    assert overtake(race, own, api_for, follower.catch_up) == ["quick"]
    assert follower.catch_up() == ["b"]
    assert follower.copy["b"]["title"] == "Slow"


def test_control_numbers_that_writers_draw_miss_it(race, own, api_for):
    reached = [0]

    def read():
        rows = run_sql(change_order.BETWEEN, [own.scope.pk, reached[0], 1000, 100])
        reached[:] = [row[0]["change_number"] for row in rows[-1:]] or reached
        return [row[0]["key"] for row in rows]

    run_sql(WRITERS_NUMBER)
    try:
        own.book()
        assert read() == ["b"]
        assert overtake(race, own, api_for, read) == ["quick"]
        assert (read(), own.status()["title"]) == ([], "Slow")
    finally:
        run_sql("DROP FUNCTION draw CASCADE; DROP SEQUENCE drawn")


def test_two_readers_take_turns(race, own, api, follower):
    own.book()
    other = Follower(api)
    assert race(follower.catch_up, other.catch_up) == (["b"], ["b"])
    assert race.waited


def test_a_change_made_while_it_is_being_numbered_is_told(race, own, follower):
    own.book()
    race(follower.catch_up, lambda: own.ask(version=2, title="Later"))
    assert race.waited
    follower.catch_up()
    assert follower.copy["b"]["title"] == "Later"


def test_a_booking_made_while_its_organiser_is_renamed_is_told_with_the_new_name(race, own, follower):
    own.book(organiser={"name": "Chess Society"})

    @transaction.atomic
    def rename():
        Organiser.objects.update(name="Chess Club")

    def book_and_read():
        organiser = Organiser.objects.get()
        own.book(own.B, key="new")
        organiser.bookings.add(organiser.bookings.model.objects.get(key="new"))
        follower.catch_up()

    assert race(rename, book_and_read) == (None, None)
    follower.catch_up()
    assert {each["organiser"]["name"] for each in follower.copy.values()} == {"Chess Club"}
