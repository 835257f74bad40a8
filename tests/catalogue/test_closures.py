"""A closure always succeeds, leaves what lies in it, and refuses new time."""

import pytest

from apps.booking.catalogue import own_resources
from apps.booking.models import Resource
from apps.core.errors import NotFound
from apps.core.models import Alert, AuditEntry
from apps.timetable.catalogue.closures import add_closure, remove_closure
from tests.catalogue.campus import MORNING, book, occupied, outcome, room
from tests.enforcing import pump
from tests.reconciliation.tools import found, report
from tests.shared_bookings.tools import WEEKLY, assert_sound, hour, outcomes
from tests.support import (
    OPERATOR,
    activity,
    booking,
    change_sets,
    deliver,
    location,
    refusal,
    staff,
    term,
    write,
)
from timetabler_bridge.states import Closure, Key


def close(scope, id="lab", **state):
    write(scope, location(id, closures=[MORNING], **state))
    deliver(scope)


def test_what_lies_in_a_closure_stays_and_nothing_new_gets_in(enforcing, api, scope):
    write(scope, activity("A", "lab"))
    book(api, "b", "lab", at=10)
    pump(scope)
    close(scope)

    assert occupied(api) == [("location:lab", "activity:A"), ("location:lab", "booking:b")]
    closed = [{"resource": "location:lab", "start": "2027-02-01T08:00:00Z", "end": "2027-02-01T12:00:00Z"}]
    for reply in (api.change(activity("B", "lab", at=hour(11))), book(api, "c", "lab", at=11)):
        assert refusal(reply)[:2] == (409, "resource_closed")
        assert reply.json()["closures"] == closed
        assert reply.json()["detail"] == "Room lab is closed, Mon 1 Feb 2027, 08:00 to 12:00."
    assert len(reply.json()["free_rooms"]) == 5
    assert api.get("bookings/c").status_code == 404
    assert [outcome(book(api, f"at{at}", "lab", at=at)) for at in (7, 12)] == ["pending"] * 2
    pump(scope)
    assert_sound(scope)
    assert found(report(scope)) == {}


@pytest.mark.parametrize(
    ("start", "end", "allowed"),
    [
        ("09:00", "10:00", True),
        ("09:15", "09:45", True),
        ("13:00", "14:00", True),
        ("09:00", "10:01", False),
        ("08:59", "10:00", False),
        ("11:59", "13:00", False),
    ],
)
def test_an_owner_keeps_the_time_that_it_has_and_takes_no_more(enforcing, api, scope, start, end, allowed):
    write(scope, activity("A", "lab"))
    book(api, "b", "east")
    pump(scope)
    close(scope)
    close(scope, "east")

    at = (f"2027-02-01T{start}", f"2027-02-01T{end}")
    edited = api.change(activity("A", "lab", at=at, name="Renamed"))
    api.put("bookings/b", booking("location:east", at=at, version=2, title="Renamed"))
    pump(scope)

    assert outcome(edited) == ("applied" if allowed else "resource_closed")
    assert api.get("bookings/b").json()["version"] == (2 if allowed else 1)
    assert set(outcomes(scope)) == {"confirmed"}


@pytest.mark.parametrize(
    ("closed", "parts", "blocked"),
    [
        ("hall", ["east", "west"], {"hall", "east", "west"}),
        ("east", [], {"hall", "east"}),
        ("1+2", ["1", "2"], {"1+2", "1", "2", "2+3"}),
    ],
)
def test_closing_a_room_closes_its_parts_and_blocks_the_rooms_above(
    enforcing, api, scope, closed, parts, blocked
):
    close(scope, closed, parts=parts)
    for number, id in enumerate(("hall", "east", "west", "1", "2", "3", "1+2", "2+3")):
        at = (f"2027-02-01T09:{number}0", f"2027-02-01T09:{number}5") if number < 6 else hour(4 + number)
        booked, taught = (
            api.put(f"bookings/b{number}", booking(f"location:{id}", at=at)),
            api.change(activity(id, id, at=at)),
        )
        assert [outcome(each) == "resource_closed" for each in (booked, taught)] == [id in blocked] * 2, id


def test_in_a_closed_hall_a_class_may_shrink_to_a_half_but_not_cross_to_the_other(mirror_only, api, scope):
    write(scope, activity("A", "hall"))
    close(scope, "hall", parts=["east", "west"])
    assert [outcome(api.change(activity("A", id))) for id in ("east", "west", "hall", "lab")] == [
        *("applied", "resource_closed", "resource_closed", "applied")
    ]


