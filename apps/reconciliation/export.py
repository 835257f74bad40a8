"""Findings as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator

from django.db.models import QuerySet

from apps.reconciliation.models import Finding

COLUMNS = (
    *("run", "kind", "cause", "aggregate_type", "aggregate_id"),
    *("source_version", "source_sequence", "mirror_version", "repaired"),
)
FORMULA_STARTS = ("=", "+", "-", "@")
PAGE_ROWS = 2000


def findings_csv(findings: QuerySet[Finding]) -> Iterator[str]:
    """Yield the file in pieces, to be written as UTF-8. The byte order mark tells Excel so."""
    yield "\N{BYTE ORDER MARK}" + _lines([COLUMNS])
    rows = findings.order_by("pk").values_list("pk", *COLUMNS)
    after = 0
    while page := list(rows.filter(pk__gt=after)[:PAGE_ROWS]):
        yield _lines(map(_inert, row[1:]) for row in page)
        after = page[-1][0]


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS) else cell
