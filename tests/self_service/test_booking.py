"""Booking, changing and cancelling on the site. The present is 00:00 on 1 December 2026."""

from datetime import UTC, datetime

import pytest

from apps.booking.approvals.decisions import decline_request
from apps.booking.models import ApprovalRequest, Booking
from apps.core.models import AuditEntry
from tests.enforcing import pump
from tests.office.campus import closure, hall, on
from tests.rules.people import group
from tests.self_service.people import MONDAY, Person
from tests.support import activity, booking, deleted, deliver, displace, location, write

R, S, T = "location:R", "location:S", "location:T"
FIRST, SECOND, THIRD = (f"Mon {day} Feb 2027, 18:00 to 20:00" for day in (1, 8, 15))


@pytest.fixture
def held(campus, api):
    """Give what the scope's bookings hold, once all that is pending has been written."""

    def held():
        pump(campus)
        rows = (row for row in api.occupancy() if row["owner"].startswith("booking:"))
        return sorted((row["start"][5:16], row["end"][11:16], row["resource"]) for row in rows)

    return held


def page_of(person):
    pump(person.bookings.last().scope)
    return person.open(f"/book/bookings/{person.bookings.last().pk}/")


def test_a_booking_is_made_changed_and_cancelled(chess, held):
    found = chess.open("/book/", day=MONDAY, start="18:00", end="20:00")
    page = found.follow("Book Room R").press("Book the room", title="Chess night")
    assert f"{FIRST} Room R Being confirmed" in page.words
    assert held() == [("02-01T18:00", "20:00", R)]
    assert f"Chess night {FIRST} Room R Confirmed" in chess.open("/book/bookings/").words

    page_of(chess).follow(f"Change {FIRST}").press("Save the change", room=S, on="2027-02-02", end="21:00")
    assert held() == [("02-02T18:00", "21:00", S)]

    form = page_of(chess).follow("Cancel Tue 2 Feb 2027, 18:00 to 21:00")
    assert "This gives up Room S on Tue 2 Feb 2027, 18:00 to 21:00." in form.words
    form.press("Cancel the booking")
    assert held() == []
    assert "no bookings coming up" in chess.open("/book/bookings/").words
    assert "Room S Cancelled" in chess.open("/book/bookings/", show="past").words
    assert {each.actor for each in AuditEntry.objects.filter(action__startswith="booking.")} == {
        f"Account {chess.user.pk}"
    }


def test_a_form_that_is_sent_twice_is_carried_out_once(chess, held):
    form = chess.form_for(R)
    form.press("Book the room", title="Chess")
    assert "It was carried out once" in form.press("Book the room", title="Chess").words
    form = page_of(chess).follow(f"Change {FIRST}")
    form.press("Save the change", title="Go")

    assert "It was carried out once" in form.press("Save the change", title="Go").words
    assert [each.version for each in chess.bookings] == [2]


def test_a_form_that_is_left_alone_or_is_out_of_date_changes_nothing(chess, api):
    chess.book(R, setup_minutes=15)
    form = page_of(chess).follow(f"Change {FIRST}")
    assert "Nothing was changed" in form.press("Save the change").words

    api.patch(f"bookings/{chess.bookings.get().key}", {"version": 2, "title": "Renamed"})

    assert "It has changed since this form was opened" in form.press("Save the change", room=S).words
    assert chess.bookings.get().resources == [R]


def test_a_refusal_names_teaching_and_offers_rooms_that_the_rules_allow(campus, chess, held):
    write(campus, activity("A", "R", name="Optics", at=on("02-01", "19:00", "21:00")))
    deliver(campus)
    group(campus, T, longest_minutes=60)

    page = chess.book(R)

    assert "so nothing was booked. Optics has Room R, Mon 1 Feb 2027, 19:00 to 21:00." in page.words
    assert [label for label in page.buttons if "instead" in label] == ["Book Room S instead"]
    page.press("Book Room S instead")
    assert held() == [("02-01T18:00", "20:00", S)]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ({"on": "2027-02-07", "start": "03:00", "end": "04:00"}, "“Opening hours”, a standard rule"),
        ({"on": "2019-02-01"}, "Time that has passed cannot be booked."),
        ({"end_day": "2028-01-31"}, "“Longest booking”"),
        ({"repeat": "weekly", "ends": "until", "until": "2028-06-01"}, "“How far ahead”"),
        ({"end": "17:00"}, "The end must be after the start. If it runs past midnight"),
        ({"end_day": "2027-01-01"}, "To: "),
        ({"on": "soon"}, "Date: Enter a valid date."),
        ({"start": ""}, "From: This field is required."),
        ({"repeat": "weekly", "ends": "until"}, "Give the last day"),
        ({"repeat": "rule", "rrule": "FREQ=DAILY;COUNT=2"}, "Select a valid choice."),
        ({"setup_minutes": "-5"}, "Set-up minutes: "),
        ({"version": "x"}, "Part of the form was lost."),
    ],
)
def test_a_refusal_says_why_and_keeps_what_was_typed(chess, typed, words):
    page = chess.book(R, **typed)

    assert words in page.words
    assert "Is this what you mean" not in page.words
    assert page.values["title"] == ["Chess night"]
    assert not Booking.objects.exists()


