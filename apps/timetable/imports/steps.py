"""The writes that would make the timetable follow a file, and those that are left when rows are skipped."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, cast

from msgspec.structs import replace

from apps.core.errors import Invalid
from apps.core.imports.drafts import BadFile, Fault
from apps.core.models import Scope
from apps.timetable.imports.entries import Entry
from apps.timetable.imports.obstacles import Obstacle, Outcome, Row
from apps.timetable.write.changed_dates import CarriedOver, ChangedDates, carry_over, changed_dates_of
from apps.timetable.write.plan import differences, load_involved
from timetabler_bridge.changes import ActivityChange, ActivityRequest, Change
from timetabler_bridge.states import ActivityState, Key, ResourceState, State, TermState


class Step(NamedTuple):
    change: Change
    state: State | None


class Proposal(NamedTuple):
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


def propose(
    scope: Scope,
    source: str,
    entries: Sequence[Entry],
    before: Mapping[str, ActivityState],
    archived: Collection[str],
) -> Proposal:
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
    proposal = Proposal({}, {}, {}, dates)
    for change, _ in entries:
        key, was = change.key, stored.get(change.key)
        state = changed.get(key, was)
        if isinstance(state, ActivityState):
            proposal.rows[key.id] = state
            if isinstance(was, ActivityState) and was.skip:
                term = cast(TermState, wanted[Key("term", state.term)].state) if state.term else None
                carried = carry_over(state, was, dates.get(key.id, {}), term, scope.zone)
                proposal.carried[key.id], state = carried, carried.state
                change = ActivityChange(key.id, replace(cast(ActivityRequest, change.state), skip=state.skip))
        if state != was:
            proposal.steps[key] = Step(change, state)
    return proposal


def classes_after(before: Mapping[str, ActivityState], steps: Iterable[Step]) -> dict[str, ActivityState]:
    final = {**before, **{change.id: state for change, state in steps if change.key.type == "activity"}}
    return {id: state for id, state in final.items() if isinstance(state, ActivityState)}


def differing_rows(
    proposal: Proposal,
    before: Mapping[str, ActivityState],
    places: Mapping[str, str],
    barred: Mapping[str, Obstacle],
) -> dict[str, Row]:
    rows = {}
    for (_, id), (_, state) in proposal.steps.items():
        if isinstance(state, ActivityState):
            dropped = proposal.carried[id].dropped if id in proposal.carried else {}
            leaves = {key.id: each for key, each in dropped.items()} | (
                {id: before[id]} if id in before else {}
            )
            rows[id] = Row(places[id], state, leaves, barred.get(id))
    return rows


def applied_steps(proposal: Proposal, outcome: Outcome, before: Mapping[str, ActivityState]) -> list[Step]:
    """Put the rows that apply in their order. A class that is skipped still needs its old term."""
    needed = {before[each.id].term for each in outcome.skipped if each.stays}
    others = [step for step in proposal.steps.values() if not isinstance(step.state, ActivityState)]
    old_terms = {change.key for change, state in others if change.key.type == "term" and state is None}
    return [
        *(step for step in others if step.change.key not in old_terms),
        *(proposal.steps[Key("activity", id)] for group in outcome.groups for id in group),
        *(proposal.steps[key] for key in sorted(old_terms) if key.id not in needed),
    ]
