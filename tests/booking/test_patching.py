"""Changing only a part of a series, and cancelling it from a date on."""

from datetime import date

import pytest

from apps.booking.aggregate import wanted_by
from apps.booking.bodies import BookingPatch, Cancellation
from apps.booking.models import BookingRequest
from apps.booking.planning.previews import preview_booking
from apps.core.models import Alert
from tests.booking.campus import at
from tests.enforcing import commands, pump
from tests.office.campus import closure
from tests.shared_bookings.tools import assert_sound
from tests.support import activity, deleted, deliver, displace, location, refusal, stored_rows, write

WEDNESDAYS = "FREQ=WEEKLY;BYDAY=WE;COUNT=4"


def last_wanted():
    return [f"{day:%m-%d}" for day in sorted(wanted_by(BookingRequest.objects.latest("pk")))]


def preview(campus, body):
    rows = stored_rows()
    dates = preview_booking(scope=campus.scope, key="b", body=body)
    assert stored_rows() == rows
    return dates


def test_a_date_keeps_its_own_room_or_time_and_takes_a_new_lecturer_and_title(timetabled):
    campus = timetabled
    campus.book(campus.A, "staff:1")
    campus.change("02-11", resources=[campus.B, "staff:1"])
    campus.change("02-18", **at("02-19", 14))

    status = campus.patch(title="Chess", resources=[campus.A, "staff:2"])

    assert campus.held() == ["02-04 09:00 2A", "02-11 09:00 2B", "02-19 14:00 2A", "02-25 09:00 2A"]
    assert {each["title"] for each in status["occurrences"]} == {"Chess"}


def test_a_cancelled_thursday_is_a_cancelled_wednesday_and_the_preview_says_so(campus):
    campus.book()
    campus.cancel("02-11")
    campus.change("02-18", resources=[campus.B])
    campus.take(campus.A, "02-24")

    dates = preview(campus, BookingPatch(4, **at("02-03")))
    assert [(each.day.day, each.fate, each.was.day, each.own, each.is_blocked) for each in dates] == [
        (3, "moved", 4, [], False),
        (10, "stays_cancelled", 11, [], False),
        (17, "own_change", 18, ["resources"], False),
        (24, "moved", 25, [], True),
    ]

    status = campus.patch(**at("02-03", 11))
    assert campus.held() == ["02-03 11:00 A", "02-17 11:00 B", "02-24 11:00 A"]
    assert (status["occurrences"][1]["id"], status["occurrences"][1]["status"]) == ("2027-02-10", "cancelled")
    campus.book(version=5, **at("02-03", 12))
    assert campus.held() == ["02-03 12:00 A", "02-17 12:00 A", "02-24 12:00 A"]


@pytest.mark.parametrize(
    ("since", "change", "later"),
    [
        ("02-15", {"rrule": WEDNESDAYS}, ["02-17 09:00", "02-24 09:00"]),
        ("02-18", at("02-17"), ["02-17 09:00", "02-24 09:00"]),
        ("02-18", at("02-04", 14), ["02-18 14:00", "02-25 14:00"]),
        ("02-18", {"start": "2027-02-19T14:00"}, ["02-19 14:00", "02-26 14:00"]),
        ("02-18", {"rrule": "FREQ=WEEKLY;COUNT=3"}, ["02-18 09:00"]),
        (
            "02-18",
            {"rrule": "FREQ=DAILY;COUNT=3", **at("02-18")},
            ["02-18 09:00", "02-19 09:00", "02-20 09:00"],
        ),
        ("02-18", {"rrule": "FREQ=WEEKLY;BYDAY=FR;UNTIL=20270220"}, ["02-19 09:00"]),
        ("02-18", {"rrule": "FREQ=WEEKLY;INTERVAL=2;COUNT=4"}, ["02-18 09:00", "03-04 09:00"]),
        ("02-18", {"rrule": None, **at("02-20")}, ["02-20 09:00"]),
    ],
)
def test_earlier_dates_stay_through_new_times_and_through_later_patches(timetabled, since, change, later):
    campus, earlier = timetabled, ["02-04 09:00 A", "02-11 09:00 A"]
    campus.book()

    status = campus.patch(since, resources=[campus.B], **change)
    assert min(last_wanted()) > "02-11"
    assert campus.held() == earlier + [f"{each} B" for each in later]

    campus.patch(title="Chess", rrule=status["rrule"])
    assert campus.held() == earlier + [f"{each} B" for each in later]
    campus.patch(resources=[campus.B, "staff:1"])
    assert campus.held() == ["02-04 09:00 1A", "02-11 09:00 1A", *(f"{each} 1B" for each in later)]
    assert_sound(campus.scope)