def test_a_booking_may_run_to_midnight_or_past_it(campus, chess, held):
    group(campus, R, hours={"mon": [8 * 60, 26 * 60], "tue": [8 * 60, 24 * 60]})

    chess.book(R, on="2027-02-02", start="22:00", end="00:00")
    assert (
        "Nothing was changed"
        in page_of(chess).follow("Change Tue 2 Feb 2027, 22:00 to 24:00").press("Save the change").words
    )
    chess.book(R, start="22:00", end="01:00", end_day="2027-02-02")

    assert held() == [("02-01T22:00", "01:00", R), ("02-02T22:00", "00:00", R)]
    assert chess.open(f"/book/bookings/{chess.bookings.last().pk}/change/").values["end_day"] == [
        "2027-02-02"
    ]


def test_a_time_that_the_clocks_repeat_is_asked_about_though_a_link_gave_it(campus, chess, held):
    group(campus, R, hours={"sun": [0, 1440]})

    asking = chess.book(R, "01:30", "03:00", "2027-10-31")
    assert "01:30 comes twice" in asking.words
    asking.press("Yes, book it", start_fold="1")

    assert held() == [("10-31T01:30", "03:00", R)]


def test_a_series_is_shown_first_and_leaves_out_only_what_was_agreed(campus, chess, choir, held):
    choir.book(R, on="2027-02-08", title="Rehearsal")

    shown = chess.book(R, repeat="weekly", ends="count", count=3)
    assert "3 dates: 2 free and 1 not free." in shown.words
    assert not chess.bookings
    shown.press("Book the other 2")

    assert f"{SECOND} Room R Left out When you asked: Another booking has Room R" in page_of(chess).words
    page_of(chess).follow(f"Book {SECOND}").press("Book Room S instead")
    assert ("02-08T18:00", "20:00", S) in held()


def test_a_series_changes_by_one_date_from_a_date_on_or_as_a_whole(chess, held):
    chess.book_weekly(R)

    page_of(chess).follow(f"Change {FIRST}").press("Save the change", room=T)
    page_of(chess).follow(f"Change {THIRD}").follow("From this date on").press("Save the change", end="19:00")
    assert held() == [("02-01T18:00", "20:00", T), ("02-08T18:00", "20:00", R), ("02-15T18:00", "19:00", R)]

    page_of(chess).follow(f"Cancel {FIRST}").press("Cancel this date")
    assert len(held()) == 2
    assert "1 more date" in chess.open("/book/bookings/").words
    page_of(chess).follow("Cancel all dates").press("Cancel the booking")
    assert held() == []


def test_past_dates_have_no_buttons_and_stay_when_the_rest_is_cancelled(chess, held, calendar_clock):
    chess.book_weekly(R)
    calendar_clock.time = datetime(2027, 2, 2, tzinfo=UTC)

    assert f"Change {FIRST}" not in page_of(chess).links
    page_of(chess).follow("Cancel all dates").press("Cancel the booking")

    assert held() == [("02-01T18:00", "20:00", R)]


def test_no_address_opens_a_form_for_a_date_that_is_over(chess, held, calendar_clock):
    chess.book(S)
    chess.book_weekly(R, 2)
    before, (single, series) = held(), (f"/book/bookings/{each.pk}" for each in chess.bookings)
    calendar_clock.time = datetime(2027, 2, 1, 19, 59, tzinfo=UTC)
    left_open = chess.open(f"{series}/dates/{MONDAY}/cancel/").press("Cancel this date")
    calendar_clock.time = datetime(2027, 2, 1, 20, tzinfo=UTC)

    forms = (
        f"{single}/change/",
        f"{single}/cancel/",
        *(f"{series}/dates/{MONDAY}/{to}" for to in ("", "cancel/")),
    )
    for page in (*map(chess.open, forms), left_open.press("Yes, cancel it")):
        assert "That date is over, so only the booking office can change or cancel it." in page.words
    assert held() == before


