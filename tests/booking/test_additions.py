"""Skipped dates, organisers, set-up and clear-down, and what a refusal offers."""

from datetime import UTC, date, datetime

import msgspec
import pytest
from icalendar import Calendar

from apps.booking.bodies import BookingBody
from apps.booking.calendars.feeds import calendar_of
from apps.booking.models import Resource
from apps.booking.occupancy.week import week_of
from apps.booking.planning.previews import preview_booking
from tests.booking.campus import at
from tests.enforcing import commands, pump, send
from tests.office.campus import closure, hall
from tests.shared_bookings.tools import TOO_LONG, sweep
from tests.support import activity, booking, deliver, displace, location, refusal, staff, stored_rows, write

ORGANISER = {"name": "Chess Society", "email": "chess@example.org"}


def skipped(status):
    return [(each["date"][5:], each["reason"], each["kept"]) for each in status.get("skipped", ())]


def test_skipped_dates_are_not_booked_until_they_are_asked_for(campus):
    status = campus.book(skip=["2027-02-11", "2027-02-18", "2027-12-25"])
    assert [each["id"][5:] for each in status["occurrences"]] == ["02-04", "02-25"]
    assert skipped(status) == [("02-11", "asked", False), ("02-18", "asked", False)]

    assert skipped(campus.change("02-11", **at("02-12"))) == [("02-18", "asked", False)]
    campus.patch(title="Chess")
    assert campus.held() == ["02-04 09:00 A", "02-12 09:00 A", "02-25 09:00 A"]
    campus.patch(skip=["2027-02-25"])
    assert campus.held() == ["02-04 09:00 A", "02-12 09:00 A", "02-18 09:00 A"]


def test_the_free_dates_are_booked_and_the_reply_says_why_the_others_were_not(campus):
    campus.take(campus.A, "02-11")
    campus.set_room("A", closures=[closure("02-18T00:00", "02-19T00:00")])
    assert refusal(campus.ask())[0] == 409

    status = campus.book(on_clash="skip")

    assert campus.held() == ["02-04 09:00 A", "02-25 09:00 A"]
    assert skipped(status) == [("02-11", "resource_conflict", False), ("02-18", "resource_closed", False)]
    taken, closed = status["skipped"]
    assert taken["conflicts"] == [row for row in campus.api.occupancy() if "other" in row["owner"]]
    assert closed["closures"][0]["resource"] == campus.A
    campus.set_room("A")
    assert campus.ask(on_clash="skip").json() == status
    assert refusal(campus.ask())[1] == "stale_version"


def test_a_series_with_no_free_date_is_refused_with_other_rooms(campus):
    campus.book(key="other")
    reply = campus.ask(on_clash="skip")
    assert refusal(reply)[1] == "resource_conflict"
    assert (reply.json()["cause"], [room["id"] for room in reply.json()["free_rooms"]]) == (
        "room",
        [campus.B, campus.C],
    )
    assert campus.api.get("bookings/b").status_code == 404


def test_own_resources_with_only_a_name_stand_in_for_each_other_unless_a_room_is_asked_for(api):
    for id, state in {"chapel": {}, "den": {}, "attic": {"capacity": 9}}.items():
        api.put(f"resources/{id}", {"name": id, **state})
    api.put("bookings/a", booking("local:chapel"))

    def offered(*resources):
        problem = api.put("bookings/b", booking(*resources)).json()
        return problem["cause"], [room["name"] for room in problem["free_rooms"]]

    assert offered("local:chapel") == ("room", ["den", "attic"])
    assert offered("local:chapel", "local:attic") == ("other", [])


def test_more_clashes_than_a_refusal_names_are_all_skipped(timetabled):
    timetabled.book(key="other", rrule="FREQ=DAILY;COUNT=120")
    status = timetabled.book(on_clash="skip", rrule="FREQ=DAILY;COUNT=122")
    assert (len(status["skipped"]), len(status["occurrences"])) == (120, 2)


@pytest.mark.parametrize("first", ["02-04", "02-03"])
def test_a_date_that_cannot_move_keeps_what_it_holds(campus, first):
    campus.book()
    blocked = f"02-{int(first[3:]) + 7}"
    campus.take(campus.B, blocked, 14)

    status = campus.patch(resources=[campus.B], setup_minutes=30, on_clash="skip", **at(first, 14))

    assert campus.held()[:2] == [f"{first} 13:30 B", "02-11 09:00 A"]
    assert skipped(status) == [(blocked, "resource_conflict", True)]
    assert campus.patch(title="Chess")["occurrences"][1]["start"] == "2027-02-11T09:00:00Z"


