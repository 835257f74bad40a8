"""Which dates of bookings stand in the way of teaching. Nothing here writes or takes a lock."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from apps.core.models import Scope
from apps.timetable.write.booking_activities import overlaps_with_bookings
from apps.timetable.write.pipeline import States
from apps.timetable.write.plan import RequestedState, plan_changes
from timetabler_bridge.references import OccurrenceRef
from timetabler_bridge.states import ActivityState, Key, Period


class Loss(NamedTuple):
    """A date of a booking that teaching would displace. It would lose all its resources."""

    period: Period
    owner: str
    title: str
    resources: list[str]
    taken_by: str


def losses_in(scope: Scope, wanted: Mapping[Key, RequestedState]) -> list[Loss]:
    """List what a request would displace. A date that the request itself places is never among them."""
    named = {key for key, (field, _) in wanted.items() if field}
    return losses_to(scope, plan_changes(scope, wanted), spared=named)


def losses_to(scope: Scope, changed: States, *, spared: Container[Key] = ()) -> list[Loss]:
    """List the dates that some final states would displace, in order of time, each with the first taker."""
    final, overlaps = overlaps_with_bookings(scope, changed)
    losses: dict[Key, Loss] = {}
    for pair in overlaps:
        taker, loser = sorted((claim.owner for claim in pair), key=OccurrenceRef.matches)
        key = Key("activity", loser)
        if not OccurrenceRef.matches(taker) and key not in spared and key not in losses:
            state = final[key]
            assert isinstance(state, ActivityState), "It has a claim."
            losses[key] = Loss(state.occurrences[0], loser, state.name, [*map(str, state.resources)], taker)
    return sorted(losses.values())
