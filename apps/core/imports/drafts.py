"""What a reader found in a file, before anything is stored."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from apps.core.errors import BridgeError, Invalid, TooLarge
from timetabler_bridge.files.content import Progress, unheard
from timetabler_bridge.states import WEEKDAYS
from timetabler_bridge.words import first_few

MAX_FAULTS = 50
MAX_ACTIVITIES = 300_000
MAX_ALLOCATIONS = 1_000_000  # Occurrences times resources, in one file.
CHECKS_A_REPORT = 2000
ALLOCATIONS_A_REPORT = 20_000


@dataclass(frozen=True)
class Options:
    """What a file cannot say for itself."""

    first_day: date | None = None
    solution: bytes | None = None
    day_start: time | None = None
    slot_minutes: int | None = None
    mapping: dict[str, str] = field(default_factory=dict)  # From a field to its column's heading.
    date_order: str | None = None
    separator: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    horizon: date | None = None
    last_day: date | None = None


def check_allocations(count: int) -> None:
    if count > MAX_ALLOCATIONS:
        raise TooLarge(f"file: Must give at most {MAX_ALLOCATIONS} allocations (occurrences times resources)")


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
    id: str | None  # The file's own, which need not be unique.
    state: dict[str, Any]


@dataclass
class Draft:
    """Patterns count their weeks from `first_day`."""

    first_day: date | None = None
    weeks: int = 0
    locations: dict[str, int | None] = field(default_factory=dict)  # Each with its capacity, if known.
    staff: set[str] = field(default_factory=set)
    activities: list[DraftActivity] = field(default_factory=list)
    headings: dict[str, str] = field(default_factory=dict)  # The column that each field came from.
    separator_advice: str = ""  # Said again if the clashes that it explains refuse the file.
    allocations: int = 0
    warnings: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    progress: Progress = unheard
    stage: str = "Reading the file"
    checks: int = 0
    of_bookings: bool = False  # Each stands alone, so a fault refuses only its row. States name an organiser.

    def add(self, place: str, id: str | None, state: dict[str, Any]) -> None:
        """Add an activity and the resources that it names, unless that makes the file too large."""
        locations, staff, pattern = state.get("locations", []), state.get("staff", []), state.get("pattern")
        times = len(pattern["weeks"]) * len(pattern["days"]) if pattern else len(state.get("occurrences", []))
        reports = self.allocations // ALLOCATIONS_A_REPORT
        self.allocations += times * max(1, len(locations) + len(staff))
        check_allocations(self.allocations)
        if self.allocations // ALLOCATIONS_A_REPORT > reports:
            self.progress(f"{self.stage}: at {place}")
        if len(self.activities) == MAX_ACTIVITIES:
            raise TooLarge(f"file: Must have at most {MAX_ACTIVITIES} activities")
        self.activities.append(DraftActivity(place, id, state))
        for room in locations:
            self.locations.setdefault(room, None)
        self.staff.update(staff)

    def times_of(self, state: dict[str, Any]) -> Iterator[tuple[str, str]]:
        """Give each start and end as text that sorts by time."""
        for each in state.get("occurrences", ()):
            yield each["start"], each["end"]
        if (pattern := state.get("pattern")) and self.first_day:
            first = datetime.combine(self.first_day, time.fromisoformat(pattern["start"]))
            for week in pattern["weeks"]:
                for day in pattern["days"]:
                    start = first + timedelta(
                        weeks=week - 1, days=(WEEKDAYS.index(day) - first.weekday()) % 7
                    )
                    yield start.isoformat(), (start + timedelta(minutes=pattern["minutes"])).isoformat()

    @contextmanager
    def checking(self, place: str) -> Iterator[None]:
        """Note a refusal and go on, so that one run reports many of a file's errors."""
        self.checks += 1
        if not self.checks % CHECKS_A_REPORT:
            self.progress(f"{self.stage}: at {place}")
        try:
            yield
        except Invalid as error:
            name = error.field.removeprefix("changes[0].").removeprefix("state.")
            if heading := self.headings.get(name.partition("[")[0]):
                self.faults.append(Fault(f"{place}, column {heading!r}", error.message))
            else:
                self.faults.append(Fault(place, f"{name}: {error.message}"))
            if len(self.faults) >= MAX_FAULTS and not self.of_bookings:
                self.refuse_faults()

    def begin(self, stage: str) -> None:
        """Name the work that comes next, and report it if the file is big."""
        self.stage = stage
        if self.checks >= CHECKS_A_REPORT:
            self.progress(stage)

    def refuse_faults(self) -> None:
        if self.faults:
            raise BadFile(self.faults) from None

    def warn(self, places: Iterable[str], message: str) -> None:
        """Count the rows, events or rooms that the message is true of, if any, and name the first few."""
        if found := list(places):
            self.warnings.append(f"{message}: {len(found)} ({first_few(found)})")