def test_an_end_alone_lengthens_the_dates(campus):
    campus.book()
    status = campus.patch("02-18", end="2027-02-18T12:00")
    assert [each["end"][11:16] for each in status["occurrences"]] == ["10:00", "10:00", "12:00", "12:00"]


def test_only_dates_that_change_travel_so_an_archived_room_or_a_closure_refuses_nothing(timetabled):
    campus = timetabled
    campus.book()
    campus.change("02-11", resources=[campus.B])
    campus.set_room("B", archived=True)
    campus.set_room("A", closures=[closure("02-04T00:00", "02-05T00:00")])

    campus.patch(rrule="FREQ=WEEKLY;COUNT=5")
    assert last_wanted() == ["03-04"]
    campus.patch("02-18", **at("02-18", 14))
    assert last_wanted() == ["02-18", "02-25", "03-04"]
    campus.patch(title="Chess")
    campus.change("02-11", title="Final")
    sent = commands(campus.scope).count()
    assert campus.ask_patch(title="Chess").status_code == 200
    assert commands(campus.scope).count() == sent

    campus.set_room("A", archived=True)
    assert refusal(campus.ask_patch(rrule="FREQ=WEEKLY;COUNT=9")) == (400, "invalid", "resources")


def test_a_patch_that_timetabler_rejects_leaves_all_as_it_was(timetabled):
    campus = timetabled
    before = campus.book(organiser={"name": "Chess Society"})
    change = {
        "title": "New",
        "setup_minutes": 10,
        "organiser": {"name": "Go Society"},
        "skip": ["2027-02-24"],
    }
    assert campus.ask_patch("02-11", **change | at("02-10")).status_code == 202
    write(campus.scope, location("A", closures=[closure("02-10T00:00", "02-11T00:00")]))
    pump(campus.scope)

    after = campus.status()
    assert after["last_request"]["reason"] == "resource_closed"
    assert after | {"version": 1, "last_request": before["last_request"]} == before
    campus.patch("02-25", title="Final")
    assert Alert.objects.filter(name="booking_rejected", resolved_at=None).exists()


def test_a_patch_on_top_of_an_open_one_holds_its_dates_too(timetabled):
    campus = timetabled
    campus.book()
    campus.ask_patch(resources=[campus.B])
    campus.ask_patch("02-25", title="Final")
    assert last_wanted() == ["02-04", "02-11", "02-18", "02-25"]
    pump(campus.scope)
    assert {each[-1] for each in campus.held()} == {"B"}


def test_a_displaced_date_says_why_and_stays_cancelled(timetabled):
    campus = timetabled
    campus.book()
    displace(campus.scope, activity("exam", "A", at=tuple(at("02-11").values())))
    deliver(campus.scope)

    lost = campus.patch(resources=[campus.B])["occurrences"][1]

    assert (lost["status"], lost["reason"], lost["taken_by"]) == ("cancelled", "displaced", "activity:exam")
    assert campus.held() == ["02-04 09:00 B", "02-18 09:00 B", "02-25 09:00 B"]
    assert "reason" not in campus.change("02-11", resources=[campus.C])["occurrences"][1]


