"""A table's rows, with their text by field."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from apps.core.errors import Invalid
from timetabler_bridge.files.cells import Unreadable, is_placeholder
from timetabler_bridge.files.headings import Column, Columns
from timetabler_bridge.files.sheets import ERROR, Row
from timetabler_bridge.parsers import printable

T = TypeVar("T")

MAX_CELL_LENGTH = 5000
HALF = re.compile(r"[ap]\.? ?m\.?|[ap]", re.IGNORECASE)
HALF_HEADING = re.compile(r"a\.?m\W*(?:or )?p\.?m|meridi|time of day", re.IGNORECASE)
END_HEADING = re.compile(r"end|finish|\bto\b|until", re.IGNORECASE)


class Line:
    """A field that the file lacks is empty, and so is a placeholder, unless it is the class's name."""

    def __init__(self, row: Row, columns: Columns) -> None:
        self.place, self.width, self.columns = f"row {row.number}", len(row.cells), columns
        self.row = row
        self.text = {field: "\n".join(self.cells(field)).strip() for field in columns}

    def __getitem__(self, field: str) -> str:
        return self.text.get(field, "")

    def cells(self, field: str) -> list[str]:
        """Give the text of each of a field's columns."""
        texts = (_cell(self.row, position) for position, _ in self.columns.get(field, ()))
        return [text if field == "name" or not is_placeholder(text) else "" for text in texts]

    def check_width(self, headings: int) -> None:
        if self.width > headings:
            raise Invalid("row", "Has more cells than there are headings. Quote a cell that holds a list")

    def check_length(self, field: str) -> None:
        if len(self[field]) > MAX_CELL_LENGTH:
            raise Invalid(field, f"Is over {MAX_CELL_LENGTH} characters long")

    def shows_error(self, field: str) -> bool:
        """Say whether a formula failed in one of a field's cells, where `#N/A` would pass for "none"."""
        return any(ERROR.fullmatch(_cell(self.row, position)) for position, _ in self.columns[field])

    def read(self, field: str, reader: Callable[..., T], *arguments: object, text: str | None = None) -> T:
        try:
            return reader(self[field] if text is None else text, *arguments)
        except Unreadable as error:
            raise Invalid(field, f"{printable(self[field][:60])!r}: {error}") from None


def half_columns(headings: Sequence[str], rows: Sequence[Row], columns: Columns) -> Columns:
    """Find the columns that hold only the am or pm of a time, as the fields `start_half` and `end_half`."""
    taken = {position for found in columns.values() for position, _ in found}
    beside_times = {columns[field][0].position + 1 for field in ("start", "end") if field in columns}
    halves = []
    for position, heading in enumerate([*headings, ""]):  # The last may have no heading.
        if position not in taken and (position in beside_times or HALF_HEADING.search(heading)):
            texts = {_cell(row, position) for row in rows}
            if any(map(HALF.fullmatch, texts)) and (HALF_HEADING.search(heading) or _only_halves(texts)):
                halves.append([Column(position, heading)])
    if len(halves) == 1 and END_HEADING.search(halves[0][0].heading):
        return {"end_half": halves[0]}
    return dict(zip(("start_half", "end_half"), halves, strict=False))


def _only_halves(texts: set[str]) -> bool:
    """Under any other heading, a lone A or P is more likely a group."""
    return all(is_placeholder(text) or (len(text) > 1 and HALF.fullmatch(text)) for text in texts)


def _cell(row: Row, position: int) -> str:
    return row.cells[position] if position < len(row.cells) else ""
