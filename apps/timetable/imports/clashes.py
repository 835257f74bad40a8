"""The clashes that a source would have, within itself and with all else that is stored."""

from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from django.db.models import Q
from msgspec.structs import replace

from apps.core.errors import ResourceConflict
from apps.core.models import Scope
from apps.timetable.catalogue.queries import floor_plan, location_ids
from apps.timetable.imports.newcomers import NOUNS, quoted
from apps.timetable.storage import load_states, states_where
from timetabler_bridge.claims import (
    Clash,
    activity_request,
    claims_of,
    clashes_in,
    clashing_owners,
    outermost,
)
from timetabler_bridge.dates_in_words import day_in_words, period_in_words
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.references import OccurrenceRef
from timetabler_bridge.states import ActivityState, Key, State
from timetabler_bridge.words import first_few

MAX_OVERLAPS = 200_000  # Classes in one room at one time make pairs by the square of their number.


class Clashes(NamedTuple):
    """Their owners are activities' ids, and their starts are in the scope's zone."""

    pairs: list[Clash]
    complete: bool
    names: Mapping[str, str] = {}  # Of the pairs' owners and resources.

    @property
    def amount(self) -> str:
        return f"{'' if self.complete else 'at least '}{len(self.pairs)}"

    def named(self, id: str) -> str:
        return self.in_place(id, {}) if OccurrenceRef.matches(id) else _named(id, self.names)

    def in_place(self, id: str, places: Mapping[str, str]) -> str:
        """Name a class or a booking, with its place in the file if it has one."""
        booking = "the booking " if OccurrenceRef.matches(id) else ""
        return f"{booking}{quoted(self.names[id])}" + (f" in {places[id]}" if id in places else "")

    def described(self, clash: Clash, places: Mapping[str, str] = {}, *, with_ids: bool = True) -> str:
        """Tell a clash by its names and its `places` in the file, and then by its ids or its time."""
        one, other = (self.in_place(id, places) for id in clash.owners)
        shared = quoted(self.names.get(clash.resource, clash.resource))
        return f"{one} and {other} share {shared} ({in_words(clash) if with_ids else start_of(clash)})"


def start_of(clash: Clash) -> str:
    return f"{day_in_words(clash.start.date())}, {clash.start:%H:%M}"


def find_clashes(
    scope: Scope, source: str | None, final: Mapping[str, ActivityState], changed: Mapping[Key, State | None]
) -> Clashes:
    """`final` is some activities, or all of a source, as they would be.

    `changed` has the rooms that differ, and any other activities that go.
    """
    plan = floor_plan(scope, changed)
    nearby = activities_near(scope, final.values(), plan, Q() if source is None else ~Q(source=source))
    others = {id: state for id, state in nearby.items() if changed.get(Key("activity", id), state)}
    requests = {id: activity_request(state, plan) for id, state in (others | dict(final)).items()}
    overlaps = clashes_in(sorted(claims_of(requests)))
    pairs = [
        replace(clash, start=clash.start.astimezone(scope.zone))
        for clash in clashing_owners(outermost(islice(overlaps, MAX_OVERLAPS), plan))
        if final.keys() & clash.owners
    ]
    names = {id: (final.get(id) or others[id]).name for clash in pairs for id in clash.owners}
    names |= _resource_names(scope, {clash.resource for clash in pairs}, changed)
    return Clashes(pairs, next(overlaps, None) is None, names)


def activities_near(
    scope: Scope, states: Collection[ActivityState], plan: FloorPlan, *conditions: Q
) -> dict[str, ActivityState]:
    """Load the activities that use any of the staff of these, or any of their floor."""
    rooms = location_ids(plan.overlapping(*{str(key) for state in states for key in state.resources}))
    staff = list({id for state in states for id in state.staff})
    nearby = Q(Q(locations__overlap=rooms) | Q(staff__overlap=staff), *conditions)
    return {key.id: state for key, state in states_where(scope, "activity", nearby).items()}


def _resource_names(scope: Scope, resources: Set[str], changed: Mapping[Key, State | None]) -> dict[str, str]:
    keys = [Key(kind, id) for kind, _, id in (each.partition(":") for each in resources) if kind in NOUNS]
    states = {**load_states(scope, keys), **changed}
    return {str(key): state.name for key in keys if (state := states.get(key))}


def _named(id: str, names: Mapping[str, str]) -> str:
    """Add the name to an id that does not show it."""
    name = names.get(id, "")
    return id if id.endswith(name) else f"{quoted(name)} ({id})"


def in_words(clash: Clash) -> str:
    return f"{' and '.join(clash.owners)} both have {clash.resource} at {clash.start:%Y-%m-%d %H:%M}"


@contextmanager
def conflicts_in_words(scope: Scope) -> Iterator[None]:
    """Say what the ledger refused. It knows of pending bookings, and of what was written a moment ago."""
    try:
        yield
    except ResourceConflict as error:
        rows = error.rows
        names = _resource_names(scope, {row.resource for row in rows}, {})
        taken = [
            f"{row.owner} has {_named(row.resource, names)} "
            f"on {period_in_words(row.start, row.end, scope.zone)}"
            for row in rows
        ]
        if not taken:
            raise
        raise ResourceConflict(f"{error} In the way: {first_few(taken)}.", **error.details) from None
