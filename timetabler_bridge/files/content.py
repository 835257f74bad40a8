"""A file's bytes, within a limit, and their text."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_LE
from collections.abc import Callable
from typing import IO

from timetabler_bridge.errors import Invalid, TooLarge

MAX_FILE_BYTES = 64 * 1024 * 1024
BIG_BYTES = 256 * 1024

Progress = Callable[[str], None]  # A reader reports only on work that somebody would have to wait for.


def unheard(message: str) -> None:
    """The progress of a caller that has nobody to tell."""


def decode(content: bytes, encoding: str | None) -> str:
    if not encoding and content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # Excel's "Unicode Text".
        encoding = "utf-32" if content.startswith(BOM_UTF32_LE) else "utf-16"
    try:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError:
        problem = f"The file is not {encoding or 'UTF-8'} text"
        advice = "Save it as UTF-8, or name its encoding, such as cp1252 or utf-16"
        raise Invalid("--encoding", f"{problem}. {advice}") from None
    except (LookupError, ValueError):
        raise Invalid("--encoding", "Name an encoding such as cp1252 or utf-16") from None


def read_bounded(file: IO[bytes], field: str) -> bytes:
    content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise TooLarge(f"{field}: Must be at most {MAX_FILE_BYTES // 2**20} MiB")
    return content
