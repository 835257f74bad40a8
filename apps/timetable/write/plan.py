"""Works out what a request changes, its indirect effects included, and judges the final state."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import Q
from msgspec.structs import replace

from apps.core.errors import Invalid
from apps.core.models import Scope
from apps.outbox.capture import check_envelope_size, check_member_count, too_large
from apps.timetable.calendar import local_date, meetings_of, scheduled
from apps.timetable.catalogue.queries import floor_plan, location_ids
from apps.timetable.storage import ids_by_type, load_states, states_where
from apps.timetable.write.changed_dates import class_of, classes_of, judge_changed_dates
from timetabler_bridge.changes import ActivityRequest, Change, DatedOccurrence
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.parsers import check_year, parse_period
from timetabler_bridge.references import OccurrenceRef
from timetabler_bridge.resource_states import parts_without, read_resource
from timetabler_bridge.states import (
    MAX_OCCURRENCES,
    WEEKDAYS,
    ActivityState,
    Key,
    LocationState,
    Period,
    State,
    TermState,
)

OCCURRENCE_BYTES = 60  # The least that one occurrence adds to an envelope.


class RequestedState(NamedTuple):
    """A state and the field of the request that asks for it. An implied state has no field."""

    field: str
    state: State | None


def read_changes(changes: Sequence[Change], zone: ZoneInfo) -> dict[Key, RequestedState]:
    """Check and normalise all that needs no database."""
    check_member_count(len(changes))
    wanted: dict[Key, RequestedState] = {}
    for index, change in enumerate(changes):
        if change.key in wanted:
            raise Invalid(f"changes[{index}].id", f"{change.key} is named twice")
        field, state = f"changes[{index}].state", change.state
        if isinstance(state, ActivityRequest):
            _check_exceptions(change.id, state, field)
            wanted[change.key] = RequestedState(field, _read_activity(state, zone, field))
        elif isinstance(state, TermState):
            wanted[change.key] = RequestedState(field, _read_term(state, field))
        else:
            wanted[change.key] = RequestedState(field, state and read_resource(state, zone, f"{field}."))
    return wanted


def with_indirect_changes(scope: Scope, wanted: Mapping[Key, RequestedState]) -> dict[Key, RequestedState]:
    """Add the activities that lose a deleted resource or whose term is edited, and rooms that lose a part."""
    wanted = {key: each for key, each in wanted.items() if each.field}  # An earlier try's may be out of date.
    terms = [key.id for key in wanted if key.type == "term"]
    gone = (key for key, (_, state) in wanted.items() if state is None and key.type != "activity")
    deleted = ids_by_type(gone)
    if not (terms or deleted):
        return dict(wanted)
    losing = Q(locations__overlap=deleted["location"]) | Q(staff__overlap=deleted["staff"])
    lost_locations, lost_staff = set(deleted["location"]), set(deleted["staff"])
    implied = {}
    for key, state in states_where(scope, "activity", Q(term__in=terms) | losing).items():
        locations = [id for id in state.locations if id not in lost_locations]
        staff = [id for id in state.staff if id not in lost_staff]
        implied[key] = RequestedState("", replace(state, locations=locations, staff=staff))
    if lost_locations:
        plan = floor_plan(scope)
        lost = {str(Key("location", id)) for id in lost_locations}
        for key, state in states_where(scope, "location", Q(parts__overlap=deleted["location"])).items():
            parts = location_ids(parts_without(plan, str(key), lost))
            implied[key] = RequestedState("", replace(state, parts=parts))
        _refuse_parting(plan, lost, {str(key) for key in implied.keys() - wanted.keys()})
    return implied | dict(wanted)


def redivided_activities(scope: Scope, wanted: Mapping[Key, RequestedState]) -> dict[Key, State | None]:
    """Give the stored activities whose claims would change with their rooms' parts."""
    rooms = {key: state for key, (_, state) in wanted.items() if key.type == "location"}
    ids = location_ids(floor_plan(scope, rooms).redivided(floor_plan(scope))) if rooms else []
    return states_where(scope, "activity", Q(locations__overlap=ids) & ~Q(occurrences=[])) if ids else {}


def load_involved(scope: Scope, wanted: Mapping[Key, RequestedState]) -> dict[Key, State]:
    """Load what is stored of the wanted aggregates, and of those that they refer to."""
    states = [state for _, state in wanted.values()]
    activities = [state for state in states if isinstance(state, ActivityState)]
    referenced = {key for state in activities for key in state.resources} | classes_of(activities)
    referenced |= {part for state in states for part in _parts_of(state)}
    stored = load_states(scope, referenced | _terms_of(activities) | wanted.keys())
    classes = (stored.get(key) for key in classes_of(activities))
    return stored | load_states(scope, _terms_of(classes) - stored.keys())


