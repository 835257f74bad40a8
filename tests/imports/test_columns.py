"""Rows whose meaning is spread over several columns."""

from datetime import date

import pytest
from django.core.management import CommandError

from apps.core.imports.drafts import BadFile
from apps.timetable.models import Activity
from tests.admin.people import make_user, signed_in
from tests.imports.files import draft_of, meetings, slots, table
from tests.imports.test_uploads import PERMISSIONS, apply, upload
from timetabler_bridge.errors import Invalid

CATALOGUE = table(
    'CS,Algorithms,09:00 AM,09:50 AM,MWF,1404,Mill Hall,"Tutor, A;Tutor, B"',
    "CS,Compilers,12:30 PM,01:45 PM,TR    ,1404,North Hall,Staff",
    "CS,Networks,12:30 PM,01:45 PM,T,1404,Mill Hall,Staff",
    "CS,Thesis,ARRANGED,,n.a.,ARR,,To Be Announced",
    headings="Subject,Name,Start Time,End Time,Days of Week,Room,Building,Instructors",
)
TERM = {"first_day": date(2027, 3, 24), "last_day": date(2027, 3, 30)}


def test_a_catalogue_with_only_days_meets_from_its_first_day_to_its_last(load_file, scope):
    report = load_file(CATALOGUE, "--first-day", "2027-03-24", "--last-day", "2027-03-30")
    assert slots(scope) == [
        "Mill Hall 1404 2027-03-24T09:00-09:50",
        "Mill Hall 1404 2027-03-26T09:00-09:50",
        "Mill Hall 1404 2027-03-29T08:00-08:50",
        "Mill Hall 1404 2027-03-30T11:30-12:45",
        "North Hall 1404 2027-03-25T12:30-13:45",
        "North Hall 1404 2027-03-30T11:30-12:45",
    ]
    assert report["warnings"] == ["Activities with no time: 1 (row 5)", "Activities with no room: 1 (row 5)"]
    assert {name for each in Activity.objects.all() for name in each.staff} == {"Tutor, A", "Tutor, B"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--first-day=2027-03-24"], "--last-day: The time in row 2 has days and no date"),
        (["--last-day=2027-03-24"], "--first-day: The time in row 2 has days and no date"),
        (
            ["--first-day=2027-03-24", "--last-day=2027-03-23"],
            "--last-day: Must be on or after the first day",
        ),
        (["--first-day=2027-03-24", "--last-day=2127-03-23"], "--last-day: .* within 104 weeks"),
    ],
)
def test_a_catalogue_needs_both_ends_of_its_term(load_file, options, message):
    with pytest.raises(CommandError, match=message):
        load_file(CATALOGUE, *options)


def test_the_upload_form_asks_for_the_last_day_and_keeps_it(scope):
    office = signed_in(make_user(*PERMISSIONS, scopes=[scope]))
    refused = upload(office, scope, CATALOGUE, first_day="2027-03-24")
    assert list(refused.context["form"].errors) == ["last_day"]
    upload(office, scope, CATALOGUE, **TERM)
    apply(office)
    assert len(slots(scope)) == 6


def test_several_days_with_one_date_run_to_the_last_day_or_are_named():
    content = table("A,R,2027-03-24,9:00,10:00,WF", headings="Name,Room,Start Date,Start,End,Days")
    assert len(meetings(draft_of(content, **TERM))) == 2
    assert "meet only on that date (see --last-day): 1 (row 2)" in draft_of(content).warnings[0]


def test_a_last_day_never_applies_or_fails_to_in_silence():
    dated = table("A,R,2027-03-24,9:00,10:00")
    assert draft_of(dated, **TERM).warnings[0].startswith("--last-day was not used")
    weekly = table("A,R,Wed,,9:00,10:00", headings="Name,Room,Day,Weeks,Start,End")
    assert draft_of(weekly, **TERM).warnings == [
        "Rows with no weeks or date, which meet every week: 1 (row 2)"
    ]


@pytest.mark.parametrize(
    ("headings", "cells", "times"),
    [
        ("Start,End", "7:00,8:30 pm", "19:00-20:30"),
        ("Start,End", "07:00,08:30 PM", "19:00-20:30"),
        ("Start,End", "2 pm,3:30", "14:00-15:30"),
        ("Start,End", "11,1 pm", "11:00-13:00"),
        ("Start,End", "11 am,1", "11:00-13:00"),
        ("Start,End", "9,noon", "09:00-12:00"),
        ("Start,End", "10,midnight", "22:00-00:00"),
        ("Start,End", "7-8 pm,8:00", "19:00-20:00"),
        ("Start,End", "17 May 2027 7:00,17 May 2027 8:30 pm", "19:00-20:30"),
        ("Start,End", "46524.375,46524.4375", "09:00-10:30"),
        ("Start,AM/PM,End,AM/PM", "7:00,PM,8:30,PM", "19:00-20:30"),
        ("Start,,End,Half", "11:00,a.m.,12:30,p.m.", "11:00-12:30"),
        ("Start,End,AM/PM", "7:00,8:30,PM", "19:00-20:30"),
        ("Start,End,AM/PM", "9:00,12:00,AM", "09:00-12:00"),
        ("Start,End,AM/PM", "11:00,1:00,PM", "11:00-13:00"),
        ("Start,End,AM/PM", "14:00,16:00,PM", "14:00-16:00"),
        ("am or pm,Start,Duration", "pm,7,1h", "19:00-20:00"),
        ("Start,End,Group", "7:00,8:30,P", "07:00-08:30"),
    ],
)
def test_a_time_that_is_split_over_columns_is_read_as_in_one_cell(headings, cells, times):
    draft = draft_of(table(f"A,R,2027-05-17,{cells}", headings=f"Name,Room,Date,{headings}"))
    assert (meetings(draft), draft.warnings) == ([f"R 2027-05-17 {times}"], [])


