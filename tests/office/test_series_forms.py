"""Series made and changed in words, through the console's forms."""

import pytest

from apps.booking.models import Booking
from tests.admin.people import make_user, signed_in
from tests.enforcing import enforce, pump
from tests.office.series import THURSDAYS, held, utc, visit
from tests.support import activity, booking, deliver, displace, location, term, write

CHOIR = {
    "title": "Choir",
    "resources": ["location:R"],
    "start": "2027-01-11T18:00",
    "end": "2027-01-11T20:00",
}
TWELVE = CHOIR | {"repeat": "weekly", "ends": "count", "count": 12}
LECTURE = ("2027-02-08T19:00", "2027-02-08T21:00")


@pytest.fixture
def campus(campus):
    enforce(campus)
    return campus


@pytest.fixture
def settled(campus, api):
    def settled(page):
        assert page.is_done, page.words
        pump(campus)
        return held(api)

    return settled


@pytest.fixture
def thursdays(campus, api):
    api.put("bookings/b", booking("location:R", "staff:1", **THURSDAYS))
    pump(campus)


def test_a_series_is_previewed_and_books_exactly_the_dates_shown(clerk, campus, settled):
    write(campus, activity("A", "R", at=LECTURE))
    deliver(campus)
    shown = visit(clerk, "create").press(**TWELVE)
    assert "Weekly on Mondays, 12 times. 12 dates: 11 free and 1 not free." in shown.words
    assert "Not free. Class A has Room R, Mon 8 Feb 2027, 19:00 to 21:00" in shown.words
    assert {"Book the other 11", "Book Room S instead"} < shown.buttons.keys()
    assert not shown.press().is_done

    write(campus, activity("A", "R", at=("2027-02-15T19:00", "2027-02-15T21:00")))
    again = shown.press("Book the other 11")
    assert not Booking.objects.exists()
    again.press("Book the other 11")
    dates = settled(again.press("Book the other 11"))
    assert (len(dates), "02-08T18 R" in dates, "02-15T18 R" in dates) == (11, True, False)
    assert Booking.objects.get().version == 1
    assert "When it was asked for: Class A has Room R, Mon 15 Feb 2027" in visit(clerk, "change").words


def test_an_offered_room_takes_every_date_and_other_dates_are_shown_again(clerk, campus, settled):
    write(campus, activity("A", "R", at=LECTURE))
    shown = visit(clerk, "create").press(**TWELVE)
    assert "Book these 3 dates" in shown.press(count=3).buttons
    assert [each[-1] for each in settled(shown.press("Book Room S instead"))] == ["S"] * 12


def test_the_preview_names_a_closure_and_hides_titles_from_who_may_not_see_them(campus):
    shut = {"start": "2027-01-18T00:00", "end": "2027-01-19T00:00"}
    write(campus, activity("A", "R", at=LECTURE), location("R", closures=[shut]))
    deliver(campus)
    booker = signed_in(make_user("booking.view_booking", "booking.create_booking", scopes=[campus]))
    shown = visit(booker, "create").press("Preview the dates", **TWELVE, reason="")
    assert shown.errors == {}
    assert "Room R is closed, Mon 18 Jan 2027." in shown.words
    assert "Teaching has Room R" in shown.words
    assert "Class A" not in shown.words
    assert "Room S" not in shown.words
    assert "Book the other 10" in shown.buttons


def test_dates_that_overlap_each_other_are_not_offered(clerk):
    shown = visit(clerk, "create").press(**TWELVE | {"end": "2027-03-29T20:00"})
    assert "The end must be that of the first date" in shown.words
    assert not [name for name in shown.buttons if name.startswith("Book")]


