"""The canonical state of each kind of aggregate, as change sets carry it and both sides store it."""

from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

FIRST_YEAR = 1970
LAST_YEAR = 2199
MAX_OCCURRENCE_DAYS = 366
LONGEST_OCCURRENCE = timedelta(days=MAX_OCCURRENCE_DAYS)
MAX_OCCURRENCES = 2000
MAX_RESOURCES = 100
MAX_WEEKS = 104
MAX_PARTS = 100  # Beneath one room, at any depth.
MAX_LABELS = 100  # Features, and aliases.
MAX_CLOSURES = 500

# PostgreSQL stores no NUL. The lookahead stands in for `$`, which would let a final newline through.
ID_PATTERN = r"^[^\x00-\x1f\x7f]*(?![\s\S])"
TEXT_PATTERN = r"^[^\x00]*$"
CLOCK_PATTERN = r"^([01][0-9]|2[0-3]):[0-5][0-9](?![\s\S])"

Id = Annotated[str, Meta(min_length=1, max_length=200, pattern=ID_PATTERN)]
Name = Annotated[str, Meta(min_length=1, max_length=500, pattern=TEXT_PATTERN)]
Ids = Annotated[list[Id], Meta(max_length=MAX_RESOURCES)]
Capacity = Annotated[int, Meta(ge=0, le=1_000_000)]
Week = Annotated[int, Meta(ge=1, le=MAX_WEEKS)]
Instant = Annotated[datetime, Meta(tz=True)]
Label = Annotated[str, Meta(min_length=1, max_length=200, pattern=ID_PATTERN)]
Moment = Annotated[
    str,
    Meta(max_length=40, examples=["2027-04-01T09:00"]),
    Meta(description="An ISO 8601 date and time. With no offset it is in the scope's zone."),
]
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)


class Key(NamedTuple):
    """An aggregate's identity within a scope. As text it names a resource or an owner."""

    type: str
    id: str

    def __str__(self) -> str:
        return f"{self.type}:{self.id}"


class Strict(Struct, forbid_unknown_fields=True):
    """A shape in which a misspelt field is an error, so that no value is dropped in silence."""


class Period(Struct, forbid_unknown_fields=True, frozen=True, order=True):
    """A half-open span of time, in UTC."""

    start: Instant
    end: Instant


class Pattern(Strict):
    """A weekly meeting, in the wall-clock time of the scope's zone."""

    weeks: Annotated[list[Week], Meta(max_length=MAX_WEEKS)]
    days: Annotated[list[Weekday], Meta(max_length=7)]
    start: Annotated[str, Meta(pattern=CLOCK_PATTERN)]
    minutes: Annotated[int, Meta(ge=1, le=24 * 60)]


class Closure(Struct, forbid_unknown_fields=True, frozen=True, order=True):
    """A time in which a room is closed or a person is away. Once it is stored, its ends are in UTC."""

    start: Moment
    end: Moment
    reason: Annotated[str, Meta(max_length=500, pattern=TEXT_PATTERN)] = ""

    @property
    def period(self) -> Period:
        return Period(datetime.fromisoformat(self.start), datetime.fromisoformat(self.end))


Building = Annotated[str, Meta(max_length=200, pattern=ID_PATTERN)] | None | UnsetType
Features = Annotated[list[Label], Meta(max_length=MAX_LABELS)] | UnsetType
Aliases = Annotated[list[Name], Meta(max_length=MAX_LABELS)] | UnsetType
Parts = Annotated[list[Id], Meta(max_length=MAX_PARTS, description="The ids of its parts.")] | UnsetType
ClosureList = Annotated[list[Closure], Meta(max_length=MAX_CLOSURES)] | UnsetType


class Extensible(Strict):
    """A field whose default is `UNSET` is absent while it is empty, so adding one changes no state's hash."""

    def __post_init__(self) -> None:
        for name, default in zip(self.__struct_fields__[::-1], self.__struct_defaults__[::-1], strict=False):
            if default is UNSET and not getattr(self, name):
                setattr(self, name, UNSET)


class TermState(Extensible):
    """`first_day` starts week 1, `breaks` start weeks with no number, and `closed` days have no teaching."""

    name: Name
    first_day: date
    weeks: Week
    breaks: Annotated[list[date], Meta(max_length=MAX_WEEKS)] = []
    closed: Annotated[list[date], Meta(max_length=7 * MAX_WEEKS)] = []
    archived: bool | UnsetType = UNSET


class StaffState(Extensible):
    name: Name
    archived: bool = False
    aliases: Aliases = UNSET
    closures: ClosureList = UNSET


class LocationState(Extensible):
    """A place. One that is not `exclusive`, such as "Online", never has a conflict."""

    name: Name
    capacity: Capacity | None = None
    exclusive: bool = True
    archived: bool = False
    building: Building = UNSET
    features: Features = UNSET
    aliases: Aliases = UNSET
    parts: Parts = UNSET
    closures: ClosureList = UNSET


class ClassDate(Struct, forbid_unknown_fields=True, frozen=True):
    """One date of an activity, in the scope's zone."""

    activity: Id
    date: date


Skip = (
    Annotated[
        list[date], Meta(max_length=MAX_OCCURRENCES, description="Local dates on which it does not meet.")
    ]
    | UnsetType
)
Replaces = ClassDate | None | UnsetType
SKIPPED = Meta(
    max_length=MAX_OCCURRENCES,
    description="The times of a dated activity's skipped dates, kept to bring them back. They hold nothing.",
)


class ActivityFields(Extensible):
    """What an activity's state and a request for one begin with."""

    name: Name
    term: Id | None = None
    locations: Ids = []
    staff: Ids = []
    share_key: Id | None = None
    pattern: Pattern | None = None


class ActivityState(ActivityFields):
    """Teaching that holds every one of its locations and staff for every one of its occurrences."""

    occurrences: Annotated[list[Period], Meta(max_length=MAX_OCCURRENCES)] = []
    skip: Skip = UNSET
    replaces: Replaces = UNSET
    skipped: Annotated[list[Period], SKIPPED] | UnsetType = UNSET

    def __post_init__(self) -> None:
        super().__post_init__()
        # Occupancy relies on these: it pages by the second, and looks back no further than the longest.
        for period in self.occurrences:
            if not period.start < period.end or period.end - period.start > LONGEST_OCCURRENCE:
                raise ValueError("An occurrence is empty, backwards or too long")
            if period.start.microsecond or not in_range(period.start):
                raise ValueError("An occurrence starts out of range, or within a second")
        if len(set(self.locations)) < len(self.locations) or len(set(self.staff)) < len(self.staff):
            raise ValueError("A resource is named twice")

    @property
    def resources(self) -> list[Key]:
        return [*(Key("location", id) for id in self.locations), *(Key("staff", id) for id in self.staff)]


ResourceState = StaffState | LocationState
State = TermState | StaffState | LocationState | ActivityState
STATE_TYPES: dict[str, type[State]] = {
    "term": TermState,
    "staff": StaffState,
    "location": LocationState,
    "activity": ActivityState,
}
RESOURCE_TYPES = ("location", "staff")


def in_range(instant: datetime) -> bool:
    return FIRST_YEAR <= instant.year <= LAST_YEAR


def as_json(state: Struct | None) -> Any:
    """Return a state as plain JSON values."""
    return msgspec.to_builtins(state)