def test_timetabler_rejects_a_booking_that_was_accepted_before_the_mirror_heard(enforcing, api, scope):
    write(scope, location("lab", closures=[MORNING]))
    assert outcome(book(api, "b", "lab")) == "pending"
    pump(scope)

    assert api.get("bookings/b").json()["last_request"]["reason"] == "resource_closed"
    assert "has been closed" in Alert.objects.get(name="booking_rejected").details["explanation"]
    assert occupied(api) == []
    assert_sound(scope)


def test_an_absent_lecturer_takes_no_new_class_and_the_reason_is_not_given_out(enforcing, api, scope):
    write(scope, activity("A", "lab"), staff("s1", closures=[MORNING | {"reason": "Surgery"}]))
    deliver(scope)

    for reply in (api.change(activity("A", "lab", staff=["s1"])), book(api, "b", "staff:s1")):
        assert reply.json()["detail"].startswith("Tutor s1 is away, ")
        assert b"Surgery" not in reply.content
    assert api.get("resources").json()["results"][-1]["closures"][0]["reason"] == ""


def test_a_term_cannot_move_its_classes_into_a_closure(mirror_only, api, scope):
    pattern = {"weeks": [3], "days": ["mon"], "start": "09:00", "minutes": 60}
    write(scope, term(), activity("A", "lab", term="spring", pattern=pattern))
    close(scope)
    assert outcome(api.change(term(first_day="2027-01-18"))) == "resource_closed"


def test_a_series_keeps_its_closed_date_until_that_date_is_cancelled(api):
    api.put("resources/den", {"name": "Den"})
    book(api, "b", "local:den", rrule=WEEKLY)
    stored = api.put("resources/den", {"name": "Den", "closures": [MORNING]}).json()["closures"]

    assert stored == [{"start": "2027-02-01T08:00:00Z", "end": "2027-02-01T12:00:00Z", "reason": "Rewiring"}]
    assert outcome(book(api, "b", "local:den", rrule=WEEKLY, version=2, title="Renamed")) == "confirmed"
    assert outcome(book(api, "c", "local:den", at=11)) == "resource_closed"
    api.delete("bookings/b", version=3)
    assert outcome(book(api, "b", "local:den", rrule=WEEKLY, version=4)) == "resource_closed"


def test_a_closure_is_stored_in_utc_however_it_is_written(mirror_only, api, scope):
    summer = {"start": "2027-06-01T00:00", "end": "2029-06-01T00:00"}
    write(scope, location("lab", closures=[summer, MORNING]))

    assert room(scope, "lab").closures[1] == {
        "start": "2027-05-31T23:00:00Z",
        "end": "2029-05-31T23:00:00Z",
        "reason": "",
    }
    assert outcome(api.change(location("lab", closures=room(scope, "lab").closures[::-1]))) == "no_op"
    for field, value in (("start", "soon"), ("end", MORNING["start"]), ("end", "9999-01-01T00:00")):
        reply = api.change(location("lab", closures=[MORNING | {field: value}]))
        assert refusal(reply) == (400, "invalid", f"changes[0].state.closures[0].{field}")


def test_a_building_is_closed_in_one_change_set_and_opened_again(enforcing, api, scope):
    write(scope, activity("A", "lab"))
    keys, before = [Key("location", "hall"), Key("location", "lab")], change_sets(scope).count()
    request = {"scope": scope, "keys": keys, "closure": Closure(**MORNING), "form_id": "f", "by": OPERATOR}

    assert add_closure(**request) == add_closure(**request)
    assert change_sets(scope).count() == before + 1
    assert room(scope, "hall").parts == ["east", "west"]
    assert outcome(api.change(activity("B", "west"))) == "resource_closed"
    assert AuditEntry.objects.get(action="closure.add").details["resources"] == [
        "location:hall",
        "location:lab",
    ]

    remove_closure(**request)
    assert outcome(api.change(activity("B", "west"))) == "applied"
    with pytest.raises(NotFound):
        add_closure(**request | {"keys": [Key("location", "nowhere")]})


def test_resource_bookings_own_rooms_are_closed_and_opened_again(api, scope):
    api.put("resources/den", {"name": "Den", "features": ["Piano"]})
    request = {"scope": scope, "ids": ["den"], "closure": Closure(**MORNING), "by": OPERATOR}
    for _ in range(2):
        own_resources.add_closure(**request)

    assert outcome(book(api, "b", "local:den")) == "resource_closed"
    assert AuditEntry.objects.filter(action="closure.add").count() == 1
    own_resources.remove_closure(**request)
    assert outcome(book(api, "b", "local:den")) == "confirmed"
    assert Resource.objects.get().features == ["Piano"]
