"""One date of a class. The class skips the date, and a second activity, a changed date, may replace it.

Whoever writes a changed date locks its class, so the class's lock guards all that is judged here.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.db.models import Q
from msgspec.structs import replace

from apps.core.errors import Invalid
from apps.core.models import Scope
from apps.timetable.calendar import dates_of, scheduled
from apps.timetable.storage import states_where
from timetabler_bridge.states import ActivityState, ClassDate, Key, State, TermState

States = Mapping[Key, State | None]
ChangedDates = dict[Key, ActivityState]


class CarriedOver(NamedTuple):
    """A class in its new state, and what became of the dates that were changed or cancelled one by one."""

    state: ActivityState  # With its occurrences, and skipping only dates that it has.
    kept: ChangedDates
    dropped: ChangedDates
    lost_dates: list[date]  # Changed or cancelled dates that it no longer has.


def class_of(state: State | None) -> Key | None:
    """Name the class that a changed date belongs to."""
    replaces = getattr(state, "replaces", None)
    return Key("activity", replaces.activity) if replaces else None


def classes_of(states: Iterable[State | None]) -> set[Key]:
    return {key for state in states if (key := class_of(state))}


def replaced_date(changed: ActivityState) -> date:
    assert changed.replaces, "Only a changed date replaces one."
    return changed.replaces.date


def changed_dates_of(scope: Scope, ids: Collection[str]) -> dict[str, ChangedDates]:
    """Load the changed dates of some classes, by the id of the class. One that has none gives none."""
    found: dict[str, ChangedDates] = defaultdict(dict)
    wanted = Q(replaces__isnull=False, replaces__activity__in=list(ids))
    for key, state in states_where(scope, "activity", wanted).items() if ids else ():
        found[state.replaces.activity][key] = state
    return found


def carry_over(
    new: ActivityState, before: ActivityState, changed: ChangedDates, term: TermState | None, zone: ZoneInfo
) -> CarriedOver:
    """Give a class's `new` state, which knows of no exceptions, each stored one whose date it still has."""
    whole = scheduled(new, term, zone)
    skip = set(before.skip or ()) & dates_of(whole, zone)
    kept = {key: state for key, state in changed.items() if replaced_date(state) in skip}
    return CarriedOver(
        scheduled(replace(whole, skip=sorted(skip)), term, zone) if skip else whole,
        {key: _named_after(state, before, new) for key, state in kept.items()},
        {key: state for key, state in changed.items() if key not in kept},
        sorted(set(before.skip or ()) - skip),
    )


def judge_changed_dates(
    scope: Scope, fields: Mapping[Key, str], stored: States, final: States
) -> Iterator[tuple[Key, ActivityState | None]]:
    """Refuse a changed date that is asked for and has no place. Yield what becomes of those not asked for.

    `fields` has all that is written, each with the field that asks for it, if any. A changed date that
    nobody asked for takes its class's new name, and goes when the class goes, lacks the date or meets on it.
    """
    written = {key: state for key in fields if isinstance(state := final[key], ActivityState)}
    rewritten = {key for key in fields if getattr(stored.get(key), "skip", None)}
    classes = rewritten | classes_of(written.values())
    others = changed_dates_of(scope, [key.id for key in classes])
    changed = {key: state for each in others.values() for key, state in each.items() if key not in fields}
    changed |= {key: state for key, state in written.items() if state.replaces}
    skipped = {key: _skipped_dates(final.get(key), final, scope.zone) for key in classes}
    taken: dict[ClassDate, Key] = {}
    # What stands already comes first, so that a second one for its date is the one refused.
    for key, state in sorted(changed.items(), key=lambda each: each[0] in fields):
        assert state.replaces
        whole, field = Key("activity", state.replaces.activity), fields.get(key, "")
        where = f"{field}.replaces" if field else "changes"
        if not field and (key in stored or key not in fields):
            if whole in fields and state.replaces.date not in skipped[whole]:
                yield key, None
                continue
            if (renamed := _named_after(state, stored.get(whole), final.get(whole))) != state:
                yield key, renamed
        elif state.replaces.date not in skipped[whole]:
            raise Invalid(where, _why_not(whole, final.get(whole), state.replaces.date))
        if (other := taken.setdefault(state.replaces, key)) != key and key in fields:
            raise Invalid(where, f"{other} replaces {state.replaces.date} of {whole} already")


def _skipped_dates(state: State | None, final: States, zone: ZoneInfo) -> set[date]:
    """Give the dates that a class has and skips."""
    if not (isinstance(state, ActivityState) and state.skip):
        return set()
    term = final.get(Key("term", state.term or ""))
    whole = scheduled(replace(state, skip=[]), term if isinstance(term, TermState) else None, zone)
    return set(state.skip) & dates_of(whole, zone)


def _why_not(key: Key, state: State | None, day: date) -> str:
    if not isinstance(state, ActivityState):
        return f"There is no {key}"
    if state.replaces:
        return f"{key} is itself a changed date. Change it, or name its class"
    return f"{key} must have the date {day}, and skip it"


def _named_after(changed: ActivityState, before: State | None, after: State | None) -> ActivityState:
    follows = before and after and changed.name == before.name
    return replace(changed, name=after.name) if follows and after else changed
