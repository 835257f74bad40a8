"""A request to change the timetable: the body of `POST timetable/changes`, and of an engine response."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from timetabler_bridge.states import (
    MAX_OCCURRENCES,
    SKIPPED,
    ActivityFields,
    Extensible,
    Id,
    Key,
    LocationState,
    Replaces,
    Skip,
    StaffState,
    Strict,
    TermState,
)
from timetabler_bridge.states import Moment as Moment


class DatedOccurrence(Strict):
    start: Moment
    end: Moment


class ActivityRequest(ActivityFields):
    """An activity with a weekly `pattern` in a `term`, with dated `occurrences`, or with no times yet."""

    occurrences: Annotated[list[DatedOccurrence], Meta(max_length=MAX_OCCURRENCES)] = []
    skip: Skip = UNSET
    replaces: Replaces = UNSET
    skipped: Annotated[list[DatedOccurrence], SKIPPED] | UnsetType = UNSET


class BaseChange(Strict, tag_field="type"):
    id: Id

    @property
    def key(self) -> Key:
        return Key(str(self.__struct_config__.tag), self.id)


class TermChange(BaseChange, tag="term"):
    state: TermState | None


class StaffChange(BaseChange, tag="staff"):
    state: StaffState | None


class LocationChange(BaseChange, tag="location"):
    state: LocationState | None


class ActivityChange(BaseChange, tag="activity"):
    state: ActivityRequest | None


Change = TermChange | StaffChange | LocationChange | ActivityChange


class ChangeRequest(Extensible):
    """All-or-none, and judged on its final state. A `state` replaces the whole; `null` deletes."""

    request_id: Id
    changes: list[Change]
    displace: (
        Annotated[bool, Meta(description="Cancel the confirmed booking dates in its way.")] | UnsetType
    ) = UNSET
