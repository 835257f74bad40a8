"""Any file that can be imported, made into a draft. Its content, and not its name, says what it is."""

import re
from typing import IO
from zoneinfo import ZoneInfo

from apps.core.errors import Invalid, TooLarge
from apps.core.parsing import check_year
from apps.timetable.imports.calendars import read_calendar
from apps.timetable.imports.drafts import MAX_FILE_BYTES, Draft, Options
from apps.timetable.imports.itc import read_itc
from apps.timetable.imports.sheets import csv_rows, xlsx_rows
from apps.timetable.imports.tables import read_table

OLD_OFFICE_MAGIC = b"\xd0\xcf\x11\xe0"


def read_bounded(file: IO[bytes], field: str) -> bytes:
    content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise TooLarge(f"{field}: Must be at most {MAX_FILE_BYTES // 2**20} MiB")
    return content


def read_file(content: bytes, options: Options, zone: ZoneInfo) -> Draft:
    opening = re.sub(rb"[^!-~]", b"", content[:1000]).upper()
    if options.horizon:
        check_year(options.horizon, "--horizon")
    if content.startswith(OLD_OFFICE_MAGIC):
        raise Invalid("file", "Is an old XLS workbook, or has a password. Save it as XLSX or CSV")
    if opening.startswith((b"<HTML", b"<!DOCTYPEHTML")):
        raise Invalid("file", "Is a web page, such as a login page, and not a timetable")
    if opening.startswith(b"<"):
        return read_itc(content, options)
    if opening.startswith(b"BEGIN:V"):
        return read_calendar(content, options, zone)
    draft = Draft()
    is_zip = content.startswith(b"PK\x03\x04")
    read_table(xlsx_rows(content, options, draft) if is_zip else csv_rows(content, options), options, draft)
    return draft