def plan_changes(
    scope: Scope, wanted: Mapping[Key, RequestedState], stored: Mapping[Key, State] | None = None
) -> dict[Key, State | None]:
    """Return the differences, if they fit in one change set."""
    changed: dict[Key, State | None] = {}
    occurrences = allocations = 0
    for key, state in differences(scope, wanted, stored):
        changed[key] = state
        if isinstance(state, ActivityState):
            # Counted as we go: a few bytes of pattern can stand for a great many rows.
            occurrences += len(state.occurrences)
            allocations += len(state.occurrences) * len(state.resources)
            _check_size(occurrences, allocations)
    check_member_count(len(changed))
    return changed


def differences(
    scope: Scope, wanted: Mapping[Key, RequestedState], stored: Mapping[Key, State] | None = None
) -> Iterator[tuple[Key, State | None]]:
    """Yield the final state of each aggregate that would differ from what is stored.

    A changed date that follows its class is among them, wanted or not. `stored` is from `load_involved`.
    """
    current = load_involved(scope, wanted) if stored is None else stored
    final: dict[Key, State | None] = {**current, **{key: state for key, (_, state) in wanted.items()}}
    if divided := {key: each for key, each in wanted.items() if _parts_of(each.state)}:
        _check_parts(scope, divided, final)
    changed_dates: dict[Key, State | None] = {}
    for key, (field, state) in wanted.items():
        if isinstance(state, ActivityState):
            before = current.get(key)
            _check_resources(state, [before, *map(current.get, classes_of([state]))], final, field)
            state = _schedule(key, state, before, final, scope.zone, field)
            if state.skip:
                final[key] = state
        if class_of(state):
            changed_dates[key] = state
        elif state != current.get(key):
            yield key, state
    fields = {key: field for key, (field, _) in wanted.items()}
    changed_dates.update(judge_changed_dates(scope, fields, current, final))
    yield from (
        (key, state) for key, state in changed_dates.items() if key not in wanted or state != current.get(key)
    )


def _terms_of(states: Iterable[State | None]) -> set[Key]:
    return {Key("term", state.term) for state in states if isinstance(state, ActivityState) and state.term}


def _read_term(term: TermState, field: str) -> TermState:
    check_year(term.first_day, f"{field}.first_day")
    for name, days in (("breaks", term.breaks), ("closed", term.closed)):
        for index, day in enumerate(days):
            check_year(day, f"{field}.{name}[{index}]")
    for index, day in enumerate(term.breaks):
        if day <= term.first_day or (day - term.first_day).days % 7:
            raise Invalid(f"{field}.breaks[{index}]", "Must be a whole number of weeks after first_day")
    return replace(term, breaks=sorted(set(term.breaks)), closed=sorted(set(term.closed)))


def _read_activity(activity: ActivityRequest, zone: ZoneInfo, field: str) -> ActivityState:
    pattern = activity.pattern
    if pattern and activity.skipped:
        raise Invalid(f"{field}.skipped", "Only a dated activity has these. A pattern gives its own")
    if pattern and not activity.term:
        raise Invalid(f"{field}.term", "A pattern needs a term")
    for name, ids in (("locations", activity.locations), ("staff", activity.staff)):
        if len(set(ids)) < len(ids):
            raise Invalid(f"{field}.{name}", "Names an id twice")
    if pattern:
        days = sorted(set(pattern.days), key=WEEKDAYS.index)
        pattern = replace(pattern, weeks=sorted(set(pattern.weeks)), days=days)
    periods = _read_periods(activity.occurrences, zone, f"{field}.occurrences")
    skipped = _read_periods(activity.skipped or (), zone, f"{field}.skipped")
    if skipped:
        given = {local_date(period, zone) for period in periods}
        skipped = [period for period in skipped if local_date(period, zone) not in given]
    if not pattern:
        check_dated(sorted(periods + skipped), field)
    return ActivityState(
        name=activity.name,
        term=activity.term,
        locations=sorted(activity.locations),
        staff=sorted(activity.staff),
        share_key=activity.share_key,
        pattern=pattern,
        occurrences=periods,
        skip=sorted(set(activity.skip or ())),
        replaces=activity.replaces,
        skipped=skipped,
    )


def _read_periods(dated: Iterable[DatedOccurrence], zone: ZoneInfo, field: str) -> list[Period]:
    return sorted(
        parse_period(at.start, at.end, zone, f"{field}[{index}].") for index, at in enumerate(dated)
    )


def check_dated(periods: Sequence[Period], field: str) -> None:
    if any(later.start < earlier.end for earlier, later in pairwise(periods)):
        raise Invalid(f"{field}.occurrences", "Two occurrences overlap")
    if len(periods) > MAX_OCCURRENCES:
        raise Invalid(f"{field}.occurrences", f"At most {MAX_OCCURRENCES}, counting those that are skipped")


def _check_exceptions(id: str, activity: ActivityRequest, field: str) -> None:
    skips = activity.skip or activity.skipped
    if skips and OccurrenceRef.matches(id):
        raise Invalid(f"{field}.skip", "A booking's activity is one date. Delete it to cancel that date")
    if not activity.replaces:
        return
    if OccurrenceRef.matches(id) or OccurrenceRef.matches(activity.replaces.activity):
        raise Invalid(f"{field}.replaces", "A booking's activity is one date. Change that activity itself")
    if skips or activity.pattern or not activity.occurrences:
        raise Invalid(f"{field}.replaces", "A changed date has dated occurrences, and no pattern or skip")


