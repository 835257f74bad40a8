"""Keeping activities from taking new time in a closure. What lies in one already stays."""

from collections.abc import Mapping

from apps.core.models import Scope
from apps.timetable.catalogue.queries import closures_of
from apps.timetable.storage import load_states
from apps.timetable.write.changed_dates import changed_dates_of, class_of
from timetabler_bridge.closures import ClosedTime, ResourceClosed, Use
from timetabler_bridge.states import ActivityState, Key, State


def refuse_closed_time(scope: Scope, changed: Mapping[Key, State | None]) -> None:
    if entered := closures_entered(scope, changed):
        raise ResourceClosed((closure for each in entered.values() for closure in each), scope.zone)


def closures_entered(scope: Scope, changed: Mapping[Key, State | None]) -> dict[Key, list[ClosedTime]]:
    """Give the activities that some final states would put into closures, each with those closures."""
    uses = {key: _use(state) for key, state in changed.items() if isinstance(state, ActivityState)}
    resources = {resource for use in uses.values() if use.periods for resource in use.resources}
    if not (resources and (closures := closures_of(scope, resources, changed))):
        return {}
    inside = [key for key, use in uses.items() if closures.entered(use)]
    # Time that passes between a class and one of its changed dates is not new.
    classes = {key: class_of(changed[key]) or key for key in inside}
    stored = load_states(scope, {*inside, *classes.values()})
    dates = changed_dates_of(
        scope, [key.id for key in classes.values() if getattr(stored.get(key), "skip", None)]
    )
    entered = {}
    for key, whole in classes.items():
        held = [stored.get(key), stored.get(whole), *dates[whole.id].values()]
        kept = [_use(state) for state in held if isinstance(state, ActivityState)]
        if found := closures.entered(uses[key], kept):
            entered[key] = found
    return entered


def _use(activity: ActivityState) -> Use:
    return Use(list(map(str, activity.resources)), activity.occurrences)
