"""CSV text and XLSX workbooks, both as numbered rows of trimmed text."""

import csv
import io
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta
from itertools import islice
from typing import Any, NamedTuple

import openpyxl

from timetabler_bridge.errors import BridgeError, Invalid, TooLarge
from timetabler_bridge.files.content import Progress, decode, unheard
from timetabler_bridge.files.headings import MAX_TITLE_ROWS, TableKind
from timetabler_bridge.files.kinds import FileKind, kind_of
from timetabler_bridge.files.workbooks import unpack
from timetabler_bridge.parsers import printable

MAX_ROWS = 300_000
MAX_COLUMNS = 200
MAX_LINES = 1_048_576  # Empty ones too. A spreadsheet holds no more.
HEADING_LINES = 1000  # How far down a sheet its headings are looked for, to choose among sheets.
ROWS_A_REPORT = 5000
LAST_TIME_ONLY_YEAR = 1904  # A spreadsheet keeps a time of 24:00 as a day of its first year.


class Row(NamedTuple):
    number: int
    cells: list[str]


def read_rows(
    content: bytes,
    kind: TableKind,
    mapping: Mapping[str, str],
    *,
    warn: Callable[[str], None],
    sheet: str | None = None,
    encoding: str | None = None,
    progress: Progress = unheard,
) -> list[Row]:
    """Read a CSV file or a workbook, whichever it is. Any other file is refused as what it is."""
    found = kind_of(content)
    if found == FileKind.XLSX:
        return xlsx_rows(content, kind, mapping, sheet, warn, progress)
    if found != FileKind.CSV:
        raise Invalid("file", f"Is {found}, and not a table. Give an XLSX or CSV file")
    return csv_rows(content, kind, mapping, encoding)


def csv_rows(content: bytes, kind: TableKind, mapping: Mapping[str, str], encoding: str | None) -> list[Row]:
    text = decode(content, encoding)
    if text.count("\n") > MAX_LINES:
        raise _too_many_rows()

    def known_fields(delimiter: str) -> tuple[int, int]:
        top: list[list[str]] = []
        with suppress(Invalid):
            for row in islice(_filled(_records(text, delimiter)), MAX_TITLE_ROWS):
                top.append(row.cells)
        return (len(kind.best_headings(top, mapping)[1]), max(map(len, top))) if top else (0, 0)

    return list(_filled(_records(text, max(",;\t|", key=known_fields))))


def xlsx_rows(
    content: bytes,
    kind: TableKind,
    mapping: Mapping[str, str],
    sheet: str | None,
    warn: Callable[[str], None],
    progress: Progress = unheard,
) -> list[Row]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles and extensions, which we do not read.
            book = openpyxl.load_workbook(unpack(content, progress), read_only=True, data_only=True)
            sheets = {each.title: each for each in book.worksheets if each.sheet_state == "visible"}
            if sheet and sheet not in sheets:
                raise Invalid("--sheet", f"The sheets are: {printable(', '.join(sheets))}")
            candidates = (title for title in sheets if _is_of_kind(sheets[title], kind, mapping))
            title = sheet or next(candidates, next(iter(sheets)))
            if len(sheets) > 1 and not sheet:
                warn(f"Only the sheet {title!r} was read. --sheet names another")
            rows = []
            for row in _sheet_rows(sheets[title]):
                rows.append(row)
                if not len(rows) % ROWS_A_REPORT:
                    progress(f"Opening the sheet: at row {row.number}")
            return rows
    except BridgeError:
        raise
    except Exception:  # openpyxl has no error of its own: a damaged part raises whatever it runs into.
        advice = "Save it again as XLSX or CSV"
        raise Invalid("file", f"Is not an XLSX workbook, or is damaged. {advice}") from None


def _sheet_rows(sheet: Any, lines: int | None = None) -> Iterator[Row]:
    sheet.reset_dimensions()  # Many exporters state them wrongly.
    return _filled(islice(sheet.iter_rows(max_col=MAX_COLUMNS, values_only=True), lines))


def _is_of_kind(sheet: Any, kind: TableKind, mapping: Mapping[str, str]) -> bool:
    top = [row.cells for row in islice(_sheet_rows(sheet, HEADING_LINES), MAX_TITLE_ROWS)]
    return bool(top and kind.best_headings(top, mapping)[1].keys() & kind.required[-1])


def _records(text: str, delimiter: str) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for record in reader:
            number += 1
            yield record[:MAX_COLUMNS]
    except csv.Error as error:
        raise Invalid("file", f"Row {number + 1} is not valid CSV ({error}). Check its quotes") from None


def _filled(records: Iterable[Sequence[object]]) -> Iterator[Row]:
    filled = 0
    for number, record in enumerate(records, 1):
        if number > MAX_LINES or filled > MAX_ROWS + MAX_TITLE_ROWS:
            raise _too_many_rows()
        if record.count(None) == len(record):
            continue
        cells = ["" if value is None else _text(value) for value in record]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            filled += 1
            yield Row(number, cells)


def _text(value: object) -> str:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).replace("\xa0", " ").replace("\u202f", " ").strip()
    if isinstance(value, datetime) and value.year > LAST_TIME_ONLY_YEAR:
        return (value + timedelta(seconds=30)).isoformat(" ", "minutes")
    if isinstance(value, datetime | time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    if isinstance(value, timedelta):
        return "{:02}:{:02}".format(*divmod(round(value.total_seconds() / 60), 60))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _too_many_rows() -> TooLarge:
    return TooLarge(f"file: Must have at most {MAX_ROWS} rows")
