"""A draft against what is stored: every check, and the changes that would make the two agree."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple, cast

from django.db.models import Q
from msgspec import Meta, Struct
from msgspec.structs import replace

from apps.core.errors import Invalid
from apps.core.imports.drafts import BadFile, Draft, Fault
from apps.core.models import Scope
from apps.timetable.imports.admission import outdated
from apps.timetable.imports.clashes import Clashes, find_clashes
from apps.timetable.imports.identities import assign_ids
from apps.timetable.imports.newcomers import NOUNS, Newcomer, ids_of, quoted
from apps.timetable.imports.reports import Displaced, Skipped, Undone
from apps.timetable.imports.resolution import FIELDS, resolve_names
from apps.timetable.imports.virtual_places import may_be_virtual
from apps.timetable.models import Activity, Term
from apps.timetable.storage import load_states, states_where
from apps.timetable.write.closed_time import closures_entered
from apps.timetable.write.plan import RequestedState, differences, read_changes
from timetabler_bridge.changes import Change
from timetabler_bridge.closures import ClosedTime
from timetabler_bridge.files.content import first_few
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.references import ActivityRef, LocationRef
from timetabler_bridge.states import ID_PATTERN, ActivityState, Key, LocationState, State, as_json

HOW_TO_SHARE = (
    "If {} is no real room, and can hold several classes at once, make it non-exclusive: add or edit it in "
    'the console with "Exclusive" unticked, or give it "exclusive": false in the API. While the scope '
    "enforces, that can be done only when nothing is booked in it"
)

Source = Annotated[str, Meta(min_length=1, max_length=100, pattern=ID_PATTERN)]


class Summary(Struct):
    """The file's totals, and how many of this source's activities differ."""

    activities: int
    occurrences: int
    created: int
    updated: int
    removed: int
    warnings: list[str]
    new_rooms: list[str] = []
    new_staff: list[str] = []
    skipped: list[Skipped] = []
    displaced: list[Displaced] = []
    undone: list[Undone] = []


class Step(NamedTuple):
    change: Change
    state: State | None


class Comparison(NamedTuple):
    """The steps are in an order in which any prefix is a valid timetable.

    `before` and `after` are all the source's activities, by id. `resources` are the stored rooms and staff
    that the file names, and `closed` has the closures that each of its rows would enter.
    """

    summary: Summary
    steps: list[Step]
    before: dict[str, ActivityState]
    after: dict[str, ActivityState]
    clashes: Clashes
    resources: dict[Key, State]
    newcomers: list[Newcomer]
    readings: list[tuple[str, str]]
    closed: dict[str, list[ClosedTime]]
    places: dict[str, str]  # Where in the file each activity is.
    separator_advice: str


def compare(scope: Scope, source: str, draft: Draft) -> Comparison:
    """Check the whole draft, and find what differs. Nothing is stored."""
    parse_value(source, Source, "--source")
    draft.begin("Checking each activity")
    # A new first day makes a new term, so classes move in chunks and not in one re-emitted whole.
    term_id = f"{source}/{draft.first_day}" if draft.first_day else None
    before = {key.id: state for key, state in states_where(scope, "activity", Q(source=source)).items()}
    draft, newcomers, readings = resolve_names(scope, draft, before)
    activities = _identified(scope, source, draft, term_id, before)
    named = [*(Key("location", id) for id in draft.locations), *(Key("staff", id) for id in draft.staff)]
    resources = load_states(scope, named)
    _check_archived(draft, activities, before, resources)
    removed = sorted(before.keys() - activities.keys())
    entries = [
        *(_entry(scope, draft, *each) for each in _term(scope, draft, term_id)),
        *(_entry(scope, draft, *each) for each in _resources(draft, resources, newcomers)),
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
        pairs = [
            " with ".join(places.get(id) or clashes.named(id) for id in pair.owners) for pair in clashes.pairs
        ]
        draft.warnings.append(f"Pairs of activities that clash: {clashes.amount} ({first_few(pairs)})")
        if names := _unsized(clashes, resources | changed, only_virtual=True):
            draft.warnings.append(HOW_TO_SHARE.format(names[0]))
    closed: dict[str, list[ClosedTime]] = {}
    for key, closures in closures_entered(scope, changed).items():
        closed.setdefault(places[key.id], []).extend(closures)
    summary = Summary(
        activities=len(after),
        occurrences=sum(len(state.occurrences) for state in after.values()),
        created=len(written.keys() - before.keys()),
        updated=len(written.keys() & before.keys()),
        removed=len(removed),
        warnings=draft.warnings,
        new_rooms=ids_of(newcomers, "location"),
        new_staff=ids_of(newcomers, "staff"),
    )
    steps = [Step(changes[key], state) for key, state in changed.items()]
    return Comparison(
        summary,
        steps,
        before,
        after,
        clashes,
        resources,
        newcomers,
        readings,
        closed,
        places,
        draft.separator_advice,
    )


def sharing_advice(comparison: Comparison) -> str:
    """Say what to do if a clash is in a building, or in a place that is not known to be a real room."""
    if comparison.separator_advice:
        return comparison.separator_advice
    states = comparison.resources | {change.key: state for change, state in comparison.steps}
    names = _unsized(comparison.clashes, states, only_virtual=True) or _unsized(comparison.clashes, states)
    return f"{HOW_TO_SHARE.format(names[0])}." if names else ""


def _unsized(
    clashes: Clashes, states: Mapping[Key, State | None], *, only_virtual: bool = False
) -> list[str]:
    ids = dict.fromkeys(room.id for pair in clashes.pairs if (room := LocationRef.parse(pair.resource)))
    return [
        quoted(room.name)
        for room in (states.get(Key("location", id)) for id in ids)
        if isinstance(room, LocationState)
        and (
            may_be_virtual(room.name) if only_virtual else not (room.capacity or room.building or room.parts)
        )
    ]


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


def _check_archived(
    draft: Draft,
    activities: Mapping[str, Entry],
    before: Mapping[str, ActivityState],
    resources: Mapping[Key, State],
) -> None:
    """An archived room keeps its name, so that a file cannot bring it back under a second id."""
    archived = {key: state.name for key, state in resources.items() if getattr(state, "archived", False)}
    for id, entry in activities.items() if archived else ():
        held = before[id].resources if id in before else []
        for key in cast(ActivityState, entry.wanted.state).resources:
            if key in archived and key not in held:
                with draft.checking(entry.wanted.field):
                    advice = (
                        f"Restore {quoted(archived[key])} in the console, or name another {NOUNS[key.type]}"
                    )
                    raise Invalid(FIELDS[key.type], f"{key} is archived. {advice}")


def _term(scope: Scope, draft: Draft, term_id: str | None) -> Iterator[tuple[str, str, str, Any]]:
    if term_id:
        stored = load_states(scope, [key := Key("term", term_id)])
        term = as_json(stored.get(key)) or {"name": term_id, "weeks": 1}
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
