"""What a file of bookings may hold, and what is said of the rows that cannot be booked."""

from datetime import date, time

import pytest
from django.core.management import CommandError

from apps.booking.models import Booking, Organiser, Resource
from tests.booking_imports.support import CHESS, HEADINGS, WEEKLY, booked, calendar, causes, counts, warned
from tests.imports.files import workbook
from tests.support import booking, deliver, location, stored_rows, write

EVENING = "DTSTART:20270201T180000 DTEND:20270201T190000"


@pytest.mark.parametrize(
    "content",
    [
        f"{HEADINGS}\n{CHESS}".encode(),
        b"Name;Event;Space;Start;End;E-mail\n"
        b"Chess Society;Chess;DEN;1 Feb 2027 6pm;1 Feb 2027 7pm;chess@example.org",
        b"Subject,Start Date,Start Time,End Date,End Time,Meeting Organizer,Location\n"
        b"Chess,2027-02-01,6:00:00 PM,2027-02-01,7:00:00 PM,Chess Society <chess@example.org>,den",
        workbook(
            HEADINGS.split(","),
            ["Chess", "Den", date(2027, 2, 1), time(18), time(19), "Chess Society", "chess@example.org"],
        ),
        calendar(f"SUMMARY:Chess LOCATION:Den {EVENING} ORGANIZER;CN=Chess_Society:MAILTO:chess@example.org"),
    ],
    ids=["plain", "names", "outlook", "workbook", "calendar"],
)
def test_each_form_gives_the_same_booking_and_is_known_for_it(campus, load, content):
    assert counts(load(content)) == (1, 0, 0, 0)
    made = Booking.objects.get()
    assert (made.title, made.organiser.name, made.organiser.email) == (
        "Chess",
        "Chess Society",
        "chess@example.org",
    )
    assert booked(campus) == ["den 02-01 18:00-19:00"]
    assert counts(load(CHESS, name="other.csv")) == (0, 0, 1, 0)


def test_a_name_beside_an_address_may_be_a_persons(load):
    row, headings = (
        "Ann Lee,Chess,Den,2027-02-01,18:00,19:00,ann@example.org",
        "Name,For,Room,Date,Start,End,Email",
    )
    assert warned(
        load(row, headings=headings, options=["--dry-run"]), "Name was read as the bookings' titles"
    )
    assert not warned(load(row, headings=headings, options=["--map", "name=For"]), "Name was read")
    assert list(Booking.objects.values_list("title", "organiser__name")) == [("Chess", "Ann Lee")]


def test_each_bad_row_is_listed_with_its_cause_and_stops_no_other(campus, api, load):
    closure = {"start": "2027-03-01T00:00", "end": "2027-03-02T00:00", "reason": "Painting"}
    api.put("resources/loft", {"name": "Loft", "closures": [closure]})
    api.put("resources/annexe", {"name": "The Lab"})
    api.put("bookings/b", booking("local:den", title="Choir"))
    rows = {
        "A,Den,2027-02-01,09:30,11:00": "“Choir”, which has Den on Mon 1 Feb 2027, 09:00 to 10:00",
        "B,Loft,2027-03-01,09:00,10:00": "Loft is closed (Painting)",
        "C,Den;Hall,2027-02-02,09:00,10:00": "own resources (Den) with Timetabler's (Hall)",
        "D,Physcs Lab,2027-02-02,09:00,10:00": "no room called 'Physcs Lab'. Did you mean 'Physics Lab'?",
        "E,the lab,2027-02-02,09:00,10:00": "could be The Lab (local:annexe) or Physics Lab (location:lab)",
        "F,Den,2027-02-30,09:00,10:00": "Column 'Date': '2027-02-30': Is not a date",
        "G,Den,2027-02-03,09:00,10:00,Somebody,somebody.example.org": "address is not one valid address",
        "H,Den,2027-02-01,18:30,20:00": "row 2 (“Chess”) of this file",
        "Chess,Den,2027-02-01,18:00,19:00,Go Society": "row 2 (“Chess”) of this file",
        "I,#N/A,2027-02-04,09:00,10:00": "Column 'Room': Is a formula",
        "J,,2027-02-04,09:00,10:00": "It names no room",
        "K,Den,2027-02-04,,": "It needs a date, a start and an end",
        f"{'L' * 501},Den,2027-02-04,09:00,10:00": "over 500 characters",
    }
    unreadable = [f"M{n},Den,2027-02-05,soon,later" for n in range(60)]
    file, before = [CHESS, *rows, *unreadable, "Last,Den,2027-02-06,09:00,10:00"], stored_rows()

    rehearsed = load(*file, options=["--dry-run"])
    assert stored_rows() == before
    report = load(*file)

    assert report == rehearsed
    assert counts(report) == (2, 0, 0, len(rows) + 60)
    for number, cause in enumerate(rows.values(), 3):
        assert cause in causes(report)[f"row {number}"]
    assert booked(campus) == ["den 02-01 09:00-10:00", "den 02-01 18:00-19:00", "den 02-06 09:00-10:00"]
    assert Resource.objects.count() == 6


