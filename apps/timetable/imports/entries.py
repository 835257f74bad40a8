"""A draft as the changes that ask for it: its term, its new rooms and staff, and its classes."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from apps.core.errors import Invalid
from apps.core.imports.drafts import Draft
from apps.core.models import Scope
from apps.timetable.imports.admission import outdated
from apps.timetable.imports.identities import assign_ids
from apps.timetable.imports.local_edits import as_row
from apps.timetable.imports.newcomers import NOUNS, Newcomer, quoted
from apps.timetable.imports.obstacles import Obstacle, Policy
from apps.timetable.imports.resolution import FIELDS
from apps.timetable.models import Activity, Term
from apps.timetable.storage import load_states
from apps.timetable.write.plan import RequestedState, read_changes
from timetabler_bridge.changes import Change
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.references import ActivityRef
from timetabler_bridge.states import ActivityState, Key, LocationState, State, as_json

FILE_ENDING = re.compile(r"(?<=.)\.(?:csv|tsv|txt|xlsx|xml)$", re.IGNORECASE)


class Entry(NamedTuple):
    change: Change
    wanted: RequestedState


def all_entries(
    scope: Scope,
    source: str,
    draft: Draft,
    term_id: str | None,
    activities: Mapping[str, Entry],
    before: Mapping[str, ActivityState],
    resources: Mapping[Key, State],
    newcomers: list[Newcomer],
) -> list[Entry]:
    """Put what the classes need before them, and after them the terms that they leave."""
    entries = [
        *(_entry(scope, draft, *each) for each in _term(scope, source, draft, term_id)),
        *(_entry(scope, draft, *each) for each in _resources(draft, resources, newcomers)),
        *(
            _entry(scope, draft, source, "activity", id, None)
            for id in sorted(before.keys() - activities.keys())
        ),
        *activities.values(),
        *(_entry(scope, draft, source, "term", id, None) for id in _unused_terms(scope, source, term_id)),
    ]
    return [entry for entry in entries if entry]


def _entry(scope: Scope, draft: Draft, place: str, kind: str, id: str, state: Any) -> Entry | None:
    with draft.checking(place):
        change = parse_value({"type": kind, "id": id, "state": state}, Change)
        return Entry(change, RequestedState(place, read_changes([change], scope.zone)[change.key].state))
    return None


def identified(
    scope: Scope,
    source: str,
    draft: Draft,
    term_id: str | None,
    before: Mapping[str, ActivityState],
    imported: Mapping[str, ActivityState],
) -> dict[str, Entry]:
    """Check each activity, and give it the id of the stored one that it continues, or else a new id."""
    checked = [
        (id, entry)
        for place, id, state in draft.activities
        if (entry := _entry(scope, draft, place, "activity", "unnamed", state | {"term": term_id}))
    ]
    draft.refuse_faults()
    rows = [(id, cast(ActivityState, entry.wanted.state)) for id, entry in checked]
    stored, earlier = (
        {id.removeprefix(f"{source}/"): as_row(state) for id, state in each.items()}
        for each in (before, imported)
    )
    entries = {
        f"{source}/{id}": Entry(replace(entry.change, id=f"{source}/{id}"), entry.wanted)
        for id, (_, entry) in zip(assign_ids(rows, stored, earlier), checked, strict=True)
    }
    others = Activity.objects.filter(scope=scope, key__startswith=f"{source}/").exclude(source=source)
    for id in sorted(entries.keys() & others.values_list("key", flat=True)):
        with draft.checking(entries[id].wanted.field):
            raise Invalid("id", f"{ActivityRef(id)} exists, and did not come from this source")
    return entries


def check_archived(
    draft: Draft,
    activities: Mapping[str, Entry],
    before: Mapping[str, ActivityState],
    resources: Mapping[Key, State],
    policy: Policy,
) -> dict[str, Obstacle]:
    """An archived room keeps its name, so that a file cannot bring it back under a second id."""
    archived = {key: state.name for key, state in resources.items() if getattr(state, "archived", False)}
    obstacles = {}
    for id, entry in activities.items() if archived else ():
        held = before[id].resources if id in before else []
        for key in cast(ActivityState, entry.wanted.state).resources:
            if key not in archived or key in held:
                continue
            advice = f"Restore {quoted(archived[key])} in the console, or name another {NOUNS[key.type]}"
            obstacles[id] = Obstacle("archived", f"{archived[key]} is archived. {advice}.", [str(key)])
            if policy.on_clash == "refuse":
                with draft.checking(entry.wanted.field):
                    raise Invalid(FIELDS[key.type], f"{key} is archived. {advice}")
    return obstacles


def _term(
    scope: Scope, source: str, draft: Draft, term_id: str | None
) -> Iterator[tuple[str, str, str, Any]]:
    if term_id and draft.first_day:
        name = f"{FILE_ENDING.sub('', source)}, from {day_in_words(draft.first_day)}"
        stored = load_states(scope, [key := Key("term", term_id)])
        term = as_json(stored.get(key)) or {"name": name, "weeks": 1}
        dates = {"first_day": str(draft.first_day), "weeks": max(term["weeks"], draft.weeks)}
        yield "term", "term", term_id, term | dates


def _resources(
    draft: Draft, stored: Mapping[Key, State], newcomers: list[Newcomer]
) -> Iterator[tuple[str, str, str, Any]]:
    """Sources share rooms and staff, so a file only adds what is not known."""
    for new in newcomers:
        if Key(new.kind, new.id) in stored:
            raise outdated(f"The {NOUNS[new.kind]} {quoted(new.id)} has been made")
        room = {"capacity": draft.locations.get(new.id), "exclusive": new.exclusive}
        place = f"{'room' if new.kind == 'location' else 'staff'} {new.id!r}"
        yield place, new.kind, new.id, {"name": new.id} | (room if new.kind == "location" else {})
    disputed = []
    for id, capacity in draft.locations.items():
        known = stored.get(Key("location", id))
        if not isinstance(known, LocationState) or capacity in (None, known.capacity):
            continue
        if known.capacity is None:
            yield f"room {id!r}", "location", id, as_json(known) | {"capacity": capacity}
        else:
            disputed.append(f"room {id!r}")
    draft.warn(disputed, "Rooms that keep their stored capacity, though the file gives another")


def _unused_terms(scope: Scope, source: str, term_id: str | None) -> list[str]:
    """List the terms that earlier imports of this source made, and that nothing else uses."""
    earlier = Term.objects.filter(scope=scope, key__startswith=f"{source}/").exclude(key=term_id or "")
    made = {term.key for term in earlier if term.key == f"{source}/{term.first_day}"}
    others = Activity.objects.filter(scope=scope, term__in=made).exclude(source=source)
    return sorted(made - set(others.values_list("term", flat=True)))
