"""Activities that came from bookings, and what Timetabler's own users may do to and around them."""

from collections.abc import Iterable, Mapping
from itertools import islice

from django.db.models import Q

from apps.core.errors import Invalid, ResourceConflict
from apps.core.models import Scope
from apps.timetable.catalogue.queries import floor_plan, location_ids
from apps.timetable.models import Owner
from apps.timetable.storage import exclusivity_changes, states_where
from apps.timetable.write.fencing_tokens import claim_requests_for
from apps.timetable.write.plan import RequestedState
from timetabler_bridge.claims import MAX_CONFLICTS, ClaimSpec, claims_of, clashes_in, outermost
from timetabler_bridge.references import LocationRef, OccurrenceRef, owner_of
from timetabler_bridge.states import ActivityState, Key, State


def is_booking_activity(key: Key) -> bool:
    return key.type == "activity" and OccurrenceRef.matches(key.id)


def check_booking_activities(
    scope: Scope, wanted: Mapping[Key, RequestedState], changed: Mapping[Key, State | None]
) -> None:
    """Only a booking makes such an activity, and it stays one occurrence."""
    activities = {key: state for key, state in changed.items() if isinstance(state, ActivityState)}
    mapped = {key: state for key, state in activities.items() if is_booking_activity(key)}
    if not mapped:
        return
    mappings = Owner.objects.filter(scope=scope, key__in=[key.id for key in mapped])
    known = set(mappings.values_list("key", flat=True))
    for key, state in mapped.items():
        field = wanted[key].field
        if key.id not in known:
            message = f"Ids that start with {OccurrenceRef.prefix} belong to bookings"
            raise Invalid(f"{field.removesuffix('.state')}.id", message)
        if state.pattern or len(state.occurrences) > 1:
            raise Invalid(f"{field}.occurrences", "A booking's activity has at most one dated occurrence")


def refuse_clashes_with_bookings(scope: Scope, changed: Mapping[Key, State | None]) -> None:
    """While mirror-only, Timetabler's activities may clash with each other, but never with a booking's."""
    _, overlaps = overlaps_with_bookings(scope, changed)
    obstacles = (obstacle.row("confirmed") for obstacle, _ in overlaps)
    if conflicts := sorted(set(islice(obstacles, MAX_CONFLICTS))):
        raise ResourceConflict(conflicts=conflicts)


def overlaps_with_bookings(
    scope: Scope, changed: Mapping[Key, State | None]
) -> tuple[Mapping[Key, State | None], Iterable[tuple[ClaimSpec, ClaimSpec]]]:
    """Give the final states nearby, and each clash with a booking that the changes make, obstacle first."""
    activities = {key: state for key, state in changed.items() if isinstance(state, ActivityState)}
    before, plan = floor_plan(scope), floor_plan(scope, changed)
    # Where a room becomes exclusive or a part of another, what is stored already may come to clash.
    exposed = {str(LocationRef(id)) for id in exclusivity_changes(scope, changed)}
    exposed |= {
        key for room in plan.redivided(before) for key in plan.footprint(room) - before.footprint(room)
    }
    rooms = location_ids(plan.containing(*exposed))
    used = (str(key) for state in activities.values() for key in state.resources)
    locations = location_ids(plan.overlapping(*used))
    staff = [id for state in activities.values() for id in state.staff]
    nearby = Q(locations__overlap=locations) | Q(staff__overlap=list(set(staff)))
    if not any(map(is_booking_activity, activities)):
        nearby &= Q(key__startswith=OccurrenceRef.prefix)
    final = {**states_where(scope, "activity", nearby | Q(locations__overlap=rooms)), **changed}
    if not any(map(is_booking_activity, final)):
        return final, ()
    written = {owner_of(key.id) for key in activities}
    return final, (
        (later, earlier) if earlier.owner in written else (earlier, later)
        for earlier, later in outermost(clashes_in(sorted(claims_of(claim_requests_for(scope, final)))), plan)
        if (OccurrenceRef.matches(earlier.owner) or OccurrenceRef.matches(later.owner))
        and (earlier.owner in written or later.owner in written or plan.footprint(earlier.resource) & exposed)
    )
