import io
import zipfile
from datetime import date, time, timedelta

import openpyxl
import pytest
from django.core.management import CommandError

from apps.core.imports import drafts
from apps.timetable.models import Activity, Location
from tests.imports.files import DATED, slots, table, workbook
from tests.support import change_sets
from timetabler_bridge.files import content as file_content
from timetabler_bridge.files import sheets

FIRST_DAY = ("--first-day", "2027-03-15")
TWO_WEDNESDAYS = ["A+B 2027-03-24T14:00-15:30", "A+B 2027-03-31T13:00-14:30"]
EXPORTS = {
    "Syllabus Plus": "Course Name,Activity,Teaching Week Pattern,Scheduled Days,Scheduled Start Time,"
    "Duration,Allocated Location Name,Allocated Staff Name\n"
    'Maths,Algebra,2-3,Wednesday,14:00,01:30,"A,B",Tutor 1',
    "TimeEdit": "Maths, spring\n\nBegin date,Begin time,End date,End time,Course,Room,Room,Teacher\n"
    "2027-03-24, 14:00, 2027-03-24, 15:30, Algebra, A, B, Tutor 1\n"
    "2027-03-31, 14:00, 2027-03-31, 15:30, Algebra, A, B, Tutor 1",
    "UniTime": "Name,Day Of Week,First Date,Last Date,Published Start,Published End,Location,"
    'Instructor / Sponsor\nAlgebra,W,03/22/2027,04/02/2027,2:00p,3:30p,"A\nB",Tutor 1',
    "plain": "\ufeffsep=;\r\n CLASS ;Rooms;Tutor;Day;Weeks;Time;\r\n;;;\r\n"
    "Algebra;A, B;Tutor 1;Wed;2,3;2-3:30pm;",
    "tabs": "title\tlocation\tstaff\tstart\tend\nAlgebra\tA;B\tTutor 1\t24/03/2027 14:00\t24/03/2027 15:30\n"
    "Algebra\tA;B\tTutor 1\t2027-03-31T13:00:00Z\t2027-03-31T10:30-04:00",
    "workbook": workbook(
        ["Spring"],
        ["Name", "Room", "Staff", "Date", "Start", "Duration"],
        ["Algebra", "A, B", "Tutor 1", date(2027, 3, 24), time(14), timedelta(minutes=90)],
        ["Algebra", "A, B", "Tutor 1", "31 March 2027", 1400, 90.0],
    ),
}


@pytest.mark.parametrize("system", EXPORTS)
def test_usual_exports_need_no_map(load_file, scope, system):
    assert load_file(EXPORTS[system], *FIRST_DAY)["warnings"] == []
    assert slots(scope) == TWO_WEDNESDAYS
    assert {(each.name, *each.staff) for each in Activity.objects.all()} == {("Algebra", "Tutor 1")}


def test_other_headings_and_encodings_are_named(load_file, scope):
    content = "Aula;Sala;Dia;Data;Início;Fim\nCálculo;Auditório;Qua;24/03/2027;09:00;10:00".encode("cp1252")
    pairs = ("name=Aula", "locations=sala", "day=Dia", "date=Data", "start=Início", "end=Fim")
    with pytest.raises(CommandError, match="--encoding: The file is not UTF-8"):
        load_file(content)
    with pytest.raises(CommandError, match=r"--map: No column .* The headings are: Aula, Sala"):
        load_file(content, "--encoding", "cp1252")
    load_file(content, "--encoding", "cp1252", *(f"--map={pair}" for pair in pairs))
    assert slots(scope) == ["Auditório 2027-03-24T09:00-10:00"]


def test_rows_with_no_room_or_no_time_and_repeats_are_counted(load_file):
    report = load_file(table("A,,2027-02-01,9:00,10:00", "B,TBA,,9:00,10:00", *["C,R,2027-02-01,,"] * 2))
    assert (report["activities"], report["occurrences"]) == (3, 1)
    assert report["warnings"] == [
        "Rows left out, as they repeat another: 1 (row 5)",
        "Activities with no time: 2 (row 3, row 4)",
        "Activities with no room: 2 (row 2, row 3)",
    ]


def test_an_unknown_heading_for_rooms_is_named_as_why_there_are_none(load_file):
    content = table("A,R,2027-02-01,9:00,10:00", headings=DATED.replace("Room", "Space"))
    assert "No column is known to hold the rooms" in load_file(content, "--dry-run")["warnings"][0]
    assert load_file(content, "--map", "locations=")["warnings"] == ["Activities with no room: 1 (row 2)"]


def test_a_cover_sheet_and_a_total_row_are_passed_over(load_file):
    rows = (DATED.split(","), ["A", 101, date(2027, 2, 1), time(9), time(10)], ["Total"])
    report = load_file(workbook(*rows, cover=True))
    assert report["activities"] == 1
    assert report["warnings"] == [
        "Only the sheet 'Classes' was read. --sheet names another",
        "Rows left out, as they are totals or name no class: 1 (row 3)",
    ]