def test_dates_whose_room_was_deleted_take_a_title_and_then_a_room(timetabled):
    campus = timetabled
    campus.book(campus.A, "staff:1")
    write(campus.scope, deleted("location", "A"))
    deliver(campus.scope)

    campus.patch(title="Chess")
    status = campus.patch("02-18", resources=[campus.B, "staff:1"])

    assert campus.held() == ["02-04 09:00 1", "02-11 09:00 1", "02-18 09:00 1B", "02-25 09:00 1B"]
    assert [each.get("reason") for each in status["occurrences"]] == ["room_lost", "room_lost", None, None]


def test_cancelling_from_a_date_keeps_the_earlier_ones_and_outlasts_patches(campus):
    campus.book()
    dates = preview(campus, Cancellation(2, date(2027, 2, 15)))
    assert [each.fate for each in dates] == ["kept", "kept", "dropped", "dropped"]

    status = campus.cancel_from("02-15")
    assert [each["status"] for each in status["occurrences"]] == ["confirmed"] * 2 + ["cancelled"] * 2
    assert campus.api.delete("bookings/b", version=2, **{"from": "2027-02-15"}).json() == status
    assert refusal(campus.api.delete("bookings/b", version=2))[1] == "stale_version"

    campus.patch(rrule="FREQ=WEEKLY;BYDAY=TH,FR;UNTIL=20270228")
    assert [each[:5] for each in campus.held()] == ["02-04", "02-05", "02-11", "02-12"]
    assert campus.cancel_from("01-01")["status"] == "cancelled"


def test_dates_cancelled_from_one_on_come_back_when_asked_and_stay_through_a_put(campus):
    campus.book()
    campus.cancel("02-18")
    campus.cancel_from("02-11")
    campus.patch("02-25", bring_back=True)
    assert [each[:5] for each in campus.held()] == ["02-04", "02-25"]
    campus.patch(bring_back=True)
    campus.book(campus.B, version=6)
    assert campus.held() == ["02-04 09:00 B", "02-11 09:00 B", "02-25 09:00 B"]


def test_a_single_booking_is_patched_as_it_now_stands_and_comes_back_when_moved(campus):
    campus.book(rrule=None)
    campus.change("02-04", resources=[campus.B], **at("02-05", 14))
    campus.patch(title="Chess")
    assert campus.held() == ["02-05 14:00 B"]
    campus.patch(start="2027-02-08T16:00", resources=[campus.C])
    assert campus.held() == ["02-08 16:00 C"]

    campus.cancel("02-08")
    assert campus.patch(title="Go")["status"] == "cancelled"
    campus.patch(resources=[campus.A])
    campus.patch(rrule="FREQ=DAILY;COUNT=2")
    assert campus.held() == ["02-08 16:00 A", "02-09 16:00 A"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"from": "2027-03-01", "title": "Late"}, "from"),
        ({"from": "2027-03-01", **at("03-04")}, "from"),
        ({"from": "soon"}, "from"),
        ({"title": None}, "title"),
        ({"room": "A"}, "room"),
        ({"end": "2027-02-04T08:00"}, "end"),
        ({"rrule": "FREQ=WEEKLY"}, "rrule"),
        ({"from": "2027-02-18", "rrule": "FREQ=WEEKLY;UNTIL=20270212"}, "rrule"),
        ({"resources": ["location:Z"]}, "resources[0]"),
        ({"setup_minutes": -1}, "setup_minutes"),
        ({"skip": [f"2027-02-{day:02}" for day in range(1, 29)]}, "skip"),
        ({"organiser": {"email": "nobody"}}, "organiser.email"),
    ],
)
def test_a_bad_patch_names_its_field_and_changes_nothing(timetabled, change, field):
    timetabled.book()
    rows = [row for row in stored_rows() if row[0].startswith(("booking", "ledger"))]
    assert refusal(timetabled.ask_patch(**change)) == (400, "invalid", field)
    assert [row for row in stored_rows() if row[0].startswith(("booking", "ledger"))] == rows


def test_a_patch_makes_no_booking(api):
    assert api.patch("bookings/none", {"version": 1, "title": "New"}).status_code == 404