def test_a_hall_clashes_with_its_part_and_an_open_place_with_nothing(campus, load):
    write(campus, location("east"), location("whole", parts=["east"]), location("field", exclusive=False))
    deliver(campus)
    report = load(
        *(f"{n},{room},2027-02-02,09:00,10:00" for n, room in enumerate(["east", "whole", "field", "field"]))
    )
    assert (report["created"], list(causes(report))) == (3, ["row 3"])


@pytest.mark.parametrize(
    ("headings", "row", "rule", "days"),
    [
        (WEEKLY, "Mon Wed,2027-03-22,2027-03-31", "WEEKLY;BYDAY=MO,WE", "03-22 03-24 03-29 03-31"),
        ("Title,Room,Day,Weeks,Start,End", 'Tue,"1,2,4"', "WEEKLY;BYDAY=TU", "03-23 03-30 04-13"),
        (
            "Title,Room,Date,Repeat,Repeat until,Start,End",
            "2027-03-22,Fortnightly,2027-04-20",
            "WEEKLY;INTERVAL=2;BYDAY=MO",
            "03-22 04-05 04-19",
        ),
        (
            "Title,Room,Dates,Start,End",
            "2027-03-01;2027-04-05;2027-05-03",
            "MONTHLY;BYDAY=1MO",
            "03-01 04-05 05-03",
        ),
    ],
)
def test_a_repeating_row_is_one_series_through_a_change_of_the_clocks(
    campus, load, headings, row, rule, days
):
    report = load(f"Chess,Den,{row},18:00,19:00", headings=headings, options=["--first-day", "2027-03-22"])
    assert counts(report) == (1, 0, 0, 0)
    assert Booking.objects.get().rrule.startswith(f"FREQ={rule};UNTIL=")
    assert booked(campus) == [f"den {day} 18:00-19:00" for day in days.split()]


def test_a_calendars_series_is_one_booking_with_its_exceptions(campus, load):
    same = "UID:u SUMMARY:Chess"
    content = calendar(
        f"{same} LOCATION:Den {EVENING} RRULE:FREQ=WEEKLY;COUNT=5 EXDATE:20270208T180000",
        f"{same} LOCATION:Loft RECURRENCE-ID:20270201T180000 DTSTART:20270202T170000 DTEND:20270202T173000",
        f"{same} RECURRENCE-ID:20270222T180000 STATUS:CANCELLED",
        f"UID:off SUMMARY:Off LOCATION:Loft {EVENING} STATUS:CANCELLED",
        f"UID:never SUMMARY:Never LOCATION:Loft {EVENING} RRULE:FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30;COUNT=2",
    )
    report = load(content)
    assert (counts(report), list(causes(report))) == ((1, 0, 0, 1), ["event 5 (Never)"])
    assert warned(report, "Cancelled events", "event 4")
    assert booked(campus) == ["den 02-15 18:00-19:00", "den 03-01 18:00-19:00", "loft 02-02 17:00-17:30"]
    assert Booking.objects.get().occurrences.get(resources=["local:loft"]).day == date(2027, 2, 1)
    again = load(content)
    assert (counts(again), warned(again, "changed here")) == ((0, 0, 1, 1), False)


def test_a_date_that_was_moved_to_an_unknown_room_is_refused_alone(campus, load):
    series = f"UID:u SUMMARY:Chess LOCATION:Den {EVENING} RRULE:FREQ=WEEKLY;COUNT=2"
    moved = "UID:u SUMMARY:Chess LOCATION:Attic RECURRENCE-ID:20270208T180000 DURATION:PT1H"
    [refusal] = load(calendar(series, moved))["refused"]
    assert refusal["cause"].endswith("This leaves out only Mon 8 Feb 2027.")
    assert (refusal["code"], booked(campus)) == ("unknown_resource", ["den 02-01 18:00-19:00"])


