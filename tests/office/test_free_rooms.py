from datetime import UTC, datetime

import pytest
from django.db import transaction

from apps.booking.bookings import BookingBody, place_booking
from apps.booking.models import Opening, Resource
from apps.booking.offers import BookingClosed, BookingConflict
from apps.booking.rooms import MAX_OFFERS
from apps.core.flags import set_mode
from apps.ledger.reservations import reserve
from tests.enforcing import enforce, pump
from tests.office.campus import closure, hall
from tests.support import OPERATOR, activity, booking, deliver, location, refusal, write
from timetabler_bridge.claims import ClaimRequest
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.states import Period

pytestmark = pytest.mark.usefixtures("campus")

NINE = {"from": "2027-02-01T09:00", "to": "2027-02-01T10:00"}


def free(api, **query):
    return [room["id"].partition(":")[2] for room in api.get("free-rooms", **NINE | query).json()["results"]]


def test_only_rooms_that_are_free_and_big_enough_are_listed(api, scope):
    write(scope, activity("A", "R"), location("Old", archived=True), location("Online", exclusive=False))
    deliver(scope)
    api.put("resources/van", {"name": "Van"})
    api.put("resources/hut", {"name": "Hut", "capacity": 5})

    assert set(free(api)) == {"hut", "S", "T"}
    assert free(api, capacity=40) == ["S"]
    assert free(api, capacity=30, **{"from": "2027-02-01T10:00", "to": "2027-02-01T11:00"}) == ["R", "S"]
    first = api.get("free-rooms", **NINE, limit=2).json()
    assert len(first["results"] + api.client.get(first["next"]).json()["results"]) == 3
    assert refusal(api.get("free-rooms", **NINE | {"to": NINE["from"]})) == (400, "invalid", "to")


def test_a_hold_and_a_write_that_the_mirror_has_not_seen_both_block(api, scope):
    enforce(scope)
    write(scope, activity("A", "R"))
    assert free(api) == ["S", "T"]
    period = Period(*(datetime(2027, 2, 1, hour, tzinfo=UTC) for hour in (9, 10)))
    with transaction.atomic():
        wishes = {"activity:B": ClaimRequest(["location:S"], [period])}
        reserve(scope=scope, key="r", wishes=wishes, origin="timetabler", lease_seconds=30)
    assert free(api) == ["T"]


def test_a_pending_move_blocks_both_rooms(api, scope):
    enforce(scope)
    api.put("bookings/b", booking("location:R"))
    pump(scope)
    api.put("bookings/b", booking("location:S", version=2))
    assert free(api) == ["T"]
    pump(scope)
    assert free(api) == ["R", "T"]


def test_each_room_says_what_a_booking_of_it_would_be_told(api, scope):
    api.put("resources/hut", {"name": "Hut", "capacity": 5})

    def reasons(day):
        at = (f"2027-03-{day}T09:00", f"2027-03-{day}T10:00")
        rooms = api.get("free-rooms", **{"from": at[0], "to": at[1]}).json()["results"]
        for room in rooms:
            reply = api.put(f"bookings/{day}{room['id']}", booking(room["id"], at=at))
            assert (room["bookable"], room["reason"]) == (reply.status_code < 300, reply.json().get("code"))
        return {room["reason"] for room in rooms}

    assert reasons("01") == {None, "mirror_only"}
    enforce(scope)
    assert reasons("02") == {None}
    Opening.objects.update(pattern="location:R")
    assert reasons("03") == {None, "mirror_only"}
    set_mode(scope=scope, side="booking", mode="paused", by=OPERATOR)
    assert reasons("04") == {None, "paused"}


def test_a_refusal_offers_rooms_that_are_free_on_every_date(api, api_for, scope):
    enforce(scope)
    write(scope, *(location(f"H{n}", capacity=100 + n) for n in range(MAX_OFFERS + 1)))
    write(
        scope,
        activity("A", "R", staff=["1"]),
        activity("B", "H0", at=("2027-02-08T09:30", "2027-02-08T11:00")),
    )
    deliver(scope)
    weekly = booking("location:R", rrule="FREQ=WEEKLY;COUNT=2")

    offers = api.put("bookings/b", weekly).json()["free_rooms"]
    assert [room["name"] for room in offers] == ["Room S", "Room H1", "Room H2", "Room H3", "Room H4"]
    assert api.put("bookings/b", booking("location:S", "staff:1")).json()["free_rooms"] == []
    blind = api_for(scope, ["bookings.write"])
    assert blind.put("bookings/b", weekly).json().keys() & {"conflicts", "free_rooms"} == {"conflicts"}
    assert blind.get("free-rooms", **NINE).status_code == 403
    assert api.put("bookings/b", weekly | {"resources": [offers[0]["id"]]}).status_code == 202
    moved = api.put("bookings/b/occurrences/2027-02-01", {"version": 2, "resources": ["location:R"]})
    assert moved.json()["free_rooms"][0]["name"] == "Room H0"