def test_a_preview_sees_through_parts_before_any_cutover(scope):
    write(scope, *hall(), activity("A", "hall", at=tuple(at("02-11").values())))
    deliver(scope)
    body = booking("location:east", rrule="FREQ=WEEKLY;COUNT=3", skip=["2027-02-18"], **at("02-04"))

    dates = preview_booking(scope=scope, key="b", body=msgspec.convert(body, BookingBody))

    assert [(each.fate, [(row.owner, row.resource) for row in each.conflicts]) for each in dates] == [
        ("new", []),
        ("new", [("activity:A", "location:hall")]),
        ("skipped", []),
    ]


def test_an_organiser_is_in_one_table_and_changes_with_no_trip(campus):
    assert campus.book(organiser=ORGANISER)["organiser"] == ORGANISER
    assert campus.ask(organiser=ORGANISER).status_code == 200
    assert refusal(campus.ask(organiser={"name": "Go Society"}))[1] == "stale_version"
    assert campus.book(version=2)["organiser"] == ORGANISER
    sent = commands(campus.scope).count()

    changed = campus.ask_patch(organiser=ORGANISER | {"name": "Chess Club"})

    assert (changed.status_code, changed.json()["organiser"]["name"]) == (200, "Chess Club")
    assert commands(campus.scope).count() == sent
    traces = ("Chess", "chess@", b"Chess".hex(), b"chess@".hex())
    assert {table for table, row in stored_rows() if any(map(row.count, traces))} == {"booking_organiser"}
    assert "organiser" not in campus.patch(organiser=None)


def test_minutes_widen_what_is_claimed_and_the_event_is_shown_inside(campus):
    status = campus.book(rrule=None, setup_minutes=30, clear_minutes=15)

    [row], [event] = campus.api.occupancy(), status["occurrences"]
    assert (row["start"], row["end"]) == ("2027-02-04T08:30:00Z", "2027-02-04T10:15:00Z")
    assert (row["start"], row["end"]) == (event["claimed_start"], event["claimed_end"])
    assert (event["start"], event["end"]) == ("2027-02-04T09:00:00Z", "2027-02-04T10:00:00Z")
    assert (status["start"], status["setup_minutes"], status["clear_minutes"]) == (event["start"], 30, 15)
    assert refusal(campus.ask(key="next", **at("02-04", 10)))[1] == "resource_conflict"
    room = Resource.objects.get(key=campus.A)
    [block] = week_of(room, date(2027, 2, 1)).blocks
    assert block.times == "09:00\N{EN DASH}10:00 (booked 08:30\N{EN DASH}10:15)"
    [shown] = Calendar.from_ical(calendar_of(campus.scope, room, datetime(2027, 2, 1, tzinfo=UTC))).events
    assert (f"{shown.start:%H:%M}", "09:00 to 10:00" in shown["DESCRIPTION"]) == ("08:30", True)


@pytest.mark.parametrize("rule", [None, "FREQ=WEEKLY;COUNT=1"])
@pytest.mark.parametrize(("until", "own"), [("15:15", ("14:00", "15:00")), ("14:00", ("13:30", "14:00"))])
def test_the_event_moves_inside_an_edit_made_in_timetabler(timetabled, rule, until, own):
    timetabled.book(rrule=rule, setup_minutes=30, clear_minutes=15)
    moved = ("2027-02-04T13:30", f"2027-02-04T{until}")
    write(timetabled.scope, activity("booking:b/2027-02-04", "A", at=moved))
    deliver(timetabled.scope)

    for status in (timetabled.status(), timetabled.patch(title="Chess")):
        [event] = status["occurrences"]
        assert (event["start"][11:16], event["end"][11:16]) == own
    assert timetabled.held() == ["02-04 13:30 A"]


def own_times(status):
    return [f"{each['start'][11:16]} {each['end'][11:16]}" for each in status["occurrences"]]


@pytest.mark.parametrize("rule", [None, "FREQ=WEEKLY;COUNT=1"])
def test_minutes_that_an_edit_in_timetabler_turns_down_leave_no_trace(timetabled, rule):
    timetabled.book(rrule=rule)
    timetabled.ask_patch(setup_minutes=30)
    write(timetabled.scope, activity("booking:b/2027-02-04", "A", at=tuple(at("02-04", 14).values())))
    deliver(timetabled.scope)
    pump(timetabled.scope)

    status = timetabled.status()
    assert (own_times(status), "setup_minutes" in status) == (["14:00 15:00"], False)


def test_a_date_that_is_moved_on_top_of_new_minutes_keeps_its_own_time_if_they_are_voided(timetabled):
    timetabled.book(rrule="FREQ=WEEKLY;COUNT=2")
    timetabled.ask_patch(setup_minutes=30)
    timetabled.api.put("bookings/b/occurrences/2027-02-11", {"version": 3, **at("02-11", 14)})
    send(timetabled.scope, commands(timetabled.scope).last())
    deliver(timetabled.scope)
    sweep(timetabled.scope, after_seconds=TOO_LONG)

    assert own_times(timetabled.status()) == ["09:00 10:00", "14:00 15:00"]