def test_only_the_top_of_a_sheet_is_searched_for_headings(load_file, monkeypatch):
    content = workbook(DATED.split(","), ["A", "R", "2027-02-01", "9:00", "10:00"], cover=True)
    book, output = openpyxl.load_workbook(io.BytesIO(content)), io.BytesIO()
    book.worksheets[0].cell(3 * sheets.HEADING_LINES, 1, "A stray note")
    book.save(output)
    monkeypatch.setattr(sheets, "MAX_LINES", 2 * sheets.HEADING_LINES)
    assert load_file(output.getvalue())["activities"] == 1


def test_the_order_of_a_date_is_proved_by_the_file_or_asked_about(load_file, scope):
    doubtful = "A,R,01/02/2027,9:00,10:00"
    with pytest.raises(CommandError, match=r"--date-order: Is 01/02/2027 \(row 2\) day-first or month-first"):
        load_file(table(doubtful))
    with pytest.raises(CommandError, match=r"13/02/2027 \(row 2\) is day-first, but 02/13/2027 \(row 3\)"):
        load_file(table("A,R,13/02/2027,9:00,10:00", "B,R,02/13/2027,9:00,10:00"))
    load_file(table(doubtful), "--date-order", "day-first")
    assert slots(scope) == ["R 2027-02-01T09:00-10:00"]
    load_file(table(doubtful, "B,,01/13/2027,,"), "--forget", "date-order")
    assert slots(scope) == ["R 2027-01-02T09:00-10:00"]


def test_each_error_is_named_by_row_and_column_and_nothing_is_stored(load_file, scope):
    rows = [
        "Good,R,2027-02-01,9:00,10:00,Mon",
        "",
        "A,R,2027-02-30,9:00,10:00",
        "B,R,2027-02-01,9:61,10:00",
        "C,R,2027-02-01,11:00,1:00",
        ",R,2027-02-01,9:00,10:00",
        "D,R,2027-02-01,9:00,10:00,Tue",
        "E,R,S,2027-02-01,9:00,10:00,Mon",
        "F\0,R,2027-02-01,9:00,10:00",
    ]
    with pytest.raises(CommandError) as refusal:
        load_file(table(*rows, headings=f"{DATED},Day"))
    assert [line.strip().partition(":")[0] for line in str(refusal.value).splitlines()[1:]] == [
        "row 4, column 'Date'",
        "row 5, column 'Start'",
        "row 6, column 'End'",
        "row 7, column 'Name'",
        "row 8, column 'Day'",
        "row 9",
        "row 10, column 'Name'",
    ]
    assert not change_sets(scope).exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (EXPORTS["Syllabus Plus"], "--first-day: The file counts in weeks"),
        ("Name,Day,Start,End\nA,Mon,9:00,10:00", "--first-day: The time in row 2 has days and no date"),
        ("Name,Start,End\nA,9:00,10:00", "--map: The time in row 2 has no date"),
        ("Name,Start,Start\nA,9:00,10:00", "Two columns are headed 'Start'"),
        (table('"A,R,2027-02-01,9:00,10:00'), "Row 2 is not valid CSV"),
        (EXPORTS["workbook"][:-30], "Is not an XLSX workbook"),
        (b"\xd0\xcf\x11\xe0 old", "old XLS"),
        ("<!DOCTYPE html><html>", "Is a web page"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_what_a_whole_file_lacks_is_said_once(load_file, content, message):
    with pytest.raises(CommandError, match=message):
        load_file(content)


def test_a_room_called_online_is_made_for_sharing(load_file):
    [warning] = load_file(table(*(f"{name},Online,2027-02-01,9:00,10:00" for name in "AB")))["warnings"]
    assert "made non-exclusive" in warning
    assert not Location.objects.get().exclusive


def test_a_zip_bomb_is_refused_unopened(load_file, monkeypatch):
    bomb = io.BytesIO(EXPORTS["workbook"])
    with zipfile.ZipFile(bomb, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * 2**23)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(CommandError, match=r"must unpack to at most.*too_large"):
        load_file(bomb.getvalue())


@pytest.mark.parametrize(
    ("module", "limit"),
    [(file_content, "MAX_FILE_BYTES"), (drafts, "MAX_ACTIVITIES"), (drafts, "MAX_ALLOCATIONS")],
)
def test_a_file_over_a_limit_is_refused(load_file, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(CommandError, match="too_large"):
        load_file(EXPORTS["TimeEdit"])


def test_a_date_that_may_start_with_a_short_year_is_asked_about(load_file, scope):
    with pytest.raises(CommandError, match="could start or end with its year"):
        load_file(table("A,R,24-03-27,9:00,10:00"))
    load_file(table("A,R,24-03-27,9:00,10:00"), "--date-order", "day-first")
    assert slots(scope) == ["R 2027-03-24T09:00-10:00"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table("A,R,2027-03-24,9:00,10:00+02:00"), "give the start one too"),
        ("Name,Room,Day,Weeks,Start,End\nA,R,Mon,1,9:00+02:00,10:00+02:00", "takes no offset"),
    ],
)
def test_an_offset_that_cannot_be_used_is_not_dropped(load_file, content, message):
    with pytest.raises(CommandError, match=message):
        load_file(content, *FIRST_DAY)
