import io
import re
import zipfile
from datetime import date, time

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH

from tests.imports.files import DATED, draft_of, meetings, table
from timetabler_bridge.errors import Invalid
from timetabler_bridge.files.headings import TableKind
from timetabler_bridge.files.number_formats import shown
from timetabler_bridge.files.sheets import read_rows

HEADINGS = DATED.split(",")
MAY = date(2027, 5, 17)


def saved(*rows, merged=(), prepare=lambda book: None):
    """A cell is a value, or a value and its number format."""
    book, output = openpyxl.Workbook(), io.BytesIO()
    prepare(book)
    for number, row in enumerate(rows, 1):
        for column, cell in enumerate(row, 1):
            book.active.cell(number, column, cell[0] if isinstance(cell, tuple) else cell)
            if isinstance(cell, tuple):
                book.active.cell(number, column).number_format = cell[1]
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(output)
    return output.getvalue()


def rewritten(content, pattern, replacement):
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(output, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(pattern, replacement, old.read(name).decode()))
    return output.getvalue()


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (1.1, "0.00", "1.10"),
        (1.1, "00.00", "01.10"),
        (1.1 + 2.2, "General", "3.3"),
        (101.0, "General", "101"),
        (1.005, "0.00", "1.01"),
        (1.5, "0.0#", "1.5"),
        (0.5, "#.00", ".50"),
        (7, "000", "007"),
        (1234, "000", "1234"),
        (0, "0", "0"),
        (-1.1, "0.00", "-1.10"),
        (-1, "0;(0)", "(1)"),
        (101, '"B"0', "B101"),
        (101, r"0\.00", "1.01"),
        (930, '00":"00', "09:30"),
        (7, r"\R-000", "R-007"),
        (7, '"Room; "General', "Room; 7"),
        (7, "@", "7"),
        (7, "", "7"),
        ("A", '"Lab "@', "Lab A"),
        ("A", "0.00", "A"),
        (7, "[Red][$-809]000", "007"),
        (17, "[<10]000;0.0", "17.0"),
        (1001, "#,##0", "1001"),
        (12, '_(* #,##0_);_(* (#,##0);_(* "-"_);_(@_)', " 12 "),
        (0.25, "0%", "25%"),
        (1.5, "# ?/?", "1 1/2"),
        (1e20, "0.00", "100000000000000000000.00"),
        (time(14, 30), "h:mm AM/PM", "2:30 PM"),
        (time(9), "hh:mm:ss", "09:00"),
    ],
)
def test_a_value_is_read_as_its_format_shows_it(value, number_format, text):
    assert shown(value, number_format) == text


def test_rooms_and_times_typed_as_numbers_keep_their_zeros():
    content = saved(
        HEADINGS,
        ["A", (1.1, "0.00"), MAY, (14.3, "0.00"), (15, "0.00")],
        ["B", (7, "000"), 46524, (900, "0000"), (0.4375, "0.00")],
        ["C", (1001, "#,##0"), (46524, "#,##0.00"), time(7), (time(20, 30), "h:mm AM/PM")],
    )
    assert meetings(draft_of(content)) == [
        "007 2027-05-17 09:00-10:30",
        "1.10 2027-05-17 14:30-15:00",
        "1001 2027-05-17 19:00-20:30",
    ]


def test_a_format_does_not_round_a_length_or_hide_a_date():
    headings = ["Name", "Room", "Day", "Date", "Start", "Duration (hours)"]
    content = saved(headings, ["A", "R", (MAY, "dddd"), (MAY, "ddd"), "9:00", (1.5, "0")])
    assert meetings(draft_of(content)) == ["R 2027-05-17 09:00-10:30"]


def test_a_day_number_counts_from_its_workbooks_own_first_day():
    content = saved(
        HEADINGS, ["A", 45062, 45062, 9, 10], prepare=lambda book: setattr(book, "epoch", MAC_EPOCH)
    )
    assert meetings(draft_of(content)) == ["45062 2027-05-17 09:00-10:00"]


@pytest.mark.parametrize(
    "error", ["#N/A", "#REF!", "#DIV/0!", "#NAME?", "#SPILL!", "#NV", "#¡VALOR!", "Err:502"]
)
def test_an_error_is_named_by_its_cell_in_a_workbook_or_its_csv(error):
    row = ["A", error, "2027-05-17", "9:00", "10:00"]
    for content in (saved(HEADINGS, row), table(",".join(row))):
        with pytest.raises(Invalid, match=re.escape(f"cell B2 (row 2, column 'Room') shows {error}")):
            draft_of(content)


