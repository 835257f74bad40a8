"""What kind of file some bytes are, by their content and not by the file's name."""

import io
import re
import zipfile
from contextlib import suppress
from enum import StrEnum

from timetabler_bridge.errors import Invalid

OPENING_BYTES = 1024
EXPORT = "Export the data from the program that made it, as XLSX or CSV"
SAVE = "Save it as XLSX or CSV"
# How each kind of file that cannot be read begins. No row of headings begins in any of these ways.
OPENINGS = {
    rb"(?:\xef\xbb\xbf)?\s*%PDF-": f"Is a PDF, which cannot be read as a table. {EXPORT}",
    rb"\xd0\xcf\x11\xe0": f"Is an old XLS workbook or Office document, or has a password. {SAVE}",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP|BM.{4}\0{4}": f"Is a picture. {EXPORT}",
    rb"\0.{3}ftyp": f"Is a picture or a video. {EXPORT}",
    rb"\x1f\x8b|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd": "Is an archive. Unpack it first",
    rb"\{\\rtf": f"Is an RTF document. {EXPORT}",
    rb"SQLite format 3\0|.{4}Standard (?:Jet|ACE) DB": f"Is a database. {EXPORT}",
    rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)*\{\s*["}]': f"Is JSON, and not a table. {EXPORT}",
}
# A part by which to tell each other kind of ZIP file from an XLSX workbook.
PARTS = {
    "word/document.xml": "Is a Word document. Paste its table into a spreadsheet, and save that as XLSX",
    "ppt/presentation.xml": f"Is a PowerPoint presentation. {EXPORT}",
    "xl/workbook.bin": f"Is a binary XLSB workbook. {SAVE}",
    "content.xml": f"Is an OpenDocument file, such as ODS. {SAVE}",
    "Index/Document.iwa": f"Is a Numbers or Pages document. {EXPORT}",
}
WEB_PAGE = re.compile(rb"(?:<\?XML[^>]*>|<!--.*?-->)*+<(?:!DOCTYPEHTML|HTML|HEAD|BODY|TABLE|META|DIV|STYLE)")


class FileKind(StrEnum):
    CSV = "CSV text"
    XLSX = "an XLSX workbook"
    CALENDAR = "an iCalendar file"
    XML = "an XML file"


def kind_of(content: bytes) -> FileKind:
    """Refuse a file that is plainly none of these, and say what it is."""
    for opening, refusal in OPENINGS.items():
        if re.match(opening, content[:OPENING_BYTES], re.DOTALL):
            raise Invalid("file", refusal)
    if content.startswith(b"PK\x03\x04"):
        _refuse_other_archives(content)
        return FileKind.XLSX
    letters = re.sub(rb"[^!-~]", b"", content[:OPENING_BYTES]).upper()  # The same in UTF-8 and in UTF-16.
    if WEB_PAGE.match(letters):
        advice = "If a spreadsheet opens it, save it from there as XLSX or CSV"
        raise Invalid("file", f"Is a web page, such as a login page or a report. {advice}")
    if letters.startswith(b"<"):
        if b"URN:SCHEMAS-MICROSOFT-COM:OFFICE:SPREADSHEET" in letters:
            raise Invalid("file", f"Is an Excel 2003 XML workbook. {SAVE}")
        return FileKind.XML
    if letters.startswith(b"BEGIN:VCARD"):
        raise Invalid("file", "Is a contact card (vCard), and not a table or a calendar")
    return FileKind.CALENDAR if letters.startswith(b"BEGIN:V") else FileKind.CSV


def _refuse_other_archives(content: bytes) -> None:
    # The workbook's reader names a damaged file.
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError):
        names = set(zipfile.ZipFile(io.BytesIO(content)).namelist())
        for part, refusal in PARTS.items():
            if part in names:
                raise Invalid("file", refusal)
        if "[Content_Types].xml" not in names:
            raise Invalid("file", "Is a ZIP archive. Unpack it first")
