"""Small files to import, and ways to see what came of them."""

import io

import openpyxl

from apps.timetable.models import Activity

DATED = "Name,Room,Date,Start,End"


def table(*rows, headings=DATED):
    return "\n".join([headings, *rows]) + "\n"


def workbook(*rows, cover=False):
    book, output = openpyxl.Workbook(), io.BytesIO()
    sheet = book.create_sheet("Classes") if cover else book.active
    for row in rows:
        sheet.append(row)
    book.save(output)
    return output.getvalue()


def counts(report):
    return report["created"], report["updated"], report["removed"]


def slots(scope):
    """Each occurrence's rooms, with its start and the time of its end in UTC."""
    return sorted(
        f"{'+'.join(each.locations)} {period['start'][:16]}-{period['end'][11:16]}".strip()
        for each in Activity.objects.filter(scope=scope)
        for period in each.occurrences
    )
