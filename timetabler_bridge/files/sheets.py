"""CSV text and XLSX workbooks, both as numbered rows of trimmed text."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any

import openpyxl
from openpyxl.utils import get_column_letter

from timetabler_bridge.errors import BridgeError, Invalid, TooLarge
from timetabler_bridge.files.content import Progress, decode, unheard
from timetabler_bridge.files.headings import MAX_TITLE_ROWS, TableKind
from timetabler_bridge.files.kinds import FileKind, kind_of
from timetabler_bridge.files.number_formats import Abridged
from timetabler_bridge.files.workbooks import unpack
from timetabler_bridge.files.worksheets import MAX_COLUMNS, UNCALCULATED, Worksheet, fill_down, put
from timetabler_bridge.files.worksheets import Row as Row
from timetabler_bridge.parsers import printable
from timetabler_bridge.words import first_few

MAX_ROWS = 300_000
MAX_LINES = 1_048_576  # Empty ones too. A spreadsheet holds no more.
HEADING_LINES = 1000  # How far down a sheet its headings are looked for, to choose among sheets.
ROWS_A_REPORT = 5000
# What a spreadsheet shows where a formula failed, in any of its languages. It saves the same in CSV.
ERROR = re.compile(r"#(?:N/[ABD]|NV|##+|GETTING_DATA|[¡¿]?[^\W\d_a-z][^\W_a-z]+(?:/0)?[!?])|Err:\d{3}")
KEPT_AS_TEXT = re.compile(r'="([^"]*)"')  # How an exporter stops a spreadsheet from making 7 of 007.
INVISIBLE = re.compile("[\u200b\u2060\ufeff\xad]")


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

    return _checked(list(_filled(_records(text, max(",;\t|", key=known_fields)))), kind, mapping)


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
            rows, worksheet = [], Worksheet(sheets[title])
            for row in _filled(worksheet.records()):
                rows.append(row)
                if not len(rows) % ROWS_A_REPORT:
                    progress(f"Opening the sheet: at row {row.number}")
            if hidden := [f"row {row.number}" for row in rows if worksheet.is_hidden(row)]:
                warn(f"Rows that are hidden, and were read too: {len(hidden)} ({first_few(hidden)})")
            fill_down(rows, worksheet.merges())
            _spread_headings(rows, worksheet.merges(), kind, mapping)
            return _checked(rows, kind, mapping)
    except BridgeError:
        raise
    except Exception:  # openpyxl has no error of its own: a damaged part raises whatever it runs into.
        advice = "Save it again as XLSX or CSV"
        raise Invalid("file", f"Is not an XLSX workbook, or is damaged. {advice}") from None


def _is_of_kind(sheet: Any, kind: TableKind, mapping: Mapping[str, str]) -> bool:
    lines = takewhile(lambda record: record[0] <= HEADING_LINES, Worksheet(sheet).records())
    top = [row.cells for row in islice(_filled(lines), MAX_TITLE_ROWS)]
    return bool(top and kind.best_headings(top, mapping)[1].keys() & kind.required[-1])


def _spread_headings(
    rows: list[Row], merges: Sequence[Any], kind: TableKind, mapping: Mapping[str, str]
) -> None:
    """A heading that is merged over several columns of a list, such as rooms, heads each of them."""
    if rows and merges:
        index, columns = kind.best_headings([row.cells for row in rows[:MAX_TITLE_ROWS]], mapping)
        lists = {position: heading for field in kind.lists for position, heading in columns.get(field, ())}
        for merge in merges:
            if merge.min_row <= rows[index].number <= merge.max_row and merge.min_col - 1 in lists:
                heading = lists.pop(merge.min_col - 1)
                for position in range(merge.min_col, min(merge.max_col, MAX_COLUMNS)):
                    put(rows[index], position, heading)


def _checked(rows: list[Row], kind: TableKind, mapping: Mapping[str, str]) -> list[Row]:
    """Refuse failed formulas in the columns that will be read, and complete what a format has abridged."""
    if not rows:
        return rows
    index, columns = kind.best_headings([row.cells for row in rows[:MAX_TITLE_ROWS]], mapping)
    read = sorted({column for found in columns.values() for column in found})
    exact = {position for field in kind.exact for position, _ in columns.get(field, ())}
    failed = []
    for number, cells in rows[index + 1 :]:
        for position, heading in read:
            text = cells[position] if position < len(cells) else ""
            if isinstance(text, Abridged):
                cells[position] = text.whole if position in exact else str(text)
            elif not kind.row_by_row and ERROR.fullmatch(text):
                place = (
                    f"{get_column_letter(position + 1)}{number} (row {number}, column {printable(heading)!r})"
                )
                problem = (
                    "is a formula with no stored value" if text == UNCALCULATED else f"shows {text[:20]}"
                )
                failed.append(f"cell {place} {problem}")
    if failed:
        advice = "Open it in a spreadsheet, correct or clear any error, and save it again"
        raise Invalid("file", f"Has formulas that give no value: {first_few(failed)}. {advice}")
    return rows


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for record in reader:
            number += 1
            yield number, record[:MAX_COLUMNS]
    except csv.Error as error:
        raise Invalid("file", f"Row {number + 1} is not valid CSV ({error}). Check its quotes") from None


def _filled(records: Iterable[tuple[int, list[str]]]) -> Iterator[Row]:
    filled = 0
    for count, (number, record) in enumerate(records, 1):
        if max(count, number) > MAX_LINES or filled > MAX_ROWS + MAX_TITLE_ROWS:
            raise _too_many_rows()
        cells = list(map(_trimmed, record))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            filled += 1
            yield Row(number, cells)


def _trimmed(text: str) -> str:
    if isinstance(text, Abridged):
        return Abridged(_trimmed(str(text)), text.whole)
    if not text.isascii():
        text = (
            INVISIBLE.sub("", unicodedata.normalize("NFC", text)).replace("\xa0", " ").replace("\u202f", " ")
        )
    if text.startswith('="') and (match := KEPT_AS_TEXT.fullmatch(text.strip())):
        text = match[1]
    return text.strip()


def _too_many_rows() -> TooLarge:
    return TooLarge(f"file: Must have at most {MAX_ROWS} rows")
