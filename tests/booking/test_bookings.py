from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.ledger.models import Claim
from tests.support import (
    activity,
    booking,
    change_sets,
    deliver,
    location,
    refusal,
    rolled_back,
    staff,
    stored_rows,
)

VAN, BUS = "local:van", "local:bus"
WEEKLY = "FREQ=WEEKLY;COUNT=3"


def hours(start, end, day=1):
    return f"2027-02-{day:02}T{start:02}:00:00Z", f"2027-02-{day:02}T{end:02}:00:00Z"


@pytest.fixture
def api(api):
    for id in ("van", "bus"):
        assert api.put(f"resources/{id}", {"name": id}).json()["id"] == f"local:{id}"
    return api


def test_a_series_is_confirmed_at_once_and_never_reaches_timetabler(api, scope):
    made = api.put("bookings/a", booking(VAN, rrule=WEEKLY)).json()

    assert made == api.get("bookings/a").json()
    assert (made["id"], made["version"], made["status"]) == ("a", 1, "confirmed")
    assert made["last_request"] == {
        "version": 1,
        "action": "create",
        "outcome": "applied",
        "reason": None,
        "workflow_id": None,
    }
    days = ["2027-02-01", "2027-02-08", "2027-02-15"]
    assert [(o["id"], o["status"]) for o in made["occurrences"]] == [(day, "confirmed") for day in days]
    assert [row["owner"] for row in api.occupancy()] == [f"booking:a/{day}" for day in days]
    assert not change_sets(scope).exists()


def test_one_clash_refuses_a_whole_series_and_names_the_holder(api):
    api.put("bookings/a", booking(VAN, at=hours(8, 12, day=8)))
    before = stored_rows()

    reply = api.put("bookings/b", booking(BUS, VAN, rrule=WEEKLY))

    assert refusal(reply)[:2] == (409, "resource_conflict")
    assert reply.json()["conflicts"] == api.occupancy()
    assert stored_rows() == before


def test_bookings_may_touch_and_may_move_over_their_own_slot(api):
    assert api.put("bookings/a", booking(VAN, at=hours(9, 11))).status_code == 200
    assert api.put("bookings/b", booking(VAN, at=hours(11, 12))).status_code == 200
    assert api.put("bookings/a", booking(VAN, at=hours(8, 10), version=2)).status_code == 200

    assert [(row["start"], row["end"]) for row in api.occupancy()] == [hours(8, 10), hours(11, 12)]


def test_a_series_cannot_overlap_itself(api):
    long = booking(VAN, at=("2027-02-01T09:00", "2027-02-02T10:00"), rrule="FREQ=DAILY;COUNT=2")

    assert refusal(api.put("bookings/a", long))[:2] == (409, "resource_conflict")


def test_each_request_names_the_next_version_and_a_repeat_is_harmless(api):
    assert refusal(api.put("bookings/a", booking(VAN, version=2)))[1] == "stale_version"
    assert api.get("bookings/a").status_code == 404
    first = api.put("bookings/a", booking(VAN, BUS))
    before = stored_rows()

    assert api.put("bookings/a", booking(BUS, VAN)).content == first.content
    for stale in (
        api.put("bookings/a", booking(VAN)),
        api.put("bookings/a", booking(VAN, version=3)),
        api.delete("bookings/a", version=1),
    ):
        assert (refusal(stale)[:2], stale.json()["current_version"]) == ((409, "stale_version"), 1)
    assert stored_rows() == before


def test_a_cancellation_frees_the_room_and_a_late_repeat_does_not_retake_it(api):
    api.put("bookings/a", booking(VAN, rrule=WEEKLY))

    cancelled = api.delete("bookings/a", version=2).json()

    assert {cancelled["status"], *(o["status"] for o in cancelled["occurrences"])} == {"cancelled"}
    assert api.delete("bookings/a", version=2).json() == cancelled
    assert refusal(api.put("bookings/a", booking(VAN, rrule=WEEKLY)))[1] == "stale_version"
    assert api.occupancy() == []
    assert api.put("bookings/b", booking(VAN)).status_code == 200
    assert refusal(api.put("bookings/a", booking(VAN, version=3)))[1] == "resource_conflict"
    assert api.put("bookings/a", booking(BUS, version=3)).json()["status"] == "confirmed"