@pytest.mark.parametrize(
    ("typed", "days"),
    [
        ({"repeat": "once", "count": -1, "rrule": "left over"}, "01-11"),
        ({"repeat": "daily", "until": "2027-01-13"}, "01-11 01-12 01-13"),
        ({"days": ["mon", "fri"], "interval": 2, "count": 3}, "01-11 01-15 01-25"),
        ({"repeat": "monthly", "count": 2}, "01-11 02-11"),
        ({"repeat": "nth_weekday", "count": 2}, "01-11 02-08"),
        ({"repeat": "last_weekday", "count": 2}, "01-25 02-22"),
        ({"repeat": "rule", "rrule": "FREQ=MONTHLY;BYMONTHDAY=-1;COUNT=2"}, "01-31 02-28"),
    ],
)
def test_each_repeat_gives_its_dates(clerk, settled, typed, days):
    page = visit(clerk, "create").press(**TWELVE | {"ends": "until" if "until" in typed else "count"} | typed)
    assert page.is_done == (typed.get("repeat") == "once")
    assert [each[:5] for each in settled(page if page.is_done else page.press())] == days.split()


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"count": ""}, "count"),
        ({"count": 1001}, "count"),
        ({"ends": "until"}, "until"),
        ({"ends": "until", "until": "2027-01-01"}, "until"),
        ({"ends": "until", "until": "9999-12-31"}, "until"),
        ({"ends": "until", "until": "2099-01-01"}, "repeat"),
        ({"ends": "term:spring", "start": "2027-12-06T09:00", "end": "2027-12-06T10:00"}, "ends"),
        ({"repeat": "rule", "rrule": "FREQ=DAILY"}, "rrule"),
        ({"start": "soon"}, "start"),
        ({"end": "2027-01-11T17:00"}, "end"),
        ({"setup_minutes": 1441}, "setup_minutes"),
        ({"email": "nobody"}, "email"),
    ],
)
def test_a_mistake_is_shown_at_its_field(clerk, typed, field):
    assert list(visit(clerk, "create").press(**TWELVE | typed).errors) == [field]


def test_a_term_leaves_out_breaks_and_closed_days_on_whichever_weekday(clerk, campus, settled):
    weeks = {"first_day": "2027-01-18", "weeks": 4, "breaks": ["2027-02-01"]}
    write(campus, term(**weeks, closed=["2027-01-25", "2027-02-10"]))
    deliver(campus)
    shown = visit(clerk, "create").press(**TWELVE | {"ends": "term:spring"})
    assert shown.words.count("Left out: no teaching that day") == 2
    assert settled(shown.press("Book these 3 dates")) == ["01-18T18 R", "02-08T18 R", "02-15T18 R"]
    words = visit(clerk, "change").words
    assert "Weekly on Mondays, in the teaching weeks of" in words
    assert words.count("There is no teaching that day") == 2

    moved = visit(clerk, "edit").press(days=["wed"]).press("Make this change")
    assert settled(moved) == ["01-20T18 R", "01-27T18 R", "02-17T18 R"]


def test_one_date_opens_with_what_it_holds_and_keeps_its_move_under_a_new_title(clerk, thursdays, settled):
    assert "Choose the date. Thu 18 Mar 2027, 18:00 to 20:00" in visit(clerk, "edit_date").words
    form = visit(clerk, "edit_date", day="2027-03-25")
    assert form.values["start"] == ["2027-03-25T18:00"]
    assert list(filter(None, form.values["resources"])) == ["location:R", "staff:1"]
    moved = settled(form.press(resources=["Room S", "staff:1"], start="2027-03-25T17:00"))
    assert moved == ["03-18T18 R 1", "03-25T17 S 1", "04-01T17 R 1", "04-08T17 R 1"]

    assert settled(visit(clerk, "edit").press(title="Singers")) == moved
    assert set(Booking.objects.get().occurrences.values_list("title", flat=True)) == {"Singers"}
    assert visit(clerk, "edit").press().is_done
    assert Booking.objects.get().version == 3


@pytest.mark.parametrize(
    "typed", [{"days": ["wed"]}, {"start": "2027-03-17T18:00", "end": "2027-03-17T20:00"}]
)
def test_a_move_to_another_weekday_says_what_becomes_of_each_date(clerk, thursdays, settled, typed):
    settled(visit(clerk, "cancel_date", day="2027-04-01").press())
    settled(visit(clerk, "edit_date", day="2027-03-25").press(start="2027-03-25T17:00"))
    shown = visit(clerk, "edit").press(**typed)
    assert "Wed 31 Mar 2027, 18:00 to 20:00 Not booked, because Thu 1 Apr 2027 was cancelled" in shown.words
    assert "Thu 25 Mar 2027, 17:00 to 20:00 Stays at the day and time that it was moved to" in shown.words
    assert settled(shown.press("Make this change")) == ["03-17T18 R 1", "03-25T17 R 1", "04-07T17 R 1"]