def test_a_search_by_building_and_features_ignores_case_and_spacing_on_every_page(api, scope):
    write(
        scope,
        *(location(id, building="Main  Hall", features=["Projector", "Piano"]) for id in "AB"),
        location("C", building="main hall", features=["Projector"]),
        location("D", building="Annexe", features=["projector", "piano"]),
    )
    deliver(scope)
    Resource.objects.create(scope=scope, key="local:hut", name="Hut", building="Annexe")

    assert free(api, building=" MAIN HALL") == ["A", "B", "C"]
    assert set(free(api, building="annexe")) == {"D", "hut"}
    first = api.get("free-rooms", **NINE, feature=["PIANO", "projector"], limit=1).json()
    second = api.client.get(first["next"]).json()
    third = api.client.get(second["next"]).json()
    assert [page["results"][0]["name"][-1] for page in (first, second, third)] == ["A", "B", "D"]
    assert (third["results"][0]["building"], third["next"]) == ("Annexe", None)
    assert refusal(api.get("free-rooms", **NINE, feature="\0")) == (400, "invalid", "feature[0]")


@pytest.mark.parametrize("enforcing", [False, True])
@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(("room", "left"), [("hall", []), ("east", ["west"])])
def test_a_room_is_not_free_when_its_part_or_its_whole_is_taken_or_closed(
    api, scope, enforcing, closed, room, left
):
    if enforcing:
        enforce(scope)
    write(scope, *hall(**{room: {"closures": [closure("02-01T09:59", "02-02T00:00")]}} if closed else {}))
    if not closed:
        write(scope, activity("A", room))
    deliver(scope)
    assert free(api, building="Main") == left
    assert len(free(api, building="Main", **{"from": "2027-02-01T08:00", "to": "2027-02-01T09:00"})) == 3


@pytest.mark.parametrize("closed", [False, True])
def test_offers_replace_the_room_asked_for_with_the_most_like_it(scope, closed):
    enforce(scope)
    shut = {"hall": {"closures": [closure("02-01T00:00", "02-02T00:00")]}} if closed else {}
    write(
        scope,
        *hall(east={"features": ["Piano"]}, **shut),
        location("near", capacity=60, building="main"),
        location("piano", capacity=70, features=["piano"]),
        location("both", capacity=90, building="MAIN", features=["piano"]),
        location("far", capacity=50),
    )
    if not closed:
        write(scope, activity("A", "hall"))
    deliver(scope)
    body = parse_value(booking("staff:1", "location:T", "location:east"), BookingBody)
    with pytest.raises(BookingClosed if closed else BookingConflict) as refused:
        place_booking(scope=scope, key="b", body=body, by=OPERATOR)
    assert refused.value.lost_room(scope) == "location:east"
    assert [room.name[5:] for room in refused.value.free_rooms(scope)] == [
        "both",
        "piano",
        "near",
        "far",
        "S",
    ]


def test_the_page_filters_and_lists_rooms_of_unknown_size_apart(clerk, scope):
    rooms = {"big": 30, "small": 29, "unknown": None}
    write(scope, *(location(id, capacity=n, building="Main", features=["Piano"]) for id, n in rooms.items()))
    write(scope, location("elsewhere", features=["Piano"]), location("bare", building="Main"))
    deliver(scope)
    query = {"start": NINE["from"], "end": NINE["to"], "capacity": 30, "building": "main", "feature": "PIANO"}
    page = clerk.get("/admin/free-rooms/", query)
    found = [[row[0].name for row in page.context[name]] for name in ("rooms", "unsized")]
    assert found == [["Room big"], ["Room unknown"]]
    assert "1 free room of unknown size" in page.text
    assert 'value="Piano" checked' in page.text