TROUBLES = {
    "Displaced": lambda scope: displace(scope, activity("A", "R", at=on("02-01", "17:00", "19:00"))),
    "Room closed": lambda scope: write(
        scope, location("R", capacity=30, closures=[closure("02-01T00:00", "02-02T00:00")])
    ),
    "No room": lambda scope: write(scope, deleted("location", "R")),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_date_that_needs_a_room_says_so_and_is_offered_one(campus, chess, held, trouble):
    chess.book_weekly(R, 2)
    pump(campus)
    TROUBLES[trouble](campus)
    pump(campus)

    assert chess.open("/book/bookings/").words.split("Put your")[0].strip().endswith(trouble)
    page_of(chess).follow(f"Find another room for {FIRST}").press("Book Room S instead")

    assert held()[0] == ("02-01T18:00", "20:00", S)
    assert f"{FIRST} Room S Confirmed" in page_of(chess).words


def test_what_the_office_booked_for_an_address_is_that_persons_and_keeps_its_tutor(campus, chess, api, held):
    api.put(
        "bookings/b",
        booking(R, "staff:1", at=on("02-01", "18:00", "20:00"), organiser={"email": "Chess@example.org"}),
    )

    form = page_of(chess).follow(f"Change {FIRST}")
    assert "It also uses Tutor 1." in form.words
    form.press("Save the change", room=S, organiser="Somebody else", email="else@example.org")

    assert [row[2] for row in held()] == [S, "staff:1"]
    assert chess.bookings.get().key == "b"

    displace(campus, activity("A", "S", at=on("02-01", "18:00", "19:00")))
    pump(campus)
    offers = page_of(chess).follow(f"Find another room for {FIRST}")
    assert "This field is required" in chess.client.post(offers.address, {"version": 4}).text
    offers.press("Book Room T instead")
    assert [row[2] for row in held()] == [T, "staff:1"]


def test_a_room_of_resource_bookings_own_is_confirmed_at_once(chess, api):
    api.put("resources/hut", {"name": "Hut", "capacity": 8})
    api.put("resources/van", {"name": "Van"})

    assert "Your booking is confirmed." in chess.book("local:hut").words
    assert chess.form_for("local:van").status == chess.form_for("staff:1").status == 404


def test_a_request_is_withdrawn_or_once_declined_is_offered_another_room(campus, chess, choir, held):
    group(campus, R, approvers=[choir])
    asked = chess.book(R)
    assert "Awaiting approval" in asked.words
    assert "Chess night Mon 1 Feb 2027, 18:00 to 20:00 Room R Awaiting" in chess.open("/book/bookings/").words
    assert "Withdrawn" in asked.press("Withdraw the request").words

    asked = chess.book(R, repeat="weekly", ends="count", count=2, clear_minutes=30).press("Request 2 dates")
    decline_request(request=ApprovalRequest.objects.latest("pk"), user=choir.user, reason="Exams")
    assert "It was declined" in asked.press("Withdraw the request").words
    declined = chess.open(asked.address)
    assert "reason: “Exams”" in declined.words
    declined.follow("Book Room S").press("Book the room").press("Book 2 dates")

    assert held() == [("02-01T18:00", "20:30", S), ("02-08T18:00", "20:30", S)]


def test_a_form_books_in_the_scope_that_it_was_opened_in(campus, make_scope, api_for):
    other = make_scope()
    for scope in (campus, other):
        api_for(scope).put("resources/hut", {"name": "Hut", "capacity": 8})
    person = Person(campus, "Chess Society", also=[other])
    person.open("/book/", scope=campus.key)
    form = person.form_for("local:hut")

    person.open("/book/", scope=other.key)
    form.press("Book the room", title="Chess")

    assert person.bookings.get().scope == campus


def test_a_declined_half_is_not_offered_the_hall_that_it_is_part_of(campus, chess, choir):
    write(campus, *hall())
    deliver(campus)
    group(campus, "location:hall", approvers=[choir])
    asked = chess.book("location:east")
    decline_request(request=ApprovalRequest.objects.get(), user=choir.user, reason="Exams")

    offers = [label for label in chess.open(asked.address).links if label.startswith("Request")]

    assert offers == ["Request Room west"]