def test_times_that_disagree_or_lie_far_apart_are_named():
    with pytest.raises(BadFile, match=r"row 2, column 'End'.*another end"):
        draft_of(table("A,R,2027-05-17,9-10,11:00"))
    draft = draft_of(table("A,R,2027-05-17,07:00,8:30 pm"))
    assert draft.warnings == ["Rows that last for over 12 hours, and may lack an am or pm: 1 (row 2)"]


def test_a_warning_names_its_first_rows_and_counts_the_rest(load_file):
    report = load_file(table(*(f"Class {number},R,2027-05-17,,10:00" for number in range(7))))
    assert report["warnings"] == ["Activities with no time: 7 (row 2, row 3, row 4, row 5, row 6 and 2 more)"]


def placed(headings, cells, **options):
    return draft_of(table(f"A,{cells},", headings=f"Name,{headings},Start"), **options)


@pytest.mark.parametrize(
    ("headings", "cells", "rooms"),
    [
        ("Room,Building", '"12, 14",Mill', ["Mill 12", "Mill 14"]),
        ("Room,Building", "12;12,Mill;North", ["Mill 12", "North 12"]),
        ("Bldg,Room,Bldg,Room", "Mill,12,North,14", ["Mill 12", "North 14"]),
        ("Room,Building", '12,"Mill, East"', ["Mill, East 12"]),
        ("Room,Building", "Mill 12,Mill", ["Mill 12"]),
        ("Room,Building", "12,TBA", ["12"]),
        ("Room,Building", "ARR,Mill", []),
    ],
)
def test_a_building_goes_before_each_of_its_rooms(headings, cells, rooms):
    assert sorted(placed(headings, cells).locations) == rooms


def test_buildings_that_cannot_be_paired_or_that_hide_a_known_room_are_named():
    with pytest.raises(BadFile, match=r"column 'Building'.*one for each room"):
        placed("Room,Building", "1;2;3,Mill;North")
    assert "known only without its building" in placed("Room,Building", "12,Mill", known={"12"}).warnings[0]
    assert list(placed("Room,Building", "12,Mill", mapping={"building": ""}).locations) == ["12"]


def test_several_columns_stay_apart_whatever_the_separator():
    draft = placed("Room,Room,Staff,Staff", '"Mill, 12","Mill, 14","Tutor, One","Tutor, Two"', separator=";")
    assert (sorted(draft.locations), len(draft.staff)) == (["Mill, 12", "Mill, 14"], 2)


def test_a_known_room_is_not_split_and_a_shared_piece_looks_like_a_building():
    rows = ('A,"Mill, 12",Wed,1,9,11', 'B,"Mill, 14",Wed,1-2,10,12')
    content = table(*rows, headings="Name,Room,Day,Weeks,Start,End")
    [warning] = draft_of(content, first_day=TERM["first_day"]).warnings
    assert "looks like a building: 'Mill'" in warning
    assert warning.endswith("2 (row 2, row 3)")
    draft = draft_of(content, known={"Mill, 12", "Mill, 14"}, first_day=TERM["first_day"])
    assert (sorted(draft.locations), draft.warnings) == (["Mill, 12", "Mill, 14"], [])


def test_a_last_day_is_not_taken_for_a_table_with_no_days():
    with pytest.raises(Invalid, match="--map: The time in row 2 has no date"):
        draft_of("Name,Start,End\nA,9:00,10:00", **TERM)


def test_a_total_is_no_class_though_it_sums_the_rooms():
    draft = draft_of(table("Total,101,2027-05-17,9,10", "Total,1312,,9,10"))
    assert list(draft.locations) == ["101"]
    assert draft.warnings == ["Rows left out, as they are totals or name no class: 1 (row 3)"]


@pytest.mark.parametrize(("room", "doubts"), [("1,204", 1), ("1,10", 1), ("101,102", 0), ("1, 2", 0)])
def test_two_rooms_that_may_be_one_number_are_named(room, doubts):
    assert len(placed("Room", f'"{room}"').warnings) == doubts
