"""Finding a table's heading row, and which column holds each field."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from timetabler_bridge.errors import Invalid
from timetabler_bridge.parsers import printable

MAX_TITLE_ROWS = 30


class Column(NamedTuple):
    position: int
    heading: str


Columns = dict[str, list[Column]]


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold().replace("(s)", "")) or heading


@dataclass(frozen=True)
class TableKind:
    """What one kind of table holds. A `mapping` gives a file's own heading for some of the fields."""

    usual: Mapping[str, str]  # Each field's usual headings, with commas between.
    required: Sequence[Sequence[str]]  # One field of each group. The last group tells a sheet of this kind.
    lists: Sequence[str] = ()  # Fields that may take several columns.
    keys: Sequence[str] = ()  # Fields that can be mapped to a column which also holds another field.
    exact: Sequence[str] = ()  # Fields that take all of a stored value, though its cell shows it rounded.
    row_by_row: bool = False  # A row that cannot be read is refused alone, and does not refuse its file.

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        return {field: [_plain(each) for each in usual.split(",")] for field, usual in self.usual.items()}

    def read_mapping(self, pairs: Sequence[str]) -> dict[str, str]:
        """Read FIELD=HEADING pairs. An empty heading says that the file lacks the field."""
        mapping: dict[str, str] = {}
        for pair in pairs:
            field, sign, heading = (part.strip() for part in pair.partition("="))
            if not sign or field not in self.usual:
                raise Invalid("--map", f"Write FIELD=HEADING, where FIELD is one of {', '.join(self.usual)}")
            if mapping.setdefault(field, heading) != heading:
                raise Invalid("--map", f"{field} is given twice")
        return mapping

    def best_headings(self, rows: Sequence[Sequence[str]], mapping: Mapping[str, str]) -> tuple[int, Columns]:
        """Return the index of the first row that names the most fields, and their columns."""
        found = [self._columns(row, mapping) for row in rows]
        best = max(range(len(rows)), key=lambda index: len(found[index]))
        if not found[best]:  # So that the refusal shows the likeliest headings.
            best = max(range(len(rows)), key=lambda index: sum(map(bool, rows[index])))
        return best, found[best]

    def check_headings(self, row: Sequence[str], columns: Columns, mapping: Mapping[str, str]) -> None:
        def refuse(problem: str) -> Invalid:
            return Invalid("--map", f"{problem}. The headings are: {printable(', '.join(filter(None, row)))}")

        for field, heading in mapping.items():
            if heading and field not in columns:
                raise refuse(f"No column is headed {printable(heading)!r}")
        for field, found in columns.items():
            if len(found) > 1 and field not in self.lists:
                raise refuse(f"Two columns are headed {printable(found[0].heading)!r}. Rename one")
        for choices in self.required:
            if not columns.keys() & choices:
                raise refuse(f"No column is known to hold the {choices[0]}. Name it, as {choices[0]}=HEADING")

    def _columns(self, row: Sequence[str], mapping: Mapping[str, str]) -> Columns:
        present: Columns = {}
        for position, heading in enumerate(row):
            present.setdefault(_plain(heading), []).append(Column(position, heading))
        taken = {_plain(heading) for field, heading in mapping.items() if field not in self.keys}
        columns: Columns = {}
        for field in self.usual:
            usual = [spelling for spelling in self._spellings[field] if spelling not in taken]
            for spelling in [_plain(mapping[field])] if field in mapping else usual:
                if spelling and spelling in present:
                    columns.setdefault(field, present[spelling])
        numbered: Columns = {}
        for spelling in present.keys() - taken:
            if spelling[-1:].isdigit() and spelling[-2:-1].isalpha():
                numbered.setdefault(spelling[:-1], []).extend(present[spelling])
        # A list may go on in numbered columns, such as Room 2. One alone is more likely a cell of a row.
        for field in (field for field in self.lists if numbered and field not in mapping):
            more = [column for spelling in self._spellings[field] for column in numbered.get(spelling, ())]
            if len(found := sorted({*columns.get(field, ()), *more})) > 1:
                columns[field] = found
        return columns
