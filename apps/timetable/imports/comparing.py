"""A draft against what is stored: every check, and the changes that would make the two agree."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

from django.db.models import Q
from msgspec import Meta, Struct

from apps.core.errors import Invalid
from apps.core.models import Scope
from apps.core.parsing import parse_value
from apps.timetable.imports.drafts import Draft
from apps.timetable.models import Activity, Term
from apps.timetable.planning import Wanted, differences, read_changes
from apps.timetable.storage import states_where
from timetabler_bridge.changes import Change
from timetabler_bridge.states import ID_PATTERN, ActivityState, Key, State, as_json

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
    """The steps are in an order in which any prefix is a valid timetable."""

    summary: Summary
    steps: list[Step]


def compare(scope: Scope, source: str, draft: Draft) -> Comparison:
    """Check the whole draft, and find what differs. Nothing is stored."""
    parse_value(source, Source, "--source")
    # A new first day makes a new term, so classes move in chunks and not in one re-emitted whole.
    term_id = f"{source}/{draft.first_day}" if draft.first_day else None
    ids = [f"{source}/{id}" for id in draft.activities]
    activities = Activity.objects.filter(scope=scope)
    stored = set(activities.filter(source=source).values_list("key", flat=True))
    foreign = set(activities.filter(key__in=set(ids) - stored).values_list("key", flat=True))
    removed = sorted(stored - set(ids))
    entries = [
        *_catalogue(scope, draft, term_id),
        *((source, "activity", id, None) for id in removed),
        *(
            (place, "activity", id, state | {"term": term_id})
            for id, (place, state) in zip(ids, draft.activities.values(), strict=True)
        ),
        *((source, "term", id, None) for id in _unused_terms(scope, source, term_id)),
    ]
    changes: dict[Key, Change] = {}
    wanted: dict[Key, Wanted] = {}
    for place, kind, id, state in entries:
        with draft.checking(place):
            if kind == "activity" and id in foreign:
                raise Invalid("id", f"activity:{id} exists, and did not come from this source")
            change = parse_value({"type": kind, "id": id, "state": state}, Change)
            changes[change.key] = change
            wanted[change.key] = Wanted(place, read_changes([change], scope.zone)[change.key].state)
    draft.refuse_faults()
    changed = dict(differences(scope, wanted))
    written = {key.id: state for key, state in changed.items() if isinstance(state, ActivityState)}
    unchanged = states_where(scope, "activity", Q(key__in=set(ids) - written.keys()))
    final = [*written.values(), *unchanged.values()]
    draft.warn(sum(not state.occurrences for state in final), "Activities with no time")
    draft.warn(sum(not state.locations for state in final), "Activities with no room")
    summary = Summary(
        activities=len(ids),
        occurrences=sum(len(state.occurrences) for state in final),
        created=len(written.keys() - stored),
        updated=len(written.keys() & stored),
        removed=len(removed),
        warnings=draft.warnings,
    )
    return Comparison(summary, [Step(changes[key], state) for key, state in changed.items()])


def _catalogue(scope: Scope, draft: Draft, term_id: str | None) -> Iterator[tuple[str, str, str, Any]]:
    """Yield the term and resources. Sources share resources, so a file only adds what is not known."""
    if term_id:
        term = _stored(scope, "term", [term_id]).get(term_id) or {"name": term_id, "weeks": 1}
        dates = {"first_day": str(draft.first_day), "weeks": max(term["weeks"], draft.weeks)}
        yield "term", "term", term_id, term | dates
    rooms, disputed = _stored(scope, "location", list(draft.locations)), 0
    for id, capacity in draft.locations.items():
        room = rooms.get(id) or {"name": id, "capacity": None}
        if room["capacity"] is None:
            yield f"room {id!r}", "location", id, room | {"capacity": capacity}
        elif capacity not in (None, room["capacity"]):
            disputed += 1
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