def test_a_change_that_meets_a_clash_leaves_that_date_as_it_is(clerk, campus, thursdays, settled):
    write(campus, activity("A", "S", at=("2027-03-25T18:00", "2027-03-25T19:00")))
    shown = visit(clerk, "edit").press(resources=["location:S", "staff:1"])
    assert [each[-3] for each in settled(shown.press("Change the other 3"))] == list("SRSS")


@pytest.mark.parametrize(
    ("typed", "later"),
    [
        ({"count": 1}, "04-01T17"),
        ({"count": 4}, "04-01T17 04-08T17 04-15T17 04-22T17"),
        ({"count": 4, "days": ["fri"]}, "04-02T17 04-09T17 04-16T17 04-23T17"),
        ({"start": "2027-04-01T17:00"}, "04-01T16 04-08T16"),
        ({"repeat": "once"}, "04-01T17"),
    ],
)
def test_a_change_from_a_date_counts_from_that_date(clerk, thursdays, settled, typed, later):
    form = visit(clerk, "edit", **{"from": "2027-04-01"})
    assert (form.values["start"], form.values["count"]) == (["2027-04-01T18:00"], ["2"])
    page = form.press(**typed)
    dates = settled(page if page.is_done else page.press("Make this change"))
    assert [each[:8] for each in dates] == ["03-18T18", "03-25T18", *later.split()]


def test_a_date_that_is_added_before_the_chosen_one_is_shown_too(clerk, thursdays, settled):
    earlier = {"start": "2027-04-06T18:00", "end": "2027-04-06T20:00", "days": ["tue", "thu"], "count": 2}
    shown = visit(clerk, "edit", **{"from": "2027-04-08"}).press(**earlier)
    assert "2 dates: 1 free and 1 unchanged. Tue 6 Apr 2027" in shown.words
    assert settled(shown.press())[2:] == ["04-01T17 R 1", "04-06T17 R 1", "04-08T17 R 1"]


def test_the_forms_leave_the_past_alone(clerk, thursdays, settled, calendar_clock):
    opened_before = visit(clerk, "cancel")
    calendar_clock.time = utc("2027-03-28T12:00")
    assert "has begun since" in opened_before.press().errors["__all__"]
    form = visit(clerk, "edit")
    assert "The 2 earlier dates stay as they are" in form.words
    assert [each[-3] for each in settled(form.press(resources=["location:S", "staff:1"]))] == list("RRSS")
    assert settled(visit(clerk, "cancel").press()) == ["03-18T18 R 1", "03-25T18 R 1"]
    assert (
        "Thu 25 Mar 2027, 18:00 to 20:00 is over"
        in visit(clerk, "cancel_date", day="2027-03-25").press().words
    )

    calendar_clock.time = utc("2027-05-01T12:00")
    assert not visit(clerk, "edit").press(title="Rewritten").is_done
    assert "Change the booking" not in visit(clerk, "change").words


def test_a_postponed_date_does_not_bring_past_ones_into_a_cancellation(
    clerk, thursdays, settled, calendar_clock
):
    form = visit(clerk, "edit_date", day="2027-03-18")
    assert list(form.press(resources=[]).errors) == ["resources"]
    settled(form.press(start="2027-03-30T18:00", end="2027-03-30T20:00"))
    calendar_clock.time = utc("2027-03-28T12:00")
    form = visit(clerk, "cancel")
    assert "Tue 30 Mar 2027, 18:00 to 20:00 was postponed from a past date" in form.words
    assert settled(form.press()) == ["03-30T17 R 1", "03-25T18 R 1"]


