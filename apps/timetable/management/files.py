"""A file that is named on the command line."""

from pathlib import Path

from apps.core.errors import Invalid
from timetabler_bridge.files.content import read_bounded


def content_of(path: Path, field: str) -> bytes:
    try:
        with path.open("rb") as file:
            return read_bounded(file, field)
    except OSError as error:
        raise Invalid(field, f"Cannot read {path}: {error.strerror}") from None
