"""Finding a room, and a building's day. The present is 00:00 on 1 December 2026."""

import re
from datetime import UTC, datetime

import pytest

from apps.booking.models import Opening
from tests.enforcing import pump
from tests.office.campus import closure, hall, on
from tests.rules.people import group
from tests.self_service.people import MONDAY
from tests.support import activity, booking, deliver, location, recorded_sql, write

R, S, T = "location:R", "location:S", "location:T"


def find(person, **query):
    return person.open("/book/", **{"day": MONDAY, "start": "18:00", "end": "20:00"} | query)


def offered(page):
    return [label for label in page.links if label.startswith(("Book ", "Request "))]


def stretches(page, room):
    listed = re.search(rf'<ul class="stretches" aria-label="{room}">(.*?)</ul>', page.html, re.S)[1]
    listed = re.sub(r'<span class="unseen">.*?</span>', "", listed).replace("\N{EN DASH}", "-")
    return [re.sub("<.*?>", "", each) for each in re.findall("<li.*?</li>", listed)]


@pytest.mark.parametrize(
    ("needs", "rooms"),
    [({}, "TRS"), ({"capacity": 30}, "RS"), ({"building": "main"}, "RS"), ({"feature": "piano"}, "R")],
)
def test_the_smallest_free_room_that_will_do_comes_first(chess, needs, rooms):
    assert offered(find(chess, **needs)) == [f"Book Room {room}" for room in rooms]


def test_a_search_leaves_out_what_is_taken_and_says_why_a_free_room_cannot_be_had(campus, chess, choir):
    write(campus, activity("A", "R", at=on("02-01", "19:00", "21:00")))
    deliver(campus)
    group(campus, S, approvers=[choir])
    group(campus, T, name="Studios", longest_minutes=60)

    page = find(chess)

    assert offered(page) == ["Request Room S"]
    assert (
        "at most 1 hour, with set-up and clear-down (“Longest booking”, a rule of Studios). Room T"
        in page.words
    )


def test_a_room_that_is_not_open_to_bookings_is_never_offered(chess):
    Opening.objects.update(pattern=T)

    assert offered(find(chess)) == ["Book Room T"]
    assert "The room is not open to bookings. Room R, Room S" in find(chess).words
    assert "The room is not open to bookings." in chess.book(R).words
    assert not chess.bookings


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"end": "17:00"}, "The end must be after the start."),
        ({"day": "2027-02-30"}, "Enter a valid date."),
        ({"day": "9999-12-31", "end": "00:00"}, "Date: "),
        ({"start": "25:00"}, "Enter a valid time."),
        ({"building": "Nowhere\0"}, "No room is in a building called"),
        ({"day": "2027-03-28", "start": "01:30", "end": "02:30"}, "The clocks go forward then"),
    ],
)
def test_a_search_that_cannot_be_read_says_why_and_lists_nothing(chess, query, words):
    page = find(chess, **query)

    assert words in page.words
    assert offered(page) == []


def test_the_search_opens_at_the_next_hour_of_the_working_day(chess, calendar_clock):
    assert "on Tue 1 Dec 2026, 09:00 to 10:00" in chess.open("/book/").words
    calendar_clock.time = datetime(2026, 12, 1, 14, 20, tzinfo=UTC)
    assert "on Tue 1 Dec 2026, 15:00 to 16:00" in chess.open("/book/").words
    calendar_clock.time = datetime(2026, 12, 1, 21, 0, tzinfo=UTC)
    assert "on Wed 2 Dec 2026, 09:00 to 10:00" in chess.open("/book/").words


def test_a_day_names_teaching_and_ones_own_bookings_and_no_others(campus, chess, choir, api):
    write(
        campus,
        activity("A", "R", name="Optics"),
        location("R", closures=[closure("02-01T21:00", "02-02T00:00")]),
    )
    deliver(campus)
    api.put("bookings/panel", booking(R, title="Appeal panel", at=on("02-01", "10:00", "11:00")))
    chess.book(R, "12:00", "13:00")
    pump(campus)
    choir.book(R, "14:00", "15:00", title="Rehearsal")  # It is still pending.
    group(campus, R, approvers=[chess])
    choir.book(R, "18:00", "19:00", title="Concert")

    assert stretches(chess.open("/book/day/", day=MONDAY), "Room R") == [
        "07:00-09:00 Free",
        "09:00-10:00 Optics",
        "10:00-11:00 Booked",
        "11:00-12:00 Free",
        "12:00-13:00 Chess night (yours)",
        "13:00-14:00 Free",
        "14:00-15:00 Booked",
        "15:00-21:00 Free",
        "18:00-19:00 Requested",
        "21:00-00:00 Closed",
    ]


def test_a_day_sees_through_parts_and_calls_nothing_free_that_is_claimed(campus, chess):
    write(campus, *hall())
    write(campus, activity("A", "east", name="Optics"))
    deliver(campus)
    write(campus, activity("B", "west"))  # Its claim is taken, and its change set has not arrived.

    page = chess.open("/book/day/", day=MONDAY, building="Main")

    assert stretches(page, "Room hall")[1] == "09:00-10:00 Optics (in Room east)"
    assert stretches(page, "Room west") == ["07:00-23:00 At least partly booked"]
    assert "Room T" not in page.words


def test_free_time_today_begins_now_and_leads_to_a_form_that_books_it(chess, calendar_clock):
    calendar_clock.time = datetime(2026, 12, 1, 14, 20, tzinfo=UTC)

    form = chess.open("/book/day/").follow("14:15\N{EN DASH}23:00 Free: book Room R")

    assert "Tue 1 Dec 2026, 14:15 to 15:15" in form.press("Book the room", title="Chess").words


def test_a_free_stretch_leads_to_a_time_that_the_rules_allow(campus, chess, calendar_clock):
    group(campus, R, notice_hours=24, longest_minutes=30)
    group(campus, S, name="Shut", hours={"mon": [540, 600]})
    calendar_clock.time = datetime(2026, 12, 1, 14, 20, tzinfo=UTC)

    day = chess.open("/book/day/", day="2026-12-02")
    form = day.follow("07:00\N{EN DASH}23:00 Free: book Room R")

    assert "Wed 2 Dec 2026, 14:45 to 15:15" in form.press("Book the room", title="Chess").words
    assert "Room S Main · 40 seats It is not open to bookings on this day." in day.words


@pytest.mark.parametrize("address", ["/book/", "/book/day/"])
def test_more_rooms_take_no_more_queries(campus, chess, address):
    def queries():
        with recorded_sql() as statements:
            chess.open(address, day=MONDAY)
        return len(statements)

    write(campus, activity("A", "R"))
    deliver(campus)
    few = queries()
    write(campus, *(each for n in range(9) for each in (location(f"x{n}"), activity(f"x{n}", f"x{n}"))))
    deliver(campus)

    assert queries() == few
