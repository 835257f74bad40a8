"""A draft against what is stored: every check, and the changes that would make the two agree."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence, Set
from datetime import date
from typing import Annotated, Any, NamedTuple, cast

from django.db.models import Q
from msgspec import Meta, Struct
from msgspec.structs import replace

from apps.core.dates_in_words import day_in_words
from apps.core.errors import Invalid
from apps.core.imports.drafts import BadFile, Draft, Fault
from apps.core.models import Scope
from apps.timetable.imports.admission import outdated
from apps.timetable.imports.clashes import Clashes, find_clashes
from apps.timetable.imports.identities import assign_ids
from apps.timetable.imports.local_edits import after_merges, as_row, imported_rows, undone_edits
from apps.timetable.imports.newcomers import NOUNS, Newcomer, ids_of, quoted
from apps.timetable.imports.obstacles import (
    REFUSE,
    Obstacle,
    Outcome,
    Policy,
    Row,
    closure_obstacle,
    sort_out,
)
from apps.timetable.imports.reports import Displaced, Skipped, Undone
from apps.timetable.imports.resolution import FIELDS, resolve_names
from apps.timetable.imports.virtual_places import may_be_virtual
from apps.timetable.models import Activity, Term
from apps.timetable.storage import load_states, states_where
from apps.timetable.write.changed_dates import CarriedOver, ChangedDates, carry_over, changed_dates_of
from apps.timetable.write.closed_time import closures_entered
from apps.timetable.write.plan import RequestedState, differences, load_involved, read_changes
from timetabler_bridge.changes import ActivityChange, ActivityRequest, Change
from timetabler_bridge.closures import ClosedTime
from timetabler_bridge.files.content import first_few
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.references import ActivityRef, LocationRef
from timetabler_bridge.states import (
    ID_PATTERN,
    ActivityState,
    Key,
    LocationState,
    ResourceState,
    State,
    TermState,
    as_json,
)

HOW_TO_SHARE = (
    "If {} is no real room, and can hold several classes at once, make it non-exclusive: add or edit it in "
    'the console with "Exclusive" unticked, or give it "exclusive": false in the API. While the scope '
    "enforces, that can be done only when nothing is booked in it"
)
COUNTS = ("created", "updated", "removed")
ANOTHER_TERM_DAYS = 28  # Between the last date of one and the first of the other.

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
    tied: Set[str]  # Classes that must be in the same change set as the step before them.
    followers: Mapping[str, int]  # How many changed dates and bookings may be written with each class.
    rows: Mapping[str, ActivityState | None]  # What is to be remembered of the file, where that is new.


class Entry(NamedTuple):
    change: Change
    wanted: RequestedState


class Difference(NamedTuple):
    """What it would take to follow the whole file. `rows` has every class as the file alone gives it."""

    steps: dict[Key, Step]
    rows: dict[str, ActivityState]
    carried: dict[str, CarriedOver]  # For each class that has dates which were changed one by one.
    changed_dates: Mapping[str, ChangedDates]

    def states(self) -> dict[Key, State | None]:
        """Give what the steps write, and the changed dates that go with them."""
        states = {key: step.state for key, step in self.steps.items()}
        for id, dates in self.changed_dates.items():
            if Key("activity", id) in states:
                states |= dict.fromkeys(self.carried[id].dropped if id in self.carried else dates)
        return states


def compare(scope: Scope, source: str, draft: Draft, policy: Policy = REFUSE) -> Comparison:
    """Check the whole draft, and find what differs. Nothing is stored."""
    parse_value(source, Source, "--source")
    draft.begin("Checking each activity")
    # A new first day makes a new term, so classes move in chunks and not in one re-emitted whole.
    term_id = f"{source}/{draft.first_day}" if draft.first_day else None
    before = {key.id: state for key, state in states_where(scope, "activity", Q(source=source)).items()}
    remembered = imported_rows(scope, source)
    imported = after_merges(scope, remembered, before)
    draft, newcomers, readings = resolve_names(scope, draft, before)
    activities = _identified(scope, source, draft, term_id, before, imported)
    places = {id: entry.wanted.field for id, entry in activities.items()}
    named = [*(Key("location", id) for id in draft.locations), *(Key("staff", id) for id in draft.staff)]
    resources = load_states(scope, named)
    archived = _check_archived(draft, activities, before, resources, policy)
    entries = [
        *(_entry(scope, draft, *each) for each in _term(scope, draft, term_id)),
        *(_entry(scope, draft, *each) for each in _resources(draft, resources, newcomers)),
        *(_entry(scope, draft, source, "activity", id, None) for id in sorted(before.keys() - places.keys())),
        *activities.values(),
        *(_entry(scope, draft, source, "term", id, None) for id in _unused_terms(scope, source, term_id)),
    ]
    draft.refuse_faults()
    draft.begin("Comparing it with the timetable")
    difference = _difference(scope, source, [entry for entry in entries if entry], before, archived)
    draft.begin("Looking for clashes")
    rows, changed = difference.rows, difference.states()
    after = _after(before, difference.steps.values())
    clashes = find_clashes(scope, source, after, changed)
    virtual = _unsized(clashes, resources | changed, only_virtual=True)
    closed = {key.id: closures for key, closures in closures_entered(scope, changed).items()}
    outcome, steps = Outcome([], [], []), list(difference.steps.values())
    if policy.on_clash != "refuse":
        barred = {id: closure_obstacle(closures, scope.zone) for id, closures in closed.items()} | archived
        outcome = sort_out(scope, _rows(difference, before, places, barred), changed, places, policy)
        steps, closed = _applied_steps(difference, outcome, before), {}
        after = _after(before, steps)
        if clashes.pairs:
            changed = difference._replace(steps={step.change.key: step for step in steps}).states()
            changed |= {Key("activity", each.owner): None for each in outcome.displaced}
            clashes = find_clashes(scope, source, after, changed)
    draft.warn((places[id] for id in rows if not rows[id].occurrences), "Activities with no time")
    draft.warn((places[id] for id in rows if not rows[id].locations), "Activities with no room")
    if not rows:
        draft.warnings.append("The file has no activities")
    if clashes.pairs:
        pairs = [
            " with ".join(places.get(id) or clashes.named(id) for id in pair.owners) for pair in clashes.pairs
        ]
        draft.warnings.append(f"Pairs of activities that clash: {clashes.amount} ({first_few(pairs)})")
    draft.warnings += [HOW_TO_SHARE.format(name) for name in virtual[:1]]
    draft.warnings += _other_term(scope, before, rows, draft.first_day)
    written = [change.id for change, _ in steps if change.key.type == "activity"]
    summary = Summary(
        activities=len(rows),
        occurrences=sum(len(state.occurrences) for state in rows.values()),
        **counted(written, before, after),
        warnings=draft.warnings,
        new_rooms=ids_of(newcomers, "location"),
        new_staff=ids_of(newcomers, "staff"),
        skipped=outcome.skipped,
        displaced=outcome.displaced,
        undone=undone_edits(scope, written, imported, before, after, difference.carried, places),
    )
    followers = Counter(each.taken_by for each in outcome.displaced)
    followers.update({id: len(dates) for id, dates in difference.changed_dates.items()})
    skipped = {each.id for each in outcome.skipped}
    followed = dict.fromkeys(remembered) | {id: as_row(state) for id, state in rows.items()}
    return Comparison(
        summary,
        steps,
        before,
        after,
        clashes,
        resources,
        newcomers,
        readings,
        {places[id]: closures for id, closures in closed.items()},
        places,
        draft.separator_advice,
        {id for group in outcome.groups for id in group[1:]},
        followers,
        {id: row for id, row in followed.items() if row != remembered.get(id) and id not in skipped},
    )


def counted(written: Iterable[str], before: Container[str], after: Container[str]) -> dict[str, Any]:
    kinds = Counter(
        "created" if id not in before else "updated" if id in after else "removed" for id in written
    )
    return {kind: kinds[kind] for kind in COUNTS}


def _difference(
    scope: Scope,
    source: str,
    entries: Sequence[Entry],
    before: Mapping[str, ActivityState],
    archived: Collection[str],
) -> Difference:
    wanted = {entry.change.key: entry.wanted for entry in entries}
    stored = load_involved(scope, wanted)
    if archived:  # The rows that name these are skipped, and must not refuse the others.
        resources = {key: state for key, state in stored.items() if isinstance(state, ResourceState)}
        stored |= {key: replace(state, archived=False) for key, state in resources.items()}
    try:
        changed = dict(differences(scope, wanted, stored))
    except Invalid as error:
        raise BadFile([Fault(error.field.rpartition(".")[0] or source, error.message)]) from None
    dates = changed_dates_of(scope, [id for id, state in before.items() if state.skip])
    difference = Difference({}, {}, {}, dates)
    for change, _ in entries:
        key, was = change.key, stored.get(change.key)
        state = changed.get(key, was)
        if isinstance(state, ActivityState):
            difference.rows[key.id] = state
            if isinstance(was, ActivityState) and was.skip:
                term = cast(TermState, wanted[Key("term", state.term)].state) if state.term else None
                carried = carry_over(state, was, dates.get(key.id, {}), term, scope.zone)
                difference.carried[key.id], state = carried, carried.state
                change = ActivityChange(key.id, replace(cast(ActivityRequest, change.state), skip=state.skip))
        if state != was:
            difference.steps[key] = Step(change, state)
    return difference


def _after(before: Mapping[str, ActivityState], steps: Iterable[Step]) -> dict[str, ActivityState]:
    final = {**before, **{change.id: state for change, state in steps if change.key.type == "activity"}}
    return {id: state for id, state in final.items() if isinstance(state, ActivityState)}


def _rows(
    difference: Difference,
    before: Mapping[str, ActivityState],
    places: Mapping[str, str],
    barred: Mapping[str, Obstacle],
) -> dict[str, Row]:
    rows = {}
    for (_, id), (_, state) in difference.steps.items():
        if isinstance(state, ActivityState):
            dropped = difference.carried[id].dropped if id in difference.carried else {}
            leaves = {key.id: each for key, each in dropped.items()} | (
                {id: before[id]} if id in before else {}
            )
            rows[id] = Row(places[id], state, leaves, barred.get(id))
    return rows


def _applied_steps(
    difference: Difference, outcome: Outcome, before: Mapping[str, ActivityState]
) -> list[Step]:
    """Put the rows that apply in their order. A class that is skipped still needs its old term."""
    needed = {before[each.id].term for each in outcome.skipped if each.stays}
    others = [step for step in difference.steps.values() if not isinstance(step.state, ActivityState)]
    old_terms = {change.key for change, state in others if change.key.type == "term" and state is None}
    return [
        *(step for step in others if step.change.key not in old_terms),
        *(difference.steps[Key("activity", id)] for group in outcome.groups for id in group),
        *(difference.steps[key] for key in sorted(old_terms) if key.id not in needed),
    ]


def _other_term(
    scope: Scope,
    before: Mapping[str, ActivityState],
    rows: Mapping[str, ActivityState],
    first_day: date | None,
) -> list[str]:
    """Warn if the file looks like another term's, by its first day or because no date of the two overlaps."""
    terms = Term.objects.filter(scope=scope, key__in={state.term for state in before.values() if state.term})
    earlier = sorted(set(terms.values_list("first_day", flat=True)))
    old, new = (_span(states.values(), scope) for states in (before, rows))
    if not (old and new):
        return []
    if first_day and earlier and first_day not in earlier:
        cause = f"The first day was {day_in_words(earlier[0])} and is now {day_in_words(first_day)}"
    elif max((new[0] - old[1]).days, (old[0] - new[1]).days) > ANOTHER_TERM_DAYS:
        cause = "The file's dates are far from this source's"
    else:
        return []
    was, now = (" to ".join(dict.fromkeys(map(day_in_words, span))) for span in (old, new))
    advice = "If this is another term, import it as a new source"
    return [f"{cause}, so its classes leave {was} for {now}. {advice}"]


def _span(states: Iterable[ActivityState], scope: Scope) -> list[date]:
    starts = [each.start for state in states for each in state.occurrences[:1] + state.occurrences[-1:]]
    return [scope.day_of(min(starts)), scope.day_of(max(starts))] if starts else []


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


def _entry(scope: Scope, draft: Draft, place: str, kind: str, id: str, state: Any) -> Entry | None:
    with draft.checking(place):
        change = parse_value({"type": kind, "id": id, "state": state}, Change)
        return Entry(change, RequestedState(place, read_changes([change], scope.zone)[change.key].state))
    return None


def _identified(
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


def _check_archived(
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
