"""What every reserved commit must pass, whether it is Timetabler's own write or a booking's command."""

from collections.abc import Mapping, Sequence

from apps.core.db.sql import upsert
from apps.core.errors import BridgeError, MirrorOnly
from apps.core.models import Flags, Scope
from apps.timetable.models import Location, Owner
from timetabler_bridge.claims import ClaimRequest, wishes_digest
from timetabler_bridge.references import LocationRef, owner_of
from timetabler_bridge.reservations import BOOKING_ORIGIN, ReservationStatus
from timetabler_bridge.states import ActivityState, Key, LocationState, State
from timetabler_bridge.wire import Member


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
    used = {id for state in activities.values() if state for id in state.locations}
    stored = Location.objects.filter(scope=scope, key__in=used, exclusive=False).values_list("key", flat=True)
    exclusive = dict.fromkeys(stored, False)
    exclusive |= {
        key.id: state.exclusive for key, state in states.items() if isinstance(state, LocationState)
    }
    non_exclusive = {str(LocationRef(id)) for id, is_exclusive in exclusive.items() if not is_exclusive}
    return {owner_of(id): ClaimRequest.of(state, non_exclusive) for id, state in activities.items()}


def stored_owners(scope: Scope, members: Sequence[Member]) -> dict[str, Owner]:
    ids = [member.aggregate_id for member in members if member.aggregate_type == "activity"]
    return {owner.key: owner for owner in Owner.objects.filter(scope=scope, key__in=ids)}


def take_token(
    scope: Scope,
    flags: Flags,
    reservation: ReservationStatus,
    states: Mapping[Key, State | None],
    members: Sequence[Member],
) -> None:
    """Give the token to every activity among the members, tombstones too, or refuse. They are locked."""
    if not flags.seeded:
        raise MirrorOnly("Timetabler has been mirror-only since this was reserved.")
    token, owners = reservation.fencing_token, stored_owners(scope, members)
    if token <= max([flags.token_floor, *(owner.fencing_token for owner in owners.values())]):
        raise Superseded()
    if wishes_digest(claim_requests_for(scope, states)) != reservation.wishes_hash:
        raise ClaimsDiffer()
    rows = []
    for member in members:
        if member.aggregate_type == "activity":
            before = owners.get(member.aggregate_id) or Owner()
            member.fencing_token = token
            member.booking_version = member.booking_version or before.booking_version
            row = Owner(scope=scope, key=member.aggregate_id, fencing_token=token)
            row.edited_token = before.edited_token if member.origin == BOOKING_ORIGIN else token
            row.booking_version = member.booking_version
            rows.append(row)
    upsert(Owner, rows, key=["scope", "key"], update=["fencing_token", "edited_token", "booking_version"])
