"""A class, and how two states of it differ, in words."""

from collections.abc import Iterable, Mapping
from datetime import date
from functools import cached_property

from apps.core.models import Scope
from apps.timetable.calendar import dates_of
from apps.timetable.storage import MODELS
from timetabler_bridge.dates_in_words import day_in_words, period_in_words
from timetabler_bridge.files.cells import write_weeks
from timetabler_bridge.states import RESOURCE_TYPES, ActivityState, Key
from timetabler_bridge.words import first_few

NAMED_OCCURRENCES = 3


class Describer:
    """Calls a scope's rooms and staff by their names. One that is not stored yet is named by its id."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.zone = scope, scope.zone

    @cached_property
    def _names(self) -> Mapping[str, str]:
        return {
            str(Key(kind, id)): name
            for kind in RESOURCE_TYPES
            for id, name in MODELS[kind].objects.filter(scope=self.scope).values_list("key", "name")
        }

    def resource(self, key: object) -> str:
        return self._names.get(str(key)) or str(key).partition(":")[2]

    def outline(self, state: ActivityState) -> str:
        parts = (
            self._when(state, None),
            self._span(state),
            self._rooms(state),
            self._all("staff", state.staff),
        )
        return "; ".join(filter(None, parts))

    def contrast(self, old: ActivityState, new: ActivityState) -> tuple[str, str]:
        """Give what each state has that the other has not."""
        pairs = zip(self._facts(old, new), self._facts(new, old), strict=True)
        differing = [pair for pair in pairs if pair[0] != pair[1]] or [(self._ids(old), self._ids(new))]
        before, after = ("; ".join(filter(None, side)) for side in zip(*differing, strict=True))
        return before, after

    def _facts(self, state: ActivityState, other: ActivityState) -> list[str]:
        return [
            state.name,
            self._when(state, other),
            self._span(state),
            self._rooms(state),
            self._all("staff", state.staff) or "no staff",
            f"share key {state.share_key}" if state.share_key else "no share key",
            f"not on {_days(state.skip)}" if state.skip else "every date",
        ]

    def _ids(self, state: ActivityState) -> str:
        """Two terms may give the same dates, and two rooms may have one name."""
        return "; ".join([f"term {state.term}" if state.term else "no term", *state.locations, *state.staff])

    def _all(self, kind: str, ids: Iterable[str]) -> str:
        return ", ".join(self.resource(Key(kind, id)) for id in ids)

    def _rooms(self, state: ActivityState) -> str:
        return self._all("location", state.locations) or "no room"

    def _span(self, state: ActivityState) -> str:
        """Give the calendar dates that a pattern's weeks come to."""
        days = sorted(dates_of(state, self.zone)) if state.pattern else []
        return " to ".join(dict.fromkeys(map(day_in_words, days[:1] + days[-1:])))

    def _when(self, state: ActivityState, other: ActivityState | None) -> str:
        """Of dated occurrences, name those that the other state lacks."""
        if pattern := state.pattern:
            days = ", ".join(map(str.title, pattern.days))
            return f"{days} {pattern.start} for {pattern.minutes} min, weeks {write_weeks(pattern.weeks)}"
        own = sorted(set(state.occurrences) - set(other.occurrences if other else ()))
        named = [period_in_words(each.start, each.end, self.zone) for each in own[:NAMED_OCCURRENCES]]
        total = len(state.occurrences)
        return "; ".join([*named, *([f"{total} in all"] if total > len(named) else [])]) or "no time"


def _days(days: Iterable[date]) -> str:
    return first_few([day_in_words(day) for day in days])
