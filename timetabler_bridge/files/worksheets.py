"""One sheet of a workbook, with each cell as it is shown.

openpyxl's public reader for large files gives neither merged cells nor which formulas lack a value, so this
uses the parser beneath it.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from timetabler_bridge.files.dates import DAY_NUMBER
from timetabler_bridge.files.number_formats import Abridged, shown

MAX_COLUMNS = 200
UNCALCULATED = "#UNCALCULATED!"  # Stands for a formula with no stored value, as an error does for its own.
# A program that cannot calculate may store 0 for each formula, and ask for them all to be worked out.
CALCULATE_ON_OPENING = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")


class Row(NamedTuple):
    number: int
    cells: list[str]


class Worksheet(WorkSheetParser):  # type: ignore[misc]
    """Can be read once."""

    def __init__(self, sheet: Any) -> None:
        book = sheet.parent
        formats = {"date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
        super().__init__(sheet._get_source(), sheet._shared_strings, True, book.epoch, **formats)
        self.sheet = sheet
        self.formats: dict[int, str] = {}
        parts = (name for name in book._archive.namelist() if name.endswith("workbook.xml"))
        self.distrusts_zero = any(CALCULATE_ON_OPENING.search(book._archive.read(name)) for name in parts)

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        if element.find(FORMULA_TAG) is not None and element.get("t") != "inlineStr":
            stored = element.findtext(VALUE_TAG)
            is_empty = stored is None or (not stored and element.get("t") != "str")
            if is_empty or (stored == "0" and self.distrusts_zero):
                cell.update(value=UNCALCULATED, style_id=0)
        return cell

    def records(self) -> Iterator[tuple[int, list[str]]]:
        for number, cells in self.parse():
            texts = {
                cell["column"]: self._text(cell["value"], cell["style_id"] or 0)
                for cell in cells
                if cell["value"] is not None and cell["column"] <= MAX_COLUMNS
            }
            yield number, [texts.get(column, "") for column in range(1, max(texts, default=0) + 1)]

    def is_hidden(self, row: Row) -> bool:
        return self.row_dimensions.get(str(row.number), {}).get("hidden") in ("1", "true")

    def merges(self) -> list[Any]:
        """They are known once every record has been read."""
        return list(self.merged_cells.mergeCell) if self.merged_cells else []

    def _text(self, value: Any, style: int) -> str:
        if style not in self.formats:
            self.formats[style] = "General"
            if style < len(self.sheet.parent._cell_styles):
                self.formats[style] = ReadOnlyCell(self.sheet, 1, 1, None, style_id=style).number_format
        if isinstance(value, str):
            return shown(unescape(value) if "_x" in value else value, self.formats[style])
        text = shown(value, self.formats[style])
        if self.epoch == MAC_EPOCH and DAY_NUMBER.fullmatch(text):  # Its days are counted from 1904.
            return Abridged(text, str(value + (MAC_EPOCH - WINDOWS_EPOCH).days))
        return text


def fill_down(rows: Sequence[Row], merges: Sequence[Any]) -> None:
    """Give each row the text of the merged cells that reach down into it. No row is added."""
    numbers = [row.number for row in rows]
    filled_to: dict[int, int] = defaultdict(int)
    for merge in sorted(merges, key=lambda merge: merge.min_row):
        first, stop = bisect_left(numbers, merge.min_row), bisect_right(numbers, merge.max_row)
        position = merge.min_col - 1
        if first == stop or numbers[first] != merge.min_row or first < filled_to[position]:
            continue  # It is empty or, in a damaged file, lies over another.
        filled_to[position] = stop
        if position < len(rows[first].cells):
            for row in rows[first + 1 : stop]:
                put(row, position, rows[first].cells[position])


def put(row: Row, position: int, text: str) -> None:
    row.cells.extend([""] * (position + 1 - len(row.cells)))
    row.cells[position] = text
