"""A draft against what is stored: every check, and the changes that would make the two agree."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple, cast

from django.db.models import Q
from msgspec import Meta, Struct
from msgspec.structs import replace

from apps.core.errors import Invalid
from apps.core.models import Scope
from apps.timetable.imports.clashes import Clashes, find_clashes
from apps.timetable.imports.drafts import BadFile, Draft, Fault
from apps.timetable.imports.identities import assign_ids
from apps.timetable.models import Activity, Term
from apps.timetable.storage import states_where
from apps.timetable.write.plan import RequestedState, differences, read_changes
from timetabler_bridge.changes import Change
from timetabler_bridge.files.content import first_few
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.references import ActivityRef
from timetabler_bridge.states import ID_PATTERN, ActivityState, State, as_json

NON_EXCLUSIVE_ROOM = "online"

Source = Annotated[str, Meta(min_length=1, max_length=100, pattern=ID_PATTERN)]


class Summary(Struct):
    """The file's totals, and how many of this source's activities differ."""

    activities: int
    occurrences: int
    created: int
    updated: int
    removed: int
    warnings: list[str]


class Step(NamedTuple):
    change: Change
    state: State | None


class Comparison(NamedTuple):
    """The steps are in an order in which any prefix is a valid timetable.

    `before` and `after` are all the source's activities, by id.
    """

    summary: Summary
    steps: list[Step]
    before: dict[str, ActivityState]
    after: dict[str, ActivityState]
    clashes: Clashes


def compare(scope: Scope, source: str, draft: Draft) -> Comparison:
    """Check the whole draft, and find what differs. Nothing is stored."""
    parse_value(source, Source, "--source")
    draft.begin("Checking each activity")
    # A new first day makes a new term, so classes move in chunks and not in one re-emitted whole.
    term_id = f"{source}/{draft.first_day}" if draft.first_day else None
    before = {key.id: state for key, state in states_where(scope, "activity", Q(source=source)).items()}
    activities = _identified(scope, source, draft, term_id, before)
    removed = sorted(before.keys() - activities.keys())
    entries = [
        *(_entry(scope, draft, *each) for each in _catalogue(scope, draft, term_id)),
        *(_entry(scope, draft, source, "activity", id, None) for id in removed),
        *activities.values(),
        *(_entry(scope, draft, source, "term", id, None) for id in _unused_terms(scope, source, term_id)),
    ]
    draft.refuse_faults()
    draft.begin("Comparing it with the timetable")
    changes = {entry.change.key: entry.change for entry in entries if entry}
    try:
        changed = dict(differences(scope, {entry.change.key: entry.wanted for entry in entries if entry}))
    except Invalid as error:
        raise BadFile([Fault(error.field.rpartition(".")[0] or source, error.message)]) from None
    written = {key.id: state for key, state in changed.items() if isinstance(state, ActivityState)}
    after = {id: written.get(id) or before[id] for id in activities}
    draft.begin("Looking for clashes")
    clashes = find_clashes(scope, source, after, changed)
    places = {id: entry.wanted.field for id, entry in activities.items()}
    draft.warn((places[id] for id in after if not after[id].occurrences), "Activities with no time")
    draft.warn((places[id] for id in after if not after[id].locations), "Activities with no room")
    if not after:
        draft.warnings.append("The file has no activities")
    if clashes.pairs:
        pairs = [" with ".join(places.get(id, id) for id in pair.owners) for pair in clashes.pairs]
        draft.warnings.append(f"Pairs of activities that clash: {clashes.amount} ({first_few(pairs)})")
    summary = Summary(
        activities=len(after),
        occurrences=sum(len(state.occurrences) for state in after.values()),
        created=len(written.keys() - before.keys()),
        updated=len(written.keys() & before.keys()),
        removed=len(removed),
        warnings=draft.warnings,
    )
    steps = [Step(changes[key], state) for key, state in changed.items()]
    return Comparison(summary, steps, before, after, clashes)


class Entry(NamedTuple):
    change: Change
    wanted: RequestedState


def _entry(scope: Scope, draft: Draft, place: str, kind: str, id: str, state: Any) -> Entry | None:
    with draft.checking(place):
        change = parse_value({"type": kind, "id": id, "state": state}, Change)
        return Entry(change, RequestedState(place, read_changes([change], scope.zone)[change.key].state))
    return None


def _identified(
    scope: Scope, source: str, draft: Draft, term_id: str | None, before: Mapping[str, ActivityState]
) -> dict[str, Entry]:
    """Check each activity, and give it the id of the stored one that it continues, or else a new id."""
    checked = [
        (id, entry)
        for place, id, state in draft.activities
        if (entry := _entry(scope, draft, place, "activity", "unnamed", state | {"term": term_id}))
    ]
    draft.refuse_faults()
    rows = [(id, cast(ActivityState, entry.wanted.state)) for id, entry in checked]
    stored = {id.removeprefix(f"{source}/"): state for id, state in before.items()}
    entries = {
        f"{source}/{id}": Entry(replace(entry.change, id=f"{source}/{id}"), entry.wanted)
        for id, (_, entry) in zip(assign_ids(rows, stored), checked, strict=True)
    }
    others = Activity.objects.filter(scope=scope, key__startswith=f"{source}/").exclude(source=source)
    for id in sorted(entries.keys() & others.values_list("key", flat=True)):
        with draft.checking(entries[id].wanted.field):
            raise Invalid("id", f"{ActivityRef(id)} exists, and did not come from this source")
    return entries


def _catalogue(scope: Scope, draft: Draft, term_id: str | None) -> Iterator[tuple[str, str, str, Any]]:
    """Yield the term and resources. Sources share resources, so a file only adds what is not known."""
    if term_id:
        term = _stored(scope, "term", [term_id]).get(term_id) or {"name": term_id, "weeks": 1}
        dates = {"first_day": str(draft.first_day), "weeks": max(term["weeks"], draft.weeks)}
        yield "term", "term", term_id, term | dates
    rooms, disputed = _stored(scope, "location", list(draft.locations)), []
    for id, capacity in draft.locations.items():
        is_exclusive = id.lower() != NON_EXCLUSIVE_ROOM
        room = rooms.get(id) or {"name": id, "capacity": None, "exclusive": is_exclusive}
        if room["capacity"] is None:
            yield f"room {id!r}", "location", id, room | {"capacity": capacity}
        elif capacity not in (None, room["capacity"]):
            disputed.append(f"room {id!r}")
    draft.warn(disputed, "Rooms that keep their stored capacity, though the file gives another")
    for id in sorted(draft.staff - _stored(scope, "staff", list(draft.staff)).keys()):
        yield f"staff {id!r}", "staff", id, {"name": id}


def _stored(scope: Scope, kind: str, ids: list[str]) -> dict[str, Any]:
    return {key.id: as_json(state) for key, state in states_where(scope, kind, Q(key__in=ids)).items()}


def _unused_terms(scope: Scope, source: str, term_id: str | None) -> list[str]:
    """List the terms that earlier imports of this source made, and that nothing else uses."""
    earlier = Term.objects.filter(scope=scope, key__startswith=f"{source}/").exclude(key=term_id or "")
    made = {term.key for term in earlier if term.key == f"{source}/{term.first_day}"}
    others = Activity.objects.filter(scope=scope, term__in=made).exclude(source=source)
    return sorted(made - set(others.values_list("term", flat=True)))