def test_an_error_in_a_column_that_is_not_read_and_a_room_with_a_number_sign_are_no_fault():
    content = saved([*HEADINGS, "Notes", "Sum"], ["A", "#12", MAY, 9, 10, "#N/A", "=1+1"])
    assert meetings(draft_of(content)) == ["#12 2027-05-17 09:00-10:00"]


def test_a_formula_gives_its_stored_value_or_is_named():
    def storing(kind, value):
        cell = f'<c r="B2" t="{kind}"><f>Z1</f><v>{value}</v></c>'
        return rewritten(content, r'<c r="B2".*?</c>', cell)

    content = saved(HEADINGS, ["A", "=Z1", MAY, 9, 10])
    for uncalculated in (content, storing("n", 0)):
        with pytest.raises(Invalid, match=r"cell B2 .* is a formula with no stored value"):
            draft_of(uncalculated)
    assert list(draft_of(storing("str", "Lab")).locations) == ["Lab"]
    assert list(draft_of(storing("str", "")).locations) == []
    assert list(draft_of(rewritten(storing("n", 0), 'fullCalcOnLoad="1"', "")).locations) == ["0"]


def test_merged_cells_belong_to_every_row_that_they_reach():
    content = saved(
        ["Spring"],
        ["Name", "Room", None, "Date", "Time", None],
        [None, None, None, None, "Start", "End"],
        ["A", "R", "S", MAY, 9, 10],
        ["B", None, None, None, 10, 11],
        [],
        ["C", None, None, MAY, "11-12"],
        merged=["A1:F1", "A2:A3", "B2:C3", "D2:D3", "E2:F2", "B4:B6", "D4:D5", "E7:F7"],
    )
    assert meetings(draft_of(content)) == [
        " 2027-05-17 11:00-12:00",
        "R 2027-05-17 10:00-11:00",
        "R+S 2027-05-17 09:00-10:00",
    ]


def test_hidden_rows_are_read_and_named():
    def hide(book):
        book.active.row_dimensions[2].hidden = True

    draft = draft_of(saved(HEADINGS, ["A", "R", MAY, 9, 10], prepare=hide))
    assert (len(draft.activities), draft.warnings) == (
        1,
        ["Rows that are hidden, and were read too: 1 (row 2)"],
    )


def test_any_kind_of_table_is_read_in_the_same_way():
    def read(content):
        kind = TableKind({"name": "name", "building": "building"}, required=[["name"]])
        return [row.cells for row in read_rows(content, kind, {}, warn=print)][1:]

    rows = (["Name", "Building"], [(1.1, "0.00"), "Mill"], [(7, "000")])
    assert read(saved(*rows, merged=["B2:B3"])) == [["1.10", "Mill"], ["007", "Mill"]]
    with pytest.raises(Invalid, match="cell A4"):
        read(saved(*rows, ["#REF!"]))
    with pytest.raises(Invalid, match="Is an iCalendar file, and not a table"):
        read(b"BEGIN:VCALENDAR\r\n")


def archive(*names):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as packed:
        for name in names:
            packed.writestr(name, "")
    return output.getvalue()


OTHER_FILES = {
    "a PDF": b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n",
    "a PDF,": b"\r\n%PDF-1.4\n1 0 obj\n",
    "a picture": b"\x89PNG\r\n\x1a\n",
    "a picture.": b"\xff\xd8\xff\xe0",
    "an archive": b"\x1f\x8b\x08",
    "a ZIP archive": archive("term.csv"),
    "a Word document": archive("[Content_Types].xml", "word/document.xml"),
    "an OpenDocument file": archive("mimetype", "content.xml"),
    "a binary XLSB": archive("[Content_Types].xml", "xl/workbook.bin"),
    "an RTF document": rb"{\rtf1",
    "JSON": b'[\n  {"name": "A"}]',
    "a web page": b'<?xml version="1.0"?>\n<!-- Report --><html>',
    "a web page,": "<table><tr>".encode("utf-16"),
    "an Excel 2003 XML": b'<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet">',
    "a contact card": b"BEGIN:VCARD\r\n",
}


@pytest.mark.parametrize("kind", OTHER_FILES)
def test_a_file_that_is_no_table_is_called_what_it_is(kind):
    with pytest.raises(Invalid, match=f"file: Is {kind}"):
        draft_of(OTHER_FILES[kind])
