"""Noticing that a file changes a class around a date that was changed here, which stays as it is."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from zoneinfo import ZoneInfo

from apps.core.models import Scope
from apps.timetable.calendar import local_date
from apps.timetable.write.changed_dates import CarriedOver, replaced_date
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.states import ActivityState
from timetabler_bridge.words import listed


def kept_date_warnings(
    scope: Scope,
    written: Iterable[str],
    before: Mapping[str, ActivityState],
    carried: Mapping[str, CarriedOver],
    places: Mapping[str, str],
) -> Iterator[str]:
    """A date that was only given another room would otherwise keep the old time or lecturer unnoticed."""
    for id in sorted(carried.keys() & set(written)):
        after = carried[id].state
        for day in sorted(map(replaced_date, carried[id].kept.values())):
            was, now = (_usual(state, day, scope.zone) for state in (before[id], after))
            if changed := [name for name in was if was[name] != now[name]]:
                yield (
                    f"{places[id]}: the file changes the {listed(changed)} of {after.name}, but not for "
                    f"{day_in_words(day)}, which was changed here. Check that date"
                )


def _usual(state: ActivityState, day: date, zone: ZoneInfo) -> dict[str, object]:
    """Give what a class would hold on a date that it skips."""
    dated = [period for period in state.skipped or () if local_date(period, zone) == day]
    time = (state.pattern.start, state.pattern.minutes) if state.pattern else dated
    return {"time": time, "rooms": state.locations, "staff": state.staff}