def test_timetablers_resources_are_mirror_only_and_never_mixed(api, scope):
    api.change(location("R"), staff("s"))
    deliver(scope)
    api.put("bookings/a", booking(VAN))
    before = stored_rows()

    assert refusal(api.put("bookings/b", booking("location:R")))[:2] == (409, "mirror_only")
    assert refusal(api.put("bookings/b", booking("staff:s")))[:2] == (409, "mirror_only")
    assert refusal(api.put("bookings/b", booking(BUS, "location:R")))[:2] == (409, "mixed_resources")
    assert refusal(api.put("bookings/a", booking("location:R", version=2)))[:2] == (409, "mixed_resources")
    assert stored_rows() == before


@settings(max_examples=25)
@given(
    steps=st.lists(
        st.tuples(
            st.sampled_from("abc"),
            st.sets(st.sampled_from([VAN, BUS])),
            st.integers(8, 12),
            st.integers(1, 3),
        ),
        min_size=4,
        max_size=10,
    )
)
def test_exactly_the_clashing_requests_are_refused(api, steps):
    versions, held = dict.fromkeys("abc", 0), {}
    with rolled_back():
        for id, rooms, start, length in steps:
            wanted = {(room, hour) for room in rooms for hour in range(start, start + length)}
            if rooms:
                body = booking(*sorted(rooms), at=hours(start, start + length), version=versions[id] + 1)
                reply = api.put(f"bookings/{id}", body)
                expected = 409 if any(wanted & slots for other, slots in held.items() if other != id) else 200
            else:
                reply = api.delete(f"bookings/{id}", version=versions[id] + 1)
                expected = 200 if versions[id] else 404
            assert reply.status_code == expected
            if expected == 200:
                versions[id], held[id] = versions[id] + 1, wanted

        rows = api.occupancy()
        assert len(rows) == Claim.objects.count() == sum(len({room for room, _ in s}) for s in held.values())
        for earlier, later in combinations(rows, 2):
            assert earlier["resource"] != later["resource"] or earlier["end"] <= later["start"]


@pytest.mark.parametrize("limit", [1, 3, 4, 8])
def test_paging_gives_each_row_once_even_among_equal_starts(api, scope, limit):
    api.change(location("R & D+"), *(activity(id, "R & D+") for id in "ABCDE"))
    deliver(scope)
    api.put("bookings/a", booking(VAN, rrule=WEEKLY))

    assert len({row["owner"] for row in api.occupancy()}) == 8
    assert api.occupancy(limit=limit) == api.occupancy()
    assert len(api.occupancy(limit=limit, resource="location:R & D+")) == 5


@pytest.mark.parametrize(
    ("start", "end", "count"),
    [
        ("2027-06-01T08:00", "2027-06-01T09:00", 0),
        ("2027-06-01T08:00Z", "2027-06-01T09:00Z", 1),
        ("2028-05-01T09:59", "2028-05-01T10:00", 1),
        ("2028-05-01T10:00", "2028-05-01T11:00", 0),
        ("1970-01-01T00:00:00Z", "2100-01-01", 1),
        ("0001-01-01T00:00+14:00", "9999-12-31T23:59-12:00", 1),
    ],
)
def test_a_window_is_half_open_and_in_the_scopes_zone(api, start, end, count):
    api.put("bookings/a", booking(VAN, at=("2027-06-01T09:00", "2028-05-01T10:00")))

    assert len(api.occupancy(**{"from": start, "to": end})) == count