def _refuse_parting(plan: FloorPlan, lost: set[str], wholes: set[str]) -> None:
    """Two rooms that overlap only in a deleted part would still share that floor, with nothing to say so."""
    for part in sorted(lost):
        above = sorted(plan.containing(part) & wholes)
        for one, other in combinations(above, 2):
            if plan.footprint(one) & plan.footprint(other) <= lost:
                raise Invalid(
                    "changes",
                    f"{part} is all that {one} and {other} share. Archive it, or change their parts",
                )


def _parts_of(state: State | None) -> list[Key]:
    return [Key("location", id) for id in state.parts or ()] if isinstance(state, LocationState) else []


def _check_parts(
    scope: Scope, divided: Mapping[Key, RequestedState], final: Mapping[Key, State | None]
) -> None:
    fields = {str(key): f"{field}.parts" if field else "changes" for key, (field, _) in divided.items()}
    for key, (_, state) in divided.items():
        if missing := [part for part in _parts_of(state) if final.get(part) is None]:
            raise Invalid(fields[str(key)], f"There is no {missing[0]}")
    floor_plan(scope, final).check(fields)


def _check_resources(
    activity: ActivityState, stored: Sequence[State | None], final: Mapping[Key, State | None], field: str
) -> None:
    """What is archived may stay with the activity, and with a changed date of it. `stored` has the two."""
    earlier = [state for state in stored if isinstance(state, ActivityState)]
    already_held = [key for state in earlier for key in state.resources]
    for key in activity.resources:
        where = f"{field}.{'locations' if key.type == 'location' else 'staff'}" if field else "changes"
        if final.get(key) is None:
            raise Invalid(where, f"There is no {key}")
        if getattr(final[key], "archived", False) and key not in already_held:
            raise Invalid(where, f"{key} is archived")
    term = Key("term", activity.term or "")
    if getattr(final.get(term), "archived", False) and all(activity.term != each.term for each in earlier):
        raise Invalid(f"{field}.term", f"{term} is archived")


def _schedule(
    key: Key,
    activity: ActivityState,
    before: State | None,
    final: Mapping[Key, State | None],
    zone: ZoneInfo,
    field: str,
) -> ActivityState:
    """Give an activity the occurrences that it holds, in its term's final state."""
    term = check_term(key, activity, final, field)
    if not (field and (activity.skip or (activity.pattern and activity.occurrences))):
        return scheduled(activity, term, zone)
    was = before if isinstance(before, ActivityState) else ActivityState(activity.name)
    result = scheduled(_with_skipped_times(activity, was, zone), term, zone)
    meetings = meetings_of(result, term, zone)
    # A state that was read and is sent back has both, and its pattern or skip may have been edited since.
    if activity.pattern and activity.occurrences not in ([], result.occurrences, meetings, was.occurrences):
        raise Invalid(f"{field}.occurrences", "Give a pattern or occurrences, not both, unless they agree")
    # A date that was skipped stays so while the class lacks it, in case an edit to the term is undone.
    if unknown := set(activity.skip or ()) - set(was.skip or ()) - {local_date(at, zone) for at in meetings}:
        raise Invalid(f"{field}.skip", f"{key} does not meet on {min(unknown)}")
    if not activity.pattern:
        check_dated(meetings, field)
    return result


def check_term(
    key: Key, activity: ActivityState, final: Mapping[Key, State | None], field: str
) -> TermState | None:
    """Give an activity's term, which must exist and have its weeks."""
    if activity.term is None:
        return None
    term = final.get(Key("term", activity.term))
    if not isinstance(term, TermState):
        where = f"{field}.term" if field else "changes"
        raise Invalid(where, f"{key} needs term:{activity.term}, which would not exist")
    if activity.pattern and (week := max(activity.pattern.weeks, default=0)) > term.weeks:
        where = f"{field}.pattern.weeks" if field else "changes"
        raise Invalid(where, f"{key} meets in week {week}, but its term has {term.weeks} weeks")
    return term


def _with_skipped_times(activity: ActivityState, before: ActivityState, zone: ZoneInfo) -> ActivityState:
    """A dated activity that skips a date and gives no time for it keeps the time that it had."""
    if activity.pattern:
        return activity
    given = {local_date(period, zone) for period in meetings_of(activity, None, zone)}
    untimed = set(activity.skip or ()) - given
    kept = [period for period in meetings_of(before, None, zone) if local_date(period, zone) in untimed]
    return replace(activity, skipped=[*(activity.skipped or ()), *kept])


def _check_size(occurrences: int, allocations: int) -> None:
    check_envelope_size(occurrences * OCCURRENCE_BYTES)
    if allocations > (limit := settings.BRIDGE_MAX_ALLOCATIONS):
        raise too_large(f"Over {limit} allocations (occurrences times resources)", "BRIDGE_MAX_ALLOCATIONS")
