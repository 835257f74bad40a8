"""Making one of two rooms, people or terms that are really the same."""

from typing import Literal

from django.db.models import Q
from msgspec.structs import replace

from apps.core.audit import Operator
from apps.core.edits import EditedSince, fingerprint
from apps.core.errors import Invalid
from apps.core.models import Scope
from apps.timetable.calendar import scheduled
from apps.timetable.catalogue.write import change_catalogue, existing_states
from apps.timetable.models import Receipt
from apps.timetable.storage import states_where
from apps.timetable.write.pipeline import States
from timetabler_bridge.resource_states import merged, swapped
from timetabler_bridge.states import Key, ResourceState, State, TermState


def merge_entities(
    *,
    scope: Scope,
    kind: Literal["location", "staff", "term"],
    dropped: str,
    kept: str,
    form_id: str,
    by: Operator,
    seen: str | None = None,
) -> Receipt:
    """Move all that uses `dropped` to `kept`, and delete it, in one change set.

    A room or person keeps the other's id and name as aliases. While the scope enforces, a merge that would
    show a double booking is refused with its conflicts. `seen` is the fingerprint that `dropped` must have.
    """
    if dropped == kept:
        raise Invalid("kept", "Choose another one to merge it into")
    old, new = Key(kind, dropped), Key(kind, kept)

    def derive() -> States:
        states = existing_states(scope, [old, new])
        keeper, leaver = states[new], states[old]
        if seen not in (None, fingerprint(leaver)):
            raise EditedSince()
        if isinstance(keeper, ResourceState) and isinstance(leaver, ResourceState):
            return {
                **_moved_to_resource(scope, old, new),
                new: merged(keeper, kept, leaver, dropped),
                old: None,
            }
        assert isinstance(keeper, TermState)
        return {**_moved_to_term(scope, dropped, kept, keeper), old: None}

    return change_catalogue(scope, f"{kind}.merge", kept, derive, form_id=form_id, by=by, dropped=dropped)


def _moved_to_resource(scope: Scope, old: Key, new: Key) -> dict[Key, State]:
    """Give the activities that use a resource, and the rooms that list it, with another in its place."""
    lists = (
        [("activity", "locations"), ("location", "parts")]
        if old.type == "location"
        else [("activity", "staff")]
    )
    return {
        key: replace(state, **{field: swapped(getattr(state, field), old.id, new.id)})
        for kind, field in lists
        for key, state in states_where(scope, kind, Q(**{f"{field}__contains": [old.id]})).items()
    }


def _moved_to_term(scope: Scope, dropped: str, kept: str, term: TermState) -> dict[Key, State]:
    """Weeks count from a term's first day, so a merge could move classes. That is for an edit to do."""
    activities = states_where(scope, "activity", Q(term=dropped))
    for state in activities.values():
        if state.pattern and (
            max(state.pattern.weeks, default=0) > term.weeks or scheduled(state, term, scope.zone) != state
        ):
            advice = "Give both terms the same first day, weeks, breaks and closed days first"
            raise Invalid("kept", f"{state.name} would meet on other dates in {term.name}. {advice}")
    return {key: replace(state, term=kept) for key, state in activities.items()}
