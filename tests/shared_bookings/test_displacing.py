"""Teaching takes a booking's place, but only when asked, and only from a date that is confirmed."""

import msgspec
import pytest

from apps.adapter.port import LocalAuthority
from apps.booking.models import Occurrence
from apps.core.errors import ResourceConflict
from apps.core.keys import create_key
from apps.core.models import AuditEntry, Side
from apps.timetable.engine.responses import receive_responses
from apps.timetable.models import Activity, Receipt
from tests.enforcing import pump, send
from tests.shared_bookings.tools import (
    FIRST,
    WEEKLY,
    assert_sound,
    go_mirror_only,
    hour,
    meanwhile,
    outcomes,
    shown,
    silent,
)
from tests.support import (
    OPERATOR,
    Api,
    activity,
    booking,
    change_sets,
    deleted,
    deliver,
    displace,
    location,
    record,
    recorded_sql,
    refusal,
    request_body,
    staff,
    term,
    write,
)

MONDAYS = {"weeks": [1], "days": ["mon"], "start": "09:00", "minutes": 60}


def ask(api, *changes, request_id=None):
    return api.post("timetable/changes", request_body(*changes, request_id=request_id) | {"displace": True})


def in_the_way(reply):
    assert refusal(reply)[:2] == (409, "resource_conflict")
    return [(row["owner"], row["status"]) for row in reply.json()["conflicts"]]


def dates():
    return list(Occurrence.objects.order_by("booking", "day").values_list("status", "reason", "taken_by"))


def test_a_class_takes_the_room_in_one_change_set_and_a_repeat_gets_the_same_reply(booked, api, scope):
    assert in_the_way(api.change(activity("A", "R"))) == [(FIRST, "confirmed")]
    reply = ask(api, activity("A", "R"), request_id="once").json()
    assert (reply["outcome"], reply["displaced"]) == ("applied", [FIRST])
    lesson, tombstone = change_sets(scope).last().envelope().members
    assert (tombstone.state, tombstone.displaced_by, lesson.displaced_by) == (None, "activity:A", None)
    assert tombstone.fencing_token == lesson.fencing_token
    deliver(scope)
    assert dates() == [("cancelled", "displaced", "activity:A")]
    assert shown(api) == [("activity:A", 9, "confirmed")]
    assert_sound(scope)
    assert ask(api, activity("A", "R"), request_id="once").json() == reply
    assert api.get("timetable/receipts/once").json()["displaced"] == [FIRST]
    entry = AuditEntry.objects.get(side=Side.TIMETABLER, action="booking.displace")
    assert (entry.subject, entry.details) == (FIRST, {"taken_by": "activity:A", "request_id": "once"})


def test_many_dates_are_displaced_in_as_many_queries_as_two(enforcing, api, scope):
    def queries(room, days):
        api.put(f"bookings/{room}", booking(f"location:{room}", rrule=f"FREQ=DAILY;COUNT={days}"))
        pump(scope)
        with recorded_sql() as statements:
            receipt = displace(scope, activity(room, room, at=("2027-02-01T00:00", "2027-03-01T00:00")))
        assert len(receipt.displaced) == days
        return len(statements)

    assert queries("R", 2) == queries("S", 20)


def test_only_a_request_that_asks_hears_of_it(booked, api, scope):
    assert ask(api, activity("A", "S")).json()["displaced"] == []
    assert "displaced" not in api.change(deleted("activity", FIRST), request_id="plain").json()
    assert "displaced" not in api.get("timetable/receipts/plain").json()
    assert not any(b"displaced" in bytes(each.payload) for each in change_sets(scope))


def test_it_takes_its_own_right(booked, scope):
    def key(*rights):
        return Api(create_key(scope=scope, name=rights[-1], rights=list(rights), by=OPERATOR))

    assert ask(key("timetable.write"), activity("A", "R")).status_code == 403
    assert ask(key("timetable.write", "timetable.displace"), activity("A", "R")).status_code == 200


def test_a_bare_reservation_cannot_ask_for_it(booked, api):
    reply = api.put("reservations/r", {"wishes": {FIRST: {"displaced": True}}})
    assert refusal(reply) == (400, "invalid", f"wishes[{FIRST}].displaced")


def test_the_engine_has_no_such_right(booked, scope):
    response = request_body(activity("A", "R"), request_id="solved") | {"displace": True}
    receive_responses([record(scope.key, msgspec.json.encode(response))])
    assert Receipt.objects.values_list("outcome", "reason").get(request_id="solved") == (
        "rejected",
        "invalid",
    )
    assert Activity.objects.get().key == FIRST


@pytest.mark.parametrize(
    ("before", "booked_resources", "changes"),
    [
        pytest.param([location("H", parts=["R"])], ["location:R"], [activity("A", "H")], id="a part"),
        pytest.param([location("H", parts=["R"])], ["location:H"], [activity("A", "R")], id="the whole"),
        pytest.param([staff("T")], ["location:R", "staff:T"], [activity("A", "S", staff=["T"])], id="staff"),
        pytest.param([activity("A", "S")], ["location:R"], [location("S", parts=["R"])], id="its new part"),
        pytest.param([activity("A", "S")], ["location:R"], [location("R", parts=["S"])], id="a new whole"),
        pytest.param(
            [term(), activity("A", "R", term="spring", pattern=MONDAYS)],
            ["location:R"],
            [term(first_day="2027-02-01")],
            id="a term that moves",
        ),
        pytest.param(
            [], ["location:R", "location:S"], [deleted("location", "S"), activity("A", "R")], id="room gone"
        ),
    ],
)
@pytest.mark.parametrize("is_mirror_only", [False, True])
def test_whatever_puts_a_booking_in_the_way(
    enforcing, api, scope, before, booked_resources, changes, is_mirror_only
):
    write(scope, *before)
    deliver(scope)
    api.put("bookings/b", booking(*booked_resources))
    api.put("bookings/later", booking(*booked_resources, at=hour(10)))
    pump(scope)
    if is_mirror_only:
        go_mirror_only(scope)
    with pytest.raises(ResourceConflict) as refused:
        write(scope, *changes)
    [loss] = refused.value.losses()
    assert (loss.owner, loss.title, loss.resources[0]) == (FIRST, "Meeting", booked_resources[0])
    assert ask(api, *changes).json()["displaced"] == [FIRST]
    deliver(scope)
    lost, later = dates()
    assert (lost, later[0]) == (("cancelled", "displaced", "activity:A"), "confirmed")
    if not is_mirror_only:
        assert_sound(scope)


