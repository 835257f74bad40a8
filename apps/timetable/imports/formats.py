"""Any file that can be imported, made into a draft. Its content, and not its name, says what it is."""

import re
from zoneinfo import ZoneInfo

from apps.core.errors import Invalid
from apps.timetable.imports.calendars import read_calendar
from apps.timetable.imports.drafts import Draft, Options
from apps.timetable.imports.headings import CLASSES
from apps.timetable.imports.itc import read_itc
from apps.timetable.imports.tables import read_table
from timetabler_bridge.files.content import BIG_BYTES, Progress, unheard
from timetabler_bridge.files.sheets import csv_rows, xlsx_rows
from timetabler_bridge.parsers import check_year

OLD_OFFICE_MAGIC = b"\xd0\xcf\x11\xe0"


def read_file(content: bytes, options: Options, zone: ZoneInfo, progress: Progress = unheard) -> Draft:
    opening = re.sub(rb"[^!-~]", b"", content[:1000]).upper()
    if options.horizon:
        check_year(options.horizon, "--horizon")
    if content.startswith(OLD_OFFICE_MAGIC):
        raise Invalid("file", "Is an old XLS workbook, or has a password. Save it as XLSX or CSV")
    if opening.startswith((b"<HTML", b"<!DOCTYPEHTML")):
        raise Invalid("file", "Is a web page, such as a login page, and not a timetable")
    if len(content) + len(options.solution or b"") > BIG_BYTES:
        progress("Opening the file")
    if opening.startswith(b"<"):
        return read_itc(content, options, progress)
    if opening.startswith(b"BEGIN:V"):
        return read_calendar(content, options, zone, progress)
    draft = Draft(progress=progress)
    if content.startswith(b"PK\x03\x04"):
        rows = xlsx_rows(content, CLASSES, options.mapping, options.sheet, draft.warnings.append, progress)
    else:
        rows = csv_rows(content, CLASSES, options.mapping, options.encoding)
    read_table(rows, options, draft)
    return draft
