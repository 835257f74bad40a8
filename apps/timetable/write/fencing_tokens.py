"""What every reserved commit must pass, whether it is Timetabler's own write or a booking's command."""

from collections.abc import Container, Iterable, Mapping, Sequence

from apps.core.db.rows import load_rows, upsert
from apps.core.errors import BridgeError, MirrorOnly
from apps.core.models import Flags, Scope
from apps.timetable.catalogue.queries import floor_plan
from apps.timetable.models import Owner
from timetabler_bridge.claims import ClaimRequest, activity_request, wishes_digest
from timetabler_bridge.references import owner_of
from timetabler_bridge.reservations import BOOKING_ORIGIN, ReservationStatus
from timetabler_bridge.states import ActivityState, Key, State
from timetabler_bridge.wire import Member

OWNERS = "SELECT {columns} FROM timetable_owner WHERE scope_id = %s AND key = ANY(%s::text[])"


class Superseded(BridgeError):
    """A reservation with a higher token has been committed for one of these owners."""

    code = "superseded"


class ClaimsDiffer(BridgeError):
    """The write would not hold exactly the claims that were reserved."""

    code = "claims_differ"


def claim_requests_for(scope: Scope, states: Mapping[Key, State | None]) -> dict[str, ClaimRequest]:
    """Return what the activities among some final states would claim."""
    activities = {
        key.id: state if isinstance(state, ActivityState) else None
        for key, state in states.items()
        if key.type == "activity"
    }
    plan = floor_plan(scope, states)
    return {owner_of(id): activity_request(state, plan) for id, state in activities.items()}


def wishes_for(
    scope: Scope, states: Mapping[Key, State | None], members: Iterable[Member]
) -> dict[str, ClaimRequest]:
    """Return what a write must reserve."""
    displaced = {each.aggregate_id: ClaimRequest(displaced=True) for each in members if each.displaced_by}
    return claim_requests_for(scope, states) | displaced


def take_tokens(
    scope: Scope,
    flags: Flags,
    states: Mapping[Key, State | None],
    parts: Sequence[tuple[ReservationStatus, Sequence[Member]]],
    unedited: Container[str] = (),
) -> dict[str, Owner]:
    """Give each reservation's token to its activities, tombstones too, or refuse. They are locked.

    Return their owners as they now are. A booking need not have seen the token of one that is `unedited`.
    """
    if not flags.seeded:
        raise MirrorOnly("Timetabler has been mirror-only since this was reserved.")
    ids = [member.aggregate_id for _, members in parts for member in members]
    owners = {id: Owner(scope=scope, key=id, fencing_token=0) for id in ids}
    owners |= {each.key: each for each in load_rows(Owner, OWNERS, [scope.pk, ids])}
    requests = wishes_for(scope, states, (member for _, members in parts for member in members))
    for reservation, members in parts:
        token = reservation.fencing_token
        if token <= max(flags.token_floor, *(owners[each.aggregate_id].fencing_token for each in members)):
            raise Superseded()
        names = (owner_of(each.aggregate_id) for each in members)
        if wishes_digest({name: requests[name] for name in names}) != reservation.wishes_hash:
            raise ClaimsDiffer()
        for member in members:
            owner = owners[member.aggregate_id]
            owner.fencing_token = member.fencing_token = token
            owner.booking_version = member.booking_version = member.booking_version or owner.booking_version
            if member.origin != BOOKING_ORIGIN and member.aggregate_id not in unedited:
                owner.edited_token = token
    upsert(
        Owner,
        owners.values(),
        key=["scope", "key"],
        update=["fencing_token", "edited_token", "booking_version"],
    )
    return owners
