"""Files as exporters and estates offices leave them, which must neither be misread nor make a second room."""

from datetime import date

import pytest
from django.core.management import CommandError

from apps.core.imports.drafts import BadFile
from apps.timetable.models import Location
from tests.enforcing import enforce
from tests.imports.files import DATED, draft_of, meetings, slots, table
from timetabler_bridge.files.cells import read_days
from timetabler_bridge.files.series import default_horizon

AT_NINE = "2027-02-01,09:00,10:00"


def at_nine(*rooms):
    return table(*(f'Class {number},"{room}",{AT_NINE}' for number, room in enumerate(rooms, 1)))


@pytest.mark.parametrize("text", ["Mill Hall, 12", "12, mill hall", "12 (Mill Hall)", "Mill Hall - 12"])
def test_a_room_beside_its_building_is_that_room(load_rooms, load_file, scope, text):
    load_rooms("Id,Name,Building", "m,12,Mill Hall", "o,12,Oak Hall")
    assert load_file(at_nine(text))["new_rooms"] == []
    assert slots(scope) == ["m 2027-02-01T09:00-10:00"]


def test_two_rooms_stay_two_though_one_is_named_like_the_others_building(load_rooms, load_file, scope):
    load_rooms("Id,Building", "Gym,Sport", "12,Gym")
    load_file(at_nine("Gym, 12"))
    assert slots(scope) == ["12+Gym 2027-02-01T09:00-10:00"]


def test_a_curled_apostrophe_or_a_dash_makes_no_second_room(load_rooms, load_file):
    load_rooms("Name", "St John's Hall", "B1-01")
    assert load_file(at_nine("St John\u2019s Hall", "B1\u201301"))["new_rooms"] == []


@pytest.mark.parametrize(
    "text", ["Art & Design (30)", "AD1 - Art & Design", "Main Art & Design", "Art and Design"]
)
def test_a_known_name_within_a_new_one_is_close_to_it(load_rooms, load_file, text):
    load_rooms("Name", "Art & Design")
    assert f"{text!r} (row 2) is close to 'Art & Design'" in load_file(at_nine(text))["warnings"][0]


def test_a_name_without_the_building_that_another_source_gave_it_is_close(load_file):
    load_file(table(f"Art,Great Hall,{AT_NINE},Main", headings=f"{DATED},Building"))
    report = load_file(at_nine("Great Hall"), "--source", "other")
    assert "is close to 'Main Great Hall'" in report["warnings"][0]


def test_a_renamed_room_keeps_its_old_name_unless_another_takes_it(load_rooms, load_file, scope):
    load_rooms("Id,Name", "a,Great Hall", "b,Annexe")
    renamed = ("Id,Name", "a,Smith Hall", "b,Gym", "c,Annexe")
    assert "which now means another room: 1 ('Annexe' in row 3)" in load_rooms(*renamed)["warnings"][0]
    assert load_rooms(*renamed)["updated"] == 0
    load_file(at_nine("Great Hall", "Annexe"))
    assert [slot[0] for slot in slots(scope)] == ["a", "c"]


def test_a_new_id_with_a_common_name_is_refused_with_the_way_to_add_it(load_rooms):
    known = ("Id,Name", "A1,Seminar Room", "A2,Seminar Room")
    load_rooms(*known)
    with pytest.raises(CommandError, match=r"\(A1\).*\(A2\).*give those rooms rows of their own"):
        load_rooms("Id,Name", "A3,Seminar Room")
    assert load_rooms(*known, "A3,Seminar Room")["new_rooms"] == ["A3"]


def test_a_building_that_is_written_once_for_its_rooms_is_warned_of(load_rooms, scope):
    report = load_rooms("Building,Room,Capacity (teaching)", "Mill,1,30", ",2,20")
    assert report["warnings"] == [
        "Rows with no building. An empty cell does not take the one above it: 1 (row 3)"
    ]
    assert Location.objects.get(scope=scope, key="2").capacity == 20


def test_a_refusal_names_the_classes_the_row_and_the_room(load_rooms, load_file, scope):
    load_rooms("Id,Name", "lab,Physics Lab")
    load_file(table(f"Optics,lab,{AT_NINE},77", headings=f"{DATED},Id"), "--source", "other")
    enforce(scope)
    with pytest.raises(CommandError, match="'Optics' and 'Class 1' in row 2 share 'Physics Lab'"):
        load_file(at_nine("PHYSICS LAB"))
    assert "'Optics' (other/77) with row 2" in load_file(at_nine("lab"), "--dry-run")["warnings"][0]


def test_a_refusal_for_a_shared_building_names_the_separator(load_file, scope):
    enforce(scope)
    with pytest.raises(CommandError, match=r"looks like a building: 'Mill Hall'.*--separator") as refusal:
        load_file(at_nine("Mill Hall, 12", "Mill Hall, 14"))
    assert "non-exclusive" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "rooms"),
    [
        (table(f'Art,="007",{AT_NINE}'), "007"),
        (table(f'Art,"=""1.10""",{AT_NINE}'), "1.10"),
        (table(f"Art,(blank),{AT_NINE}"), ""),
        (table(f"Art,nan,{AT_NINE}"), ""),
        (table(f"Art,A,{AT_NINE}").replace(",", "\t").encode("utf-16"), "A"),
        (table(f"Art,A,{AT_NINE},B", headings=f"{DATED},Room 2"), "A+B"),
        (table(f"Art,A,B,{AT_NINE}", headings="Name,Location1,Location2,Date,Start,End"), "A+B"),
        (table("Art,A,2027-02-01,9:00,AM,10:00,AM", headings="Name,Room,Date,Start,,End,"), "A"),
    ],
)
def test_an_exporters_habit_is_read_as_it_is_meant(content, rooms):
    assert meetings(draft_of(content)) == [f"{rooms} 2027-02-01 09:00-10:00"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01-Feb", "Is a date"),
        ("1/2/2027", "Is a date"),
        ("1.00E+02", "1E2"),
        ('""', "above"),
        ("Ditto", "above"),
    ],
)
def test_a_cell_that_has_lost_its_rooms_name_is_refused(text, cause):
    with pytest.raises(BadFile, match=f"row 2, column 'Room'.*{cause}"):
        draft_of(at_nine(text))


def test_the_mark_of_a_primary_instructor_is_no_part_of_a_name():
    rows = (f'Art,A,{AT_NINE},"Jane Doe (P), Nan"', f"Law,B,{AT_NINE},Jane Doe (Primary)")
    assert draft_of(table(*rows, headings=f"{DATED},Instructor")).staff == {"Jane Doe", "Nan"}


def test_a_row_that_is_marked_as_cancelled_is_warned_of():
    rows = (f"Art,A,{AT_NINE},Cancelled", f"Law,B,{AT_NINE},Open", f"Maths,C,{AT_NINE}")
    assert draft_of(table(*rows, headings=f"{DATED},Class Status")).warnings == [
        "Rows that are marked as cancelled, and were read too: 1 (row 2)"
    ]


@pytest.mark.parametrize(
    ("text", "days"),
    [("-T-R---", [1, 3]), ("M-W-F", [0, 2, 4]), ("_T_T_", [1, 3]), (".....SS", [5, 6]), ("M-W", [0, 1, 2])],
)
def test_days_may_each_have_a_place_in_the_cell(text, days):
    assert read_days(text) == days


@pytest.mark.parametrize(("today", "year"), [(date(2026, 11, 30), 2027), (date(2026, 12, 30), 2028)])
def test_the_horizon_leaves_a_date_that_is_a_year_away(today, year):
    assert default_horizon(date(2024, 1, 8), today) == date(year, 12, 31)
