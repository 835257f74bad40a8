import io
import zipfile

import pytest
from openpyxl.worksheet._reader import WorkSheetParser

from apps.core.imports.headings import CLASSES
from tests.imports.files import DATED, workbook
from timetabler_bridge.files.sheets import Row, xlsx_rows
from timetabler_bridge.files.workbooks import PIECE_BYTES

EMPTY = (
    '<row r="{0}" s="0" customFormat="1"/>',
    '<row ht="15" r="{0}"><c r="A{0}" s="0"/><c r="B{0}" s="0"></c></row>',
    '<row r="{0}">\n  <c r="A{0}" s="0" />\n</row>',
)
FILLED = '<row r="9000"><c r="A9000"/><c r="B9000" t="inlineStr"><is><t>&lt;row r="1"/></t></is></c></row>'


@pytest.mark.parametrize("piece_bytes", [PIECE_BYTES, 4000])
def test_rows_of_formatting_alone_are_never_parsed_and_the_others_keep_their_numbers(
    monkeypatch, piece_bytes
):
    def parse_row(parser, row, real=WorkSheetParser.parse_row):
        parsed.append(row.get("r"))
        return real(parser, row)

    rows = "".join(EMPTY[number % len(EMPTY)].format(number) for number in range(2, 9000)) + FILLED
    output, parsed = io.BytesIO(), []
    with (
        zipfile.ZipFile(io.BytesIO(workbook(DATED.split(",")))) as plain,
        zipfile.ZipFile(output, "w") as book,
    ):
        for name in plain.namelist():
            book.writestr(name, plain.read(name).replace(b"</sheetData>", f"{rows}</sheetData>".encode()))
    monkeypatch.setattr(WorkSheetParser, "parse_row", parse_row)
    monkeypatch.setattr("timetabler_bridge.files.workbooks.PIECE_BYTES", piece_bytes)

    read = xlsx_rows(output.getvalue(), CLASSES, {}, None, print)

    assert read == [Row(1, DATED.split(",")), Row(9000, ["", '<row r="1"/>'])]
    assert len(set(parsed)) <= 2 + len(rows) // piece_bytes
