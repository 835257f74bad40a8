"""Unpacking an XLSX workbook, within limits and without the rows that hold only formatting."""

import io
import re
import zipfile
from functools import partial

from timetabler_bridge.errors import TooLarge
from timetabler_bridge.files.content import BIG_BYTES, Progress

MAX_UNPACKED_BYTES = 128 * 1024 * 1024
MAX_PACKING_RATIO = 100  # Real workbooks reach about 20.
HARMLESS_BYTES = 2 * 1024 * 1024
PIECE_BYTES = 4 * BIG_BYTES
# A row that states its number, and whose cells have nothing in them. Later rows keep their numbers.
EMPTY_ROW = re.compile(
    rb"""<(?:\w+:)?row[ ](?=[^<>]*?\br=)[^<>]*+(?:(?<=/)>|>
        (?:\s*+<(?:\w+:)?c\b[^<>]*+(?:(?<=/)>|></(?:\w+:)?c>))*+
    \s*+</(?:\w+:)?row>)""",
    re.VERBOSE,
)


def unpack(content: bytes, progress: Progress) -> io.BytesIO:
    """Formatting a whole column can store a million empty rows, each of which openpyxl would parse and keep.

    A row that lies across two pieces is kept, which does no harm.
    """
    lean = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as packed, zipfile.ZipFile(lean, "w") as unpacked:
        # The stated sizes can be trusted, since zipfile reads no further than them.
        total, done = sum(part.file_size for part in packed.infolist()), 0
        if total > min(MAX_UNPACKED_BYTES, HARMLESS_BYTES + MAX_PACKING_RATIO * len(content)):
            raise TooLarge(
                f"file: A workbook must unpack to at most {MAX_UNPACKED_BYTES // 2**20} MiB, "
                f"and to at most {MAX_PACKING_RATIO} times its size. Save the sheet as CSV"
            )
        for name in dict.fromkeys(packed.namelist()):
            with packed.open(name) as source, unpacked.open(name, "w") as copy:
                for piece in iter(partial(source.read, PIECE_BYTES), b""):
                    if total > PIECE_BYTES:
                        progress(f"Unpacking the workbook: {done / total:.0%}")
                    copy.write(EMPTY_ROW.sub(b"", piece))
                    done += len(piece)
    return lean
