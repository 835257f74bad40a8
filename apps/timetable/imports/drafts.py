"""What a reader found in a file, before anything is stored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, time
from typing import Any, NamedTuple

from apps.core.errors import BridgeError, Invalid

MAX_FILE_BYTES = 64 * 1024 * 1024
MAX_FAULTS = 50


@dataclass(frozen=True)
class Options:
    """What a file cannot say for itself."""

    first_day: date | None = None
    solution: bytes | None = None
    day_start: time | None = None
    slot_minutes: int | None = None


class Fault(NamedTuple):
    place: str
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class BadFile(BridgeError):
    """The file has errors. Nothing was stored."""

    code = "bad_file"
    status = 400

    def __init__(self, faults: Sequence[Fault]) -> None:
        more = ["and perhaps more"] if len(faults) >= MAX_FAULTS else []
        super().__init__("\n  ".join([self.title(), *map(str, faults), *more]))
        self.faults = faults


class DraftActivity(NamedTuple):
    """An activity's state as the API would take it, less its term, and where in the file it was."""

    place: str
    state: dict[str, Any]


@dataclass
class Draft:
    """Ids are the file's own. Patterns count their weeks from `first_day`."""

    first_day: date | None = None
    weeks: int = 0
    locations: dict[str, int | None] = field(default_factory=dict)  # Each with its capacity, if known.
    staff: set[str] = field(default_factory=set)
    activities: dict[str, DraftActivity] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    @contextmanager
    def checking(self, place: str) -> Iterator[None]:
        """Note a refusal and go on, so that one run reports many of a file's errors."""
        try:
            yield
        except Invalid as error:
            self.faults.append(Fault(place, str(error).removeprefix("changes[0].").removeprefix("state.")))
            if len(self.faults) >= MAX_FAULTS:
                self.refuse_faults()

    def refuse_faults(self) -> None:
        if self.faults:
            raise BadFile(self.faults) from None

    def warn(self, count: int, message: str) -> None:
        if count:
            self.warnings.append(f"{message}: {count}")