def test_a_rule_that_the_form_cannot_give_is_kept_until_it_is_replaced(clerk, campus, api, settled):
    rule = "FREQ=MONTHLY;BYDAY=1MO,3TH;COUNT=3"
    api.put("bookings/b", booking("location:R", at=THURSDAYS["at"], rrule=rule))
    form = visit(clerk, "edit")
    assert "As it is: Monthly on the first Monday and the third Thursday, 3 times" in form.words
    assert settled(form.press(start="2027-03-18T17:00")) == ["03-18T17 R", "04-05T16 R", "04-15T16 R"]
    assert Booking.objects.get().rrule == rule
    weekly = visit(clerk, "edit").press(repeat="weekly", ends="count", count=2)
    assert settled(weekly.press()) == ["03-18T17 R", "03-25T17 R"]


@pytest.mark.parametrize(
    ("start", "question", "answer", "booked"),
    [
        ("2026-02-02T09:00", "start in the past, on Mon 2 Feb 2026", {}, "2026-02-02T09:00"),
        ("2027-03-28T01:30", "there is no 01:30. It would start at 02:30", {}, "2027-03-28T01:30"),
        ("2027-10-31T01:30", "01:30 comes twice", {"start_fold": "0"}, "2027-10-31T00:30"),
        ("2027-10-31T01:30", "01:30 comes twice", {"start_fold": "1"}, "2027-10-31T01:30"),
    ],
)
def test_a_doubtful_time_is_asked_about_first(clerk, start, question, answer, booked):
    asked = visit(clerk, "create").press(**CHOIR | {"start": start, "end": f"{start[:10]}T12:00"})
    assert question in asked.words
    assert not asked.press(start="2026-01-05T09:00", end="2026-01-05T10:00").is_done
    assert not (answer and asked.press("Yes, book it").is_done)
    assert not Booking.objects.exists()
    assert asked.press("Yes, book it", **answer).is_done
    assert Booking.objects.get().start == utc(booked)


def test_a_displaced_date_comes_back_in_another_room(clerk, campus, thursdays, settled):
    displace(campus, activity("A", "R", at=("2027-03-25T18:00", "2027-03-25T19:00")))
    deliver(campus)
    words = visit(clerk, "change").words
    assert "Displaced by Class A. Bring back Thu 25 Mar 2027" in words
    assert "A change to the timetable cancelled Thu 25 Mar 2027." in words
    refused = visit(clerk, "edit_date", day="2027-03-25").press()
    assert settled(refused.press("Book Room S instead"))[1] == "03-25T18 S 1"


def test_a_cancelled_series_is_brought_back_and_a_stale_form_is_refused(clerk, thursdays, settled):
    stale = visit(clerk, "edit").press(days=["wed"])
    assert settled(visit(clerk, "cancel").press()) == []
    assert "changed since this form was opened" in stale.press("Make this change").errors["__all__"]
    assert len(settled(visit(clerk, "edit").press().press("Make this change"))) == 4


def test_a_series_that_was_cancelled_part_way_comes_back_at_once(clerk, thursdays, settled, calendar_clock):
    calendar_clock.time = utc("2027-03-20T12:00")
    settled(visit(clerk, "cancel_date", day="2027-04-01").press())
    assert settled(visit(clerk, "cancel").press()) == ["03-18T18 R 1"]
    words = visit(clerk, "change").words
    assert ("Bring the booking back" in words, "Cancel the booking" in words) == (True, False)

    shown = visit(clerk, "edit").press()
    assert "3 dates: 2 free and 1 still cancelled" in shown.words
    assert settled(shown.press("Make this change")) == ["03-18T18 R 1", "03-25T18 R 1", "04-08T17 R 1"]


def test_the_organiser_and_the_minutes_are_set_and_taken_away(clerk, api, settled):
    extras = {
        "organiser": "Chess Society",
        "email": "chess@example.org",
        "setup_minutes": 30,
        "clear_minutes": 15,
    }
    settled(visit(clerk, "create").press(**CHOIR, **extras))
    words = visit(clerk, "change").words
    assert "Mon 11 Jan 2027, 18:00 to 20:00Held from 17:30 to 20:15" in words
    assert "Chess Society, chess@example.org" in words

    settled(visit(clerk, "edit").press(organiser="", email="", setup_minutes=""))
    assert Booking.objects.get().organiser is None
    assert [(row["start"][11:16], row["end"][11:16]) for row in api.occupancy()] == [("18:00", "20:15")]