def test_an_empty_file_says_so(load):
    assert load(b"")["warnings"] == load(HEADINGS.encode())["warnings"] == ["The file holds no bookings"]


def test_a_series_too_long_for_one_booking_becomes_several(campus, load):
    report = load(calendar(f"SUMMARY:Daily LOCATION:Den {EVENING} RRULE:FREQ=DAILY;COUNT=1001"))
    assert (report["created"], report["dates"], warned(report, "several bookings")) == (2, 1001, True)
    assert sum(each.occurrences.count() for each in Booking.objects.all()) == 1001


def test_one_clashing_date_is_left_out_of_its_series_and_tried_again(campus, api, load):
    api.put("bookings/b", booking("local:den", at=("2027-02-08T18:30", "2027-02-08T20:00")))
    row = "Chess,Den,Mon,2027-02-01,2027-02-22,18:00,19:00"
    [refusal] = load(row, headings=WEEKLY)["refused"]
    assert (refusal["code"], refusal["dates"]) == ("resource_conflict", ["2027-02-08"])
    assert refusal["cause"].endswith("Left out: Mon 8 Feb 2027. The other 3 dates are accepted.")
    assert load(row, headings=WEEKLY)["refused"] == [refusal]
    api.delete("bookings/b", version=2)
    assert counts(load(row, headings=WEEKLY)) == (1, 0, 0, 0)
    assert booked(campus) == [f"den 02-{day} 18:00-19:00" for day in ("01", "08", "15", "22")]


def test_cancelled_rows_are_left_out_and_past_dates_are_booked_unless_asked(campus, load):
    rows = ["A,Den,2020-02-03,9:00,10:00,", "B,Den,2120-02-02,9:00,10:00,Cancelled", "C,Den,,,,Rejected"]
    rows += ["Canceled: D,Den,2120-02-03,9:00,10:00,", "E,Den,2120-02-04,9:00,10:00,Provisional"]
    headings = "Title,Room,Date,Start,End,Status"
    recent = load(*rows, headings=headings, options=["--since", "2021-01-01"])
    assert (counts(recent), booked(campus)) == ((1, 0, 0, 0), ["den 02-04 09:00-10:00"])
    assert warned(recent, "marked as cancelled", "row 3, row 4, row 5")
    assert warned(recent, "before the day", "row 2")
    assert warned(recent, "read as confirmed", "row 6")
    everything = load(*rows, headings=headings)
    assert (counts(everything), warned(everything, "dates that are over", "row 2")) == ((1, 0, 1, 0), True)


def test_only_a_status_that_plainly_confirms_is_booked_without_a_word(load):
    statuses = "Confirmed", "Not cancelled", "", "Not approved", "On hold"
    rows = (f"A,Den,2120-02-0{day},9:00,10:00,{status}" for day, status in enumerate(statuses, 1))
    report = load(*rows, headings="Title,Room,Date,Start,End,Status")
    assert (counts(report), warned(report, "read as confirmed: 2 (row 5, row 6)")) == ((5, 0, 0, 0), True)
    assert warned(load(calendar(f"SUMMARY:B LOCATION:Den {EVENING} STATUS:TENTATIVE")), "read as confirmed")


def test_a_video_call_beside_a_room_does_not_cost_the_room(campus, load):
    places = r"Microsoft_Teams_Meeting\;_Den", "Zoom"
    report = load(calendar(*(f"SUMMARY:A LOCATION:{place} {EVENING}" for place in places)))
    assert (booked(campus), list(causes(report))) == (["den 02-01 18:00-19:00"], ["event 2 (A)"])
    assert warned(report, "only the room counts: 1 (event 1")


def test_organisers_are_kept_in_one_table_and_no_refusal_quotes_them(campus, load, capfd):
    report = load(
        CHESS,
        "Waits,Hall,2027-02-02,18:00,19:00,Go Society,go@example.org",
        "Bad,Den,2027-02-03,18:00,19:00,Art Society,art@@example.org",
        "Slipped,art@example.org,2027-02-03,18:00,19:00",
    )
    refusals = []
    for content in (CHESS.encode(), calendar(f"{EVENING} ORGANIZER;CN=Art_Society")):
        try:
            refusals.append(load(content))
        except CommandError as error:
            refusals.append(error)
    elsewhere = [row for row in stored_rows() if row[0] != Organiser._meta.db_table]
    told = str([report, refusals, elsewhere, capfd.readouterr()])
    assert (counts(report), Organiser.objects.count()) == ((2, 1, 0, 2), 2)
    assert ("Society" in told, "example.org" in told) == (False, False)
