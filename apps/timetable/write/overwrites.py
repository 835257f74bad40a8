"""Finding what a program's write would clear, of what the console or an import last wrote."""

from collections.abc import Collection, Mapping
from datetime import date

from apps.core.alerts import raise_alert
from apps.core.cleared_fields import cleared_fields
from apps.core.models import Scope, Side
from apps.outbox.capture import Head
from apps.outbox.models import ChangeSet
from apps.timetable.models import Origin
from apps.timetable.storage import load_states
from apps.timetable.write.changed_dates import class_of, replaced_date
from apps.timetable.write.pipeline import States
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.states import RESOURCE_TYPES, ActivityState, Key
from timetabler_bridge.words import first_few

PROGRAMS = (Origin.API, Origin.ENGINE)
UNDONE_ALERT = "class_dates_undone"


def cleared_entries(scope: Scope, changed: States, heads: Mapping[Key, Head]) -> dict[Key, list[str]]:
    """A program may clear what a program wrote, since that is how it reopens a room."""
    stored = load_states(scope, (key for key in changed if key.type in RESOURCE_TYPES))
    cleared = {
        key: fields for key, state in stored.items() if (fields := cleared_fields(state, changed[key]))
    }
    return {key: cleared[key] for key in _written_by_people(scope, cleared, heads)}


def undone_dates(
    scope: Scope, asked: Collection[Key], stored: States, changed: States, heads: Mapping[Key, Head]
) -> dict[Key, set[date]]:
    """Give, for each class that remains, the dates whose change or cancellation a write undoes unasked.

    A program that knows nothing of `skip` does that by leaving it out, and so does an edit to a term.
    """
    bare = [
        key
        for key, state in changed.items()
        if isinstance(state, ActivityState) and not state.skip and getattr(stored.get(key), "skip", None)
    ]
    undone = {key: set(getattr(stored[key], "skip", ())) for key in _written_by_people(scope, bare, heads)}
    for state in load_states(scope, (key for key in changed.keys() - asked if not changed[key])).values():
        if isinstance(state, ActivityState) and (whole := class_of(state)) and changed.get(whole, True):
            undone.setdefault(whole, set()).add(replaced_date(state))
    return undone


def report_undone(scope: Scope, activity: Key, dates: Collection[date], actor: str) -> None:
    days = first_few([day_in_words(day) for day in sorted(dates)])
    explanation = f"A write through the API or the Scheduling Engine undid what was changed for {days}."
    raise_alert(scope, Side.TIMETABLER, UNDONE_ALERT, activity, actor=actor, explanation=explanation)


def _written_by_people(scope: Scope, keys: Collection[Key], heads: Mapping[Key, Head]) -> list[Key]:
    if not keys:
        return []
    last = ChangeSet.objects.filter(
        scope=scope, side=Side.TIMETABLER, sequence__in=[heads[key].sequence for key in keys]
    )
    by_people = set(last.exclude(origin__in=PROGRAMS).values_list("sequence", flat=True))
    return [key for key in keys if heads[key].sequence in by_people]
