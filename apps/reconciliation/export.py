"""Findings as CSV that is safe to open in a spreadsheet."""

from collections.abc import Iterator

from django.db.models import QuerySet

from apps.reconciliation.models import Finding
from timetabler_bridge.csv_files import csv_lines

COLUMNS = (
    *("run", "kind", "cause", "aggregate_type", "aggregate_id"),
    *("source_version", "source_sequence", "mirror_version", "repaired"),
)
PAGE_ROWS = 2000


def findings_csv(findings: QuerySet[Finding]) -> Iterator[str]:
    """Yield the file in pieces, to be written as UTF-8. The byte order mark tells Excel so."""
    yield "\N{BYTE ORDER MARK}" + csv_lines([COLUMNS])
    rows = findings.order_by("pk").values_list("pk", *COLUMNS)
    after = 0
    while page := list(rows.filter(pk__gt=after)[:PAGE_ROWS]):
        yield csv_lines(row[1:] for row in page)
        after = page[-1][0]
