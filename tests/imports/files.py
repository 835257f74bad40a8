"""Small files to import, and ways to see what came of them."""

import io
from datetime import datetime
from zoneinfo import ZoneInfo

import openpyxl

from apps.core.imports.drafts import Options
from apps.core.imports.formats import read_file
from apps.timetable.models import Activity

DATED = "Name,Room,Date,Start,End"
LONDON = ZoneInfo("Europe/London")


def table(*rows, headings=DATED):
    return "\n".join([headings, *rows]) + "\n"


def workbook(*rows, cover=False):
    book, output = openpyxl.Workbook(), io.BytesIO()
    sheet = book.create_sheet("Classes") if cover else book.active
    for row in rows:
        sheet.append(row)
    book.save(output)
    return output.getvalue()


def draft_of(content, known=(), **options):
    """Read a file as an import in London would, with no database."""
    content = content if isinstance(content, bytes) else content.encode()
    draft = read_file(content, Options(**options), LONDON, is_known_room=known.__contains__)
    draft.refuse_faults()
    return draft


def meetings(draft):
    """Each dated occurrence's rooms, with its start and the time of its end in London."""

    def local(text):
        moment = datetime.fromisoformat(text)
        return moment.astimezone(LONDON) if moment.tzinfo else moment

    return sorted(
        f"{'+'.join(state['locations'])} {local(each['start']):%Y-%m-%d %H:%M}-{local(each['end']):%H:%M}"
        for _, _, state in draft.activities
        for each in state.get("occurrences", ())
    )


def counts(report):
    return report["created"], report["updated"], report["removed"]


def slots(scope):
    """Each occurrence's rooms, with its start and the time of its end in UTC."""
    return sorted(
        f"{'+'.join(each.locations)} {period['start'][:16]}-{period['end'][11:16]}".strip()
        for each in Activity.objects.filter(scope=scope)
        for period in each.occurrences
    )
