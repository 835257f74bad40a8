"""What stands in the way of a file's rows: which of them are skipped, and which bookings are displaced."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple
from zoneinfo import ZoneInfo

from apps.core.models import Scope
from apps.timetable.catalogue.queries import floor_plan
from apps.timetable.imports.clashes import activities_near
from apps.timetable.imports.descriptions import Describer
from apps.timetable.imports.newcomers import quoted
from apps.timetable.imports.reports import Cause, Displaced, OnClash, Skipped
from apps.timetable.imports.skipping import Claims, Move, possible_moves
from timetabler_bridge.claims import MAX_CONFLICTS, ClaimSpec, OccupancyRow, activity_request, claims_of
from timetabler_bridge.closures import ClosedTime
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.references import ActivityRef, OccurrenceRef, occurrence_of, owner_of
from timetabler_bridge.states import ActivityState, Key, State
from timetabler_bridge.words import listed

MAX_OWNERS_NAMED = 10

Activities = Mapping[str, ActivityState]


class Policy(NamedTuple):
    """What to do about a clash, and what is known beyond the timetable."""

    on_clash: OnClash = "refuse"
    enforcing: bool = False
    conflicts: frozenset[OccupancyRow] = frozenset()  # What the ledger has refused this import for.
    may_displace: frozenset[str] | None = None  # None allows any confirmed booking.


REFUSE = Policy()


class Obstacle(NamedTuple):
    cause: Cause
    reason: str
    in_the_way: list[str]


class Row(NamedTuple):
    """A row that differs from the timetable. `leaves` has its class, and each changed date that goes."""

    place: str
    state: ActivityState
    leaves: Activities
    obstacle: Obstacle | None  # One that is no claim.


class Outcome(NamedTuple):
    """The rows that apply are in groups, which can be written one at a time in this order."""

    groups: list[list[str]]
    skipped: list[Skipped]
    displaced: list[Displaced]


def closure_obstacle(closures: Collection[ClosedTime], zone: ZoneInfo) -> Obstacle:
    return Obstacle(
        "closure", f"{min(closures).in_words(zone)}.", sorted({each.resource for each in closures})
    )


def sort_out(
    scope: Scope,
    rows: Mapping[str, Row],
    changed: Mapping[Key, State | None],
    places: Mapping[str, str],
    policy: Policy,
) -> Outcome:
    """Apply all the rows that can be. `changed` has the rooms that differ and the activities that go."""
    site = _Surroundings(scope, rows, changed, policy)
    moves = {id: site.move(id, row) for id, row in sorted(rows.items())}
    standing = Claims(site.fixed)
    barred = {id for id, move in moves.items() if rows[id].obstacle or standing.block(move.new)}
    groups = [[id] for id in moves if id not in barred]
    # While the scope is mirror-only, classes may clash, and the mirror is of use only if it follows the file.
    if policy.enforcing:
        groups = possible_moves(moves, barred)
    applied = dict.fromkeys(id for group in groups for id in group)
    if policy.enforcing and len(applied) < len(rows):
        standing.add(
            claim for id, move in moves.items() for claim in (move.new if id in applied else move.old)
        )
    held_up = {id: row for id, row in rows.items() if id not in applied}
    skipped = [
        Skipped(
            row.place,
            id,
            row.state.name,
            *(row.obstacle or site.obstacle(moves[id], standing, places, held_up)),
            stays=id in row.leaves,
        )
        for id, row in held_up.items()
    ]
    return Outcome(groups, skipped, site.displaced({id: moves[id] for id in applied}))


class _Surroundings:
    """The claims near some rows, other than those of their own classes."""

    def __init__(
        self, scope: Scope, rows: Mapping[str, Row], changed: Mapping[Key, State | None], policy: Policy
    ) -> None:
        self.rows, self.words, self.plan = rows, Describer(scope), floor_plan(scope, changed)
        self.stored = activities_near(scope, [row.state for row in rows.values()], self.plan)
        self.pending = {row.owner for row in policy.conflicts if row.status == "pending"}
        leaving = {id for row in rows.values() for id in row.leaves}
        leaving |= {key.id for key, state in changed.items() if key.type == "activity" and state is None}
        bookings = set(filter(OccurrenceRef.matches, self.stored))
        yielding = bookings - self.pending if policy.on_clash == "displace" else set()
        yielding &= bookings if policy.may_displace is None else policy.may_displace
        staying = (self.stored.keys() if policy.enforcing else bookings) - leaving - yielding
        self.fixed = [*self._claims_of(staying), *self._only_in_ledger(policy.conflicts)]
        self.yielding = Claims(self._claims_of(yielding))

    def move(self, id: str, row: Row) -> Move:
        return Move(self._claims(row.leaves), self._claims({id: row.state}))

    def obstacle(
        self, move: Move, standing: Claims, places: Mapping[str, str], skipped: Collection[str]
    ) -> Obstacle:
        own = set(move.old)
        found = islice((claim for claim in standing.against(move.new) if claim not in own), MAX_CONFLICTS)
        # A hall claims its parts too, so name the largest room that both want.
        first, *later = sorted(
            found, key=lambda claim: (claim.start, -len(self.plan.footprint(claim.resource)), claim)
        )
        owners = list(dict.fromkeys(claim.owner for claim in (first, *later)))
        taken = f"{self.words.resource(first.resource)} is taken on {self._when(first)} by"
        more = ""
        if len(owners) > 1:
            is_one = len({(occurrence_of(owner) or (owner,))[0] for owner in owners}) == 1
            more = (
                f" Other {'dates of that booking' if is_one else 'classes or bookings'} are in its way too."
            )
        cause, who = self._holder(first.owner, places, skipped)
        return Obstacle(cause, f"{taken} {who}.{more}", owners[:MAX_OWNERS_NAMED])

    def displaced(self, moves: Mapping[str, Move]) -> list[Displaced]:
        """Each date goes to the first row that is written."""
        found: dict[str, Displaced] = {}
        for id, move in moves.items():
            for claim in self.yielding.against(move.new):
                booking = self.stored[claim.owner]
                rooms = [Key("location", room) for room in booking.locations] or booking.resources
                where = listed(map(self.words.resource, rooms))
                when = (claim.start, claim.end, self._when(claim))
                lost = Displaced(claim.owner, booking.name, where, *when, id, self.rows[id].state.name)
                found.setdefault(claim.owner, lost)
        return sorted(found.values(), key=lambda each: (each.start, each.owner))

    def _holder(self, owner: str, places: Mapping[str, str], skipped: Collection[str]) -> tuple[Cause, str]:
        id = _activity_id(owner)
        state = self.rows[id].state if id in self.rows and id not in skipped else self.stored.get(id)
        name = f" {quoted(state.name)}" if state else ""
        if owner in self.pending:
            return "pending", "a request that is still pending"
        if OccurrenceRef.matches(owner):
            return "booking", f"the booking{name}" if name else "a booking"
        where = f" ({places[id]}{', which is skipped too' if id in skipped else ''})" if id in places else ""
        return "class", f"the class{name}{where}" if name else "a class"

    def _when(self, claim: ClaimSpec) -> str:
        return period_in_words(claim.start, claim.end, self.words.zone)

    def _claims(self, activities: Activities) -> list[ClaimSpec]:
        wishes = {owner_of(id): activity_request(state, self.plan) for id, state in activities.items()}
        return sorted(claims_of(wishes))

    def _claims_of(self, ids: Iterable[str]) -> list[ClaimSpec]:
        return self._claims({id: self.stored[id] for id in ids})

    def _only_in_ledger(self, conflicts: Collection[OccupancyRow]) -> Iterator[ClaimSpec]:
        """A confirmed claim that the timetable has too is judged with the timetable's."""
        ids = {_activity_id(row.owner) for row in conflicts} & self.stored.keys()
        known = {claim.row("confirmed") for claim in self._claims_of(ids)}
        for row in sorted(set(conflicts) - known):
            yield ClaimSpec(row.resource, row.start, row.end, row.owner, holder=row.owner)


def _activity_id(owner: str) -> str:
    return owner.removeprefix(ActivityRef.prefix)
