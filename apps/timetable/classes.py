"""A class as people know it: an activity together with the dates of it that were changed one by one."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from apps.core.edits import fingerprint
from apps.core.models import Scope
from apps.timetable.calendar import local_date, meetings_of
from apps.timetable.storage import load_states
from apps.timetable.write.changed_dates import ChangedDates, changed_dates_of, replaced_date
from timetabler_bridge.states import ActivityState, Key, Period, TermState
from timetabler_bridge.wire import digest


class Meeting(NamedTuple):
    """When, where and with whom a class meets on one date. A dated class may meet twice in a day."""

    occurrences: list[Period]
    locations: list[str]
    staff: list[str]

    @classmethod
    def of(cls, activity: ActivityState) -> "Meeting":
        return cls(activity.occurrences, activity.locations, activity.staff)


class DateOfClass(NamedTuple):
    """`held` is nothing if the date is cancelled. `changed` is the activity that replaces it, if one does."""

    day: date
    usual: Meeting
    held: Meeting | None
    changed: Key | None = None

    @property
    def is_usual(self) -> bool:
        return bool(self.held and not self.changed)


@dataclass(frozen=True)
class WholeClass:
    scope: Scope
    key: Key
    state: ActivityState
    term: TermState | None
    changed: ChangedDates

    @property
    def fingerprint(self) -> str:
        return digest([self.state, sorted(self.changed.items())]) if self.changed else fingerprint(self.state)

    @property
    def activities(self) -> dict[str, ActivityState]:
        return {key.id: state for key, state in {self.key: self.state, **self.changed}.items()}

    @cached_property
    def dates(self) -> dict[date, DateOfClass]:
        """Give every date that it has, in order, whether or not it meets then."""
        state, zone, times = self.state, self.scope.zone, defaultdict(list)
        for period in meetings_of(state, self.term, zone):
            times[local_date(period, zone)].append(period)
        skip, dates = set(state.skip or ()), {}
        changed = {replaced_date(each): key for key, each in self.changed.items()}
        for day, periods in times.items():
            usual = Meeting(periods, state.locations, state.staff)
            if key := changed.get(day):
                dates[day] = DateOfClass(day, usual, Meeting.of(self.changed[key]), key)
            else:
                dates[day] = DateOfClass(day, usual, None if day in skip else usual)
        return dates

    def skipping(self, day: date, *, skipped: bool) -> ActivityState:
        skip = set(self.state.skip or ()) - {day} | ({day} if skipped else set())
        return replace(self.state, skip=sorted(skip))


def load_class(scope: Scope, id: str) -> WholeClass | None:
    key = Key("activity", id)
    state = load_states(scope, [key]).get(key)
    if not isinstance(state, ActivityState):
        return None
    changed = changed_dates_of(scope, [id] if state.skip else [])[id]
    return WholeClass(scope, key, state, term_of(scope, state), changed)


def term_of(scope: Scope, activity: ActivityState) -> TermState | None:
    terms = load_states(scope, [Key("term", activity.term)] if activity.term else [])
    return next((term for term in terms.values() if isinstance(term, TermState)), None)
