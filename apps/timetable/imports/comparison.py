"""A draft against what is stored: every check, and the changes that would make the two agree."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Set
from typing import Annotated, Any, NamedTuple

from django.db.models import Q
from msgspec import Meta, Struct

from apps.core.imports.drafts import Draft
from apps.core.imports.virtual_places import may_be_virtual
from apps.core.models import Scope
from apps.timetable.imports.clashes import Clashes, find_clashes
from apps.timetable.imports.entries import all_entries, check_archived, identified
from apps.timetable.imports.kept_dates import kept_date_warnings
from apps.timetable.imports.local_edits import (
    after_merges,
    as_row,
    imported_rows,
    rows_in_history,
    undone_edits,
)
from apps.timetable.imports.newcomers import Newcomer, ids_of, quoted
from apps.timetable.imports.obstacles import REFUSE, Outcome, Policy, closure_obstacle, sort_out
from apps.timetable.imports.other_terms import other_term_warnings
from apps.timetable.imports.reports import Displaced, Skipped, Undone
from apps.timetable.imports.resolution import resolve_names
from apps.timetable.imports.steps import Step, applied_steps, classes_after, differing_rows, propose
from apps.timetable.storage import load_states, states_where
from apps.timetable.write.closed_time import closures_entered
from timetabler_bridge.closures import ClosedTime
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.references import LocationRef, OccurrenceRef
from timetabler_bridge.states import ID_PATTERN, ActivityState, Key, LocationState, State
from timetabler_bridge.words import first_few

HOW_TO_SHARE = (
    "If {} is no real room, and can hold several classes at once, make it non-exclusive: add or edit it in "
    'the console with "Exclusive" unticked, or do the same through the API. While the scope '
    "enforces, that can be done only when nothing is booked in it"
)
COUNTS = ("created", "updated", "removed")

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


def compare(scope: Scope, source: str, draft: Draft, policy: Policy = REFUSE) -> Comparison:
    """Check the whole draft, and find what differs. Nothing is stored."""
    parse_value(source, Source, "--source")
    draft.begin("Checking each activity")
    # A new first day makes a new term, so classes move in chunks and not in one re-emitted whole.
    term_id = f"{source}/{draft.first_day}" if draft.first_day else None
    before = {key.id: state for key, state in states_where(scope, "activity", Q(source=source)).items()}
    remembered = imported_rows(scope, source)
    imported = after_merges(scope, remembered or rows_in_history(scope, source), before)
    draft, newcomers, readings = resolve_names(scope, draft, before)
    activities = identified(scope, source, draft, term_id, before, imported)
    places = {id: entry.wanted.field for id, entry in activities.items()}
    named = [*(Key("location", id) for id in draft.locations), *(Key("staff", id) for id in draft.staff)]
    resources = load_states(scope, named)
    archived = check_archived(draft, activities, before, resources, policy)
    entries = all_entries(scope, source, draft, term_id, activities, before, resources, newcomers)
    draft.refuse_faults()
    draft.begin("Comparing it with the timetable")
    proposal = propose(scope, source, entries, before, archived)
    draft.begin("Looking for clashes")
    rows, changed = proposal.rows, proposal.states()
    after = classes_after(before, proposal.steps.values())
    clashes = find_clashes(scope, source, after, changed)
    virtual = _unsized(clashes, resources | changed, only_virtual=True)
    closed = {key.id: closures for key, closures in closures_entered(scope, changed).items()}
    outcome, steps = Outcome([], [], []), list(proposal.steps.values())
    if policy.on_clash != "refuse":
        barred = {id: closure_obstacle(closures, scope.zone) for id, closures in closed.items()} | archived
        outcome = sort_out(scope, differing_rows(proposal, before, places, barred), changed, places, policy)
        steps, closed = applied_steps(proposal, outcome, before), {}
        after = classes_after(before, steps)
        if clashes.pairs:
            changed = proposal._replace(steps={step.change.key: step for step in steps}).states()
            changed |= {Key("activity", each.owner): None for each in outcome.displaced}
            clashes = find_clashes(scope, source, after, changed)
    _warn(draft, rows, clashes, places)
    draft.warnings += [HOW_TO_SHARE.format(name) for name in virtual[:1]]
    draft.warnings += other_term_warnings(scope, before, rows, draft.first_day)
    written = [change.id for change, _ in steps if change.key.type == "activity"]
    draft.warnings += kept_date_warnings(scope, written, before, proposal.carried, places)
    summary = Summary(
        activities=len(rows),
        occurrences=sum(len(state.occurrences) for state in rows.values()),
        **counts_of(written, before, after),
        warnings=draft.warnings,
        new_rooms=ids_of(newcomers, "location"),
        new_staff=ids_of(newcomers, "staff"),
        skipped=outcome.skipped,
        displaced=outcome.displaced,
        undone=undone_edits(scope, written, imported, before, after, proposal.carried, places),
    )
    followers = Counter(each.taken_by for each in outcome.displaced)
    followers.update({id: len(dates) for id, dates in proposal.changed_dates.items()})
    followed = dict.fromkeys(remembered) | {id: as_row(state) for id, state in rows.items()}
    followed |= {each.id: imported.get(each.id) for each in outcome.skipped}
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
        {id: row for id, row in followed.items() if row != remembered.get(id)},
    )


def counts_of(written: Iterable[str], before: Container[str], after: Container[str]) -> dict[str, Any]:
    kinds = Counter(
        "created" if id not in before else "updated" if id in after else "removed" for id in written
    )
    return {kind: kinds[kind] for kind in COUNTS}


def _warn(
    draft: Draft, rows: Mapping[str, ActivityState], clashes: Clashes, places: Mapping[str, str]
) -> None:
    draft.warn((places[id] for id in rows if not rows[id].occurrences), "Activities with no time")
    draft.warn((places[id] for id in rows if not rows[id].locations), "Activities with no room")
    if not rows:
        draft.warnings.append("The file has no activities")
    if clashes.pairs:
        pairs = [
            " with ".join(places.get(id) or clashes.named(id) for id in pair.owners) for pair in clashes.pairs
        ]
        draft.warnings.append(f"Pairs of activities that clash: {clashes.amount} ({first_few(pairs)})")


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
    of_classes = (pair for pair in clashes.pairs if not any(map(OccurrenceRef.matches, pair.owners)))
    ids = dict.fromkeys(room.id for pair in of_classes if (room := LocationRef.parse(pair.resource)))
    return [
        quoted(room.name)
        for room in (states.get(Key("location", id)) for id in ids)
        if isinstance(room, LocationState)
        and (
            may_be_virtual(room.name) if only_virtual else not (room.capacity or room.building or room.parts)
        )
    ]