def test_what_may_overlap_is_left_alone(booked, api, scope):
    api.put("bookings/call", booking("location:Online"))
    pump(scope)
    write(scope, activity(FIRST, "R", share_key="fair"))
    assert ask(api, activity("A", "R", "Online", share_key="fair")).json()["displaced"] == []
    assert ask(api, activity("A", "R", "Online", share_key="other")).json()["displaced"] == [FIRST]
    assert_sound(scope)


def test_a_class_or_a_pending_hold_refuses_the_whole_request(booked, api, scope):
    write(scope, activity("B", "R", at=hour(10)))
    api.put("bookings/new", booking("location:R", at=hour(11)))
    reply = ask(api, activity("A", "R", at=("2027-02-01T09:00", "2027-02-01T12:00")))
    assert in_the_way(reply) == [("activity:B", "confirmed"), ("booking:new/2027-02-01", "pending")]
    pump(scope)
    assert [status for status, *_ in dates()] == ["confirmed", "confirmed"]


def test_a_booking_displaces_no_booking_and_one_that_the_request_places_stays(booked, api, scope):
    api.put("bookings/c", booking("location:S"))
    pump(scope)
    assert in_the_way(ask(api, activity("booking:c/2027-02-01", "R"))) == [(FIRST, "confirmed")]
    assert in_the_way(ask(api, activity("A", "R"), activity(FIRST, "R", name="Meeting")))


def test_only_those_that_were_shown_are_displaced(booked, api, scope):
    api.put("bookings/c", booking("location:S"))
    pump(scope)
    with pytest.raises(ResourceConflict) as refused:
        displace(scope, activity("A", "R", "S"), only=[FIRST])
    assert [row.owner for row in refused.value.details["conflicts"]] == ["booking:c/2027-02-01"]
    assert displace(scope, activity("A", "R"), only=[FIRST, "booking:c/2027-02-01"]).displaced == [FIRST]


REQUESTS = {
    "move": lambda api: api.put("bookings/b", booking("location:S", version=2)),
    "rename": lambda api: api.put("bookings/b", booking("location:R", version=2, title="Social")),
    "cancel": lambda api: api.delete("bookings/b", version=2),
}


@pytest.mark.parametrize(("name", "displaced"), [("move", []), ("rename", [FIRST]), ("cancel", [])])
def test_a_date_with_a_request_under_way_is_not_displaced_until_that_is_decided(
    booked, api, scope, name, displaced
):
    REQUESTS[name](api)
    assert in_the_way(ask(api, activity("A", "R"))) == [(FIRST, "pending")]
    send(scope)
    assert ask(api, activity("A", "R")).json()["displaced"] == displaced
    deliver(scope)
    assert outcomes(scope) == ["confirmed"] * 3
    assert_sound(scope)


def test_nor_is_it_displaced_by_new_parts_that_take_it_into_a_class(booked, api, scope):
    write(scope, activity("A", "S"))
    REQUESTS["cancel"](api)
    assert in_the_way(ask(api, location("R", parts=["S"]))) == [(FIRST, "pending")]


def test_a_request_that_is_decided_but_not_reported_does_not_stand_in_the_way(booked, api, scope):
    REQUESTS["rename"](api)
    with silent(LocalAuthority, "confirm"):
        send(scope)
    assert displace(scope, activity("A", "R")).displaced == [FIRST]
    assert_sound(scope)


def test_a_move_that_commits_first_saves_the_booking(booked, api, scope):
    with meanwhile(lambda: (REQUESTS["move"](api), send(scope))):
        assert displace(scope, activity("A", "R")).displaced == []
    deliver(scope)
    assert dates() == [("confirmed", "", "")]
    assert_sound(scope)


@pytest.mark.parametrize(("name", "outcome"), [("move", "edited_in_timetabler"), ("cancel", "confirmed")])
def test_a_request_that_did_not_see_the_displacement_does_not_undo_it(booked, api, scope, name, outcome):
    displace(scope, activity("A", "R"))
    assert REQUESTS[name](api).status_code == 202
    pump(scope)
    assert outcomes(scope)[-1] == outcome
    assert dates() == [("cancelled", "displaced", "activity:A")]
    assert_sound(scope)


def test_a_change_of_the_series_leaves_the_date_cancelled_until_it_is_booked_again(enforcing, api, scope):
    api.put("bookings/b", booking("location:R", rrule=WEEKLY))
    pump(scope)
    displace(scope, activity("A", "R", at=hour(9, day=8)))
    deliver(scope)
    assert api.put("bookings/b", booking("location:S", rrule=WEEKLY, version=3)).status_code == 202
    pump(scope)
    assert dates() == [("confirmed", "", ""), ("cancelled", "displaced", "activity:A"), ("confirmed", "", "")]
    assert (
        api.put("bookings/b/occurrences/2027-02-08", {"version": 4, "resources": ["location:S"]}).status_code
        == 202
    )
    pump(scope)
    assert dates() == [("confirmed", "", "")] * 3
    assert_sound(scope)
