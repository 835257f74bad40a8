"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

FORMULA_STARTS = ("=", "+", "-", "@")


def csv_file(rows: Iterable[Iterable[object]]) -> bytes:
    """Write UTF-8 with the mark that tells Excel so."""
    return csv_lines(rows).encode("utf-8-sig")


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    """Text that would run as a formula gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS) else cell
