"""`GET bookings`, and the titles in occupancy."""

import pytest

from apps.booking import change_order
from apps.booking.catalogue.merges import merge_resources
from apps.booking.models import Organiser
from apps.core.db.sql import run_sql
from tests.booking.campus import Campus, at
from tests.booking.following import Follower
from tests.enforcing import pump
from tests.restores.support import dump, restore
from tests.shared_bookings.tools import sweep
from tests.support import ALL_TIME, OPERATOR, activity, deleted, displace, refusal, write

SECOND_DATE = tuple(at("02-11").values())
CHESS = {"name": "Chess Society", "email": "chess@example.org"}


@pytest.fixture
def own(api, scope):
    return Campus(api, scope, "local")


def test_bookings_come_in_the_order_of_their_last_change(own, api, api_for, make_scope, monkeypatch):
    monkeypatch.setattr(change_order, "MAX_NUMBERED", 3)
    follower = Follower(api, limit=2)
    assert follower.catch_up() == []
    for hour, key in enumerate("bcdef", 9):
        own.book(key=key, **at("02-04", hour))
    own.patch(title="Renamed")

    assert follower.catch_up() == list("cdefb")
    assert follower.catch_up() == []
    api.delete("bookings/d", version=2)
    own.patch(title="Again")
    assert follower.catch_up() == list("db")
    assert Follower(api, limit=1).catch_up() == list("cefdb")
    assert follower.is_right()
    assert follower.restarts == 0
    assert api.client.get(api.get("bookings", limit=4).json()["next"]).json()["results"] == [own.status()]
    assert Follower(api_for(make_scope())).catch_up() == []

    monkeypatch.setattr(change_order, "READ_AT_ONCE", 2)
    monkeypatch.setattr(change_order, "ENOUGH_DATES", 3)
    assert [each["id"] for each in api.get("bookings").json()["results"]] == list("ce")  # Two series.
    assert Follower(api).catch_up() == list("cefdb")


def test_every_change_that_comes_from_timetabler_is_told(timetabled, api, scope):
    follower = Follower(api)

    def told():
        assert follower.catch_up() == ["b"]
        assert follower.is_right()
        return follower.copy["b"]

    timetabled.ask()
    assert told()["status"] == "pending"
    pump(scope)
    assert told()["status"] == "confirmed"
    displace(scope, activity("exam", "A", at=SECOND_DATE))
    pump(scope)
    assert told()["occurrences"][1]["reason"] == "displaced"
    write(scope, deleted("activity", "booking:b/2027-02-18"))
    pump(scope)
    assert told()["occurrences"][2]["status"] == "cancelled"
    timetabled.ask_patch(resources=[timetabled.B])
    told()
    write(scope, deleted("location", "B"))
    pump(scope)
    assert told()["last_request"]["outcome"] == "rejected"
    timetabled.ask_patch(resources=[timetabled.C])
    told()
    sweep(scope, after_seconds=8 * 24 * 3600)
    assert told()["last_request"]["outcome"] == "voided"


@pytest.mark.parametrize(
    "change",
    [
        lambda own: merge_resources(scope=own.scope, dropped="A", kept="B", by=OPERATOR),
        lambda own: own.patch(organiser={"name": "Organiser 1"}),
        lambda own: Organiser.objects.update(email="society@example.org"),
        lambda own: Organiser.objects.all().delete(),
        lambda own: run_sql("UPDATE booking_booking SET title = 'Renamed' WHERE key = 'b'"),
    ],
    ids=["merge", "another organiser", "a new address", "erasure", "a writer that knows no change numbers"],
)
def test_a_change_that_is_made_here_is_told(own, api, change):
    own.book(organiser=CHESS)
    own.take(own.C, "02-04")
    follower = Follower(api)
    follower.catch_up()
    change(own)
    assert not follower.is_right()
    assert follower.catch_up() == ["b"]
    assert follower.is_right()


def test_after_a_restore_only_a_follower_that_is_ahead_starts_again(transactional_db, own, api):
    ahead, behind = Follower(api), Follower(api)
    own.book()
    behind.catch_up()
    backup = dump()
    own.patch(title="Lost")
    own.book(own.B, key="lost")
    ahead.catch_up()

    restore(backup, ["timetabler", "booking"])
    for hour, key in enumerate("cde", 12):  # They take the numbers that `ahead` has passed.
        own.book(key=key, **at("02-04", hour))

    assert (behind.catch_up(), behind.restarts) == (list("cde"), 0)
    assert (ahead.catch_up(), ahead.restarts) == (list("bcde"), 1)
    assert ahead.copy == behind.copy


@pytest.mark.parametrize("query", [{"after": "7"}, {"after": f"1-{'0' * 16}\n"}, {"limit": 501}])
def test_a_malformed_cursor_or_limit_is_refused(api, query):
    assert refusal(api.get("bookings", **query)) == (400, "invalid", *query)


def test_occupancy_has_titles_for_a_key_that_names_the_right_or_asks_and_may(timetabled, api, api_for, scope):
    write(scope, activity("A1", "B", name="Algebra"))
    timetabled.book(title="Choir", rrule=None)
    timetabled.set_room("A", closures=[at("02-04") | {"reason": "Painting"}])
    plain, titled = (api_for(scope, ["occupancy.read", *more]) for more in ([], ["occupancy.titles"]))

    for key, asked in ((api, {"titles": "true"}), (titled, {})):
        assert [row["title"] for row in key.occupancy(**asked, limit=1)] == ["Algebra", "Choir"]
        assert [row["title"] for row in key.get("affected", **asked).json()["results"]] == ["Choir"]
    assert api.occupancy() == titled.occupancy(titles="false") == plain.occupancy()
    assert {*plain.occupancy()[0]} == {"resource", "start", "end", "owner", "status"}
    for route in ("occupancy", "affected"):
        assert refusal(plain.get(route, titles="true", **ALL_TIME))[:2] == (403, "forbidden")