@pytest.mark.parametrize("displaced", ["first", "meanwhile"])
def test_a_displaced_date_keeps_its_own_time_through_a_change_of_minutes(timetabled, displaced):
    campus, exam = timetabled, activity("exam", "A", at=tuple(at("02-11").values()))
    campus.book(rrule="FREQ=WEEKLY;COUNT=2", setup_minutes=10)
    displace(campus.scope, exam)
    if displaced == "meanwhile":  # This side has yet to hear of it.
        assert campus.ask_patch(setup_minutes=30, resources=[campus.C]).status_code == 202
    deliver(campus.scope)
    pump(campus.scope)
    if displaced == "first":
        campus.patch(setup_minutes=30)

    assert own_times(campus.status()) == ["09:00 10:00"] * 2
    assert own_times(campus.change("02-11", resources=[campus.B])) == ["09:00 10:00"] * 2
    assert campus.held()[1] == f"02-11 08:{30 if displaced == 'first' else 50} B"


@pytest.mark.parametrize("midnight", ["T24:00", "T24:00:00", " 24:00", "T24:00:00.000Z", "T2400+00:00"])
def test_24_00_is_the_next_midnight_wherever_a_time_is_read(timetabled, midnight):
    api, end, expected = timetabled.api, f"2027-02-04{midnight}", "2027-02-05T00:00:00Z"
    assert timetabled.book(end=end)["end"] == expected
    assert api.change(activity("late", "B", at=("2027-02-04T23:00", end))).status_code == 200
    timetabled.set_room("C", closures=[{"start": "2027-02-04T23:00", "end": end, "reason": ""}])

    assert [row["end"] for row in api.occupancy(to=end)] == [expected] * 2
    assert api.get("free-rooms", **{"from": "2027-02-04T23:59", "to": end}).json()["results"] == []
    assert len(api.occupancy(to=f"9999-12-31{midnight}")) == 5


def test_no_time_is_later_than_24_00(timetabled):
    assert refusal(timetabled.ask(end="2027-02-04T24:01")) == (400, "invalid", "end")


def test_whole_days_across_a_clock_change_do_not_clash_with_each_other(campus):
    status = campus.book(start="2027-03-27T00:00", end="2027-03-27T24:00", rrule="FREQ=DAILY;COUNT=3")
    assert [each["end"][5:16] for each in status["occurrences"]] == [
        "03-28T00:00",
        "03-28T23:00",
        "03-29T23:00",
    ]


@pytest.mark.parametrize("room_is", ["taken", "closed"])
@pytest.mark.parametrize("tutor_is", ["taken", "away"])
def test_no_room_is_offered_when_the_lecturer_is_not_free_either(timetabled, room_is, tutor_is):
    campus, shut = timetabled, [closure("02-11T00:00", "02-12T00:00")]
    campus.take(campus.A, "02-04") if room_is == "taken" else campus.set_room("A", closures=shut)
    busy = activity("class", staff=["1"], at=tuple(at("02-18").values()))
    write(campus.scope, busy if tutor_is == "taken" else staff("1", closures=shut))
    deliver(campus.scope)

    problem = campus.ask(campus.A, "staff:1").json()

    assert (problem["status"], problem["cause"], problem["free_rooms"]) == (409, "person", [])
    assert campus.ask(campus.A, "staff:2").json()["cause"] == "room"


@pytest.mark.parametrize("on_clash", ["refuse", "skip"])
def test_a_series_that_overlaps_itself_is_told_so(campus, on_clash):
    problem = campus.ask(end="2027-02-05T10:00", rrule="FREQ=DAILY;COUNT=3", on_clash=on_clash).json()
    assert (problem["code"], problem["cause"], problem["free_rooms"]) == ("resource_conflict", "itself", [])
    assert "overlap each other" in problem["detail"]


def test_a_search_lists_rooms_of_unknown_size_apart_on_each_page(api, scope):
    sizes = {"a": None, "b": 40, "c": None, "d": 40, "e": None, "f": 10}
    write(scope, *(location(id, capacity=size) for id, size in sizes.items()))
    deliver(scope)

    first = api.get(
        "free-rooms", capacity=30, limit=1, **{"from": "2027-02-01T09:00", "to": "2027-02-01T10:00"}
    ).json()
    pages = first, api.client.get(first["next"]).json()

    assert [[room["id"][-1] for room in page["results"]] for page in pages] == [["b"], ["d"]]
    assert [[room["id"][-1] for room in page["unknown_size"]] for page in pages] == [["a"], ["c", "e"]]
