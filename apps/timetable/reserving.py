"""Timetabler's own writes under enforcement: read, reserve, commit, confirm.

The read is the write itself, rolled back at the point where it finds that it needs a reservation. So a
scope that is mirror-only pays for one pass, and no write can miss a change of mode.
"""

import random
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from django.db import InterfaceError, OperationalError

from apps.core.errors import BridgeError, NotAllowedNow, Paused, ResourceConflict, Unavailable
from apps.core.models import Flags, Mode, Scope
from apps.core.ports import PortRefused, PortUnavailable, authority
from apps.core.refusals import counting_refusals
from apps.timetable.fencing import ClaimsDiffer, Superseded, take_token, wishes_for
from apps.timetable.mapped import refuse_clashes_with_bookings
from apps.timetable.models import Activity, Receipt, ReservationReceipt
from apps.timetable.receipts import find_receipt
from apps.timetable.storage import exclusivity_changes
from apps.timetable.verdicts import AlreadyDecided, claim_reservation, forbid, tell_authority
from timetabler_bridge.claims import Wish
from timetabler_bridge.reservations import ReservationStatus
from timetabler_bridge.states import Key, State
from timetabler_bridge.wire import Member

# Each round among writers of one activity has a winner, so this many of them can race and all succeed.
MAX_ATTEMPTS = 40
MAX_PAUSE_SECONDS = 0.2


class AuthorityUnavailable(BridgeError):
    """The reservation authority did not answer, so nothing was written. Try again later."""

    code = "authority_unavailable"
    status = 503


class Overtaken(BridgeError):
    """An activity, or the scope's mode, changed after it was read."""

    code = "overtaken"


class ReservationNeeded(Exception):
    """Rolls a write back, and carries what it read: the wishes, and each activity's next version."""

    def __init__(self, wishes: dict[str, Wish], versions: dict[Key, int]) -> None:
        super().__init__()
        self.wishes, self.versions = wishes, versions


class Grant(NamedTuple):
    reservation: ReservationStatus
    versions: dict[Key, int]


def commit_reserving(scope: Scope, request_id: str, commit: Callable[[Grant | None], Receipt]) -> Receipt:
    """Commit a write, reserving for it if it asks. One that is overtaken starts again from the read."""
    for attempt in range(MAX_ATTEMPTS):
        try:
            return commit(None)
        except ReservationNeeded as needed:
            wishes, versions = needed.wishes, needed.versions
        try:
            with _reserved(scope, wishes) as reservation:
                return commit(Grant(reservation, versions))
        except (Overtaken, AlreadyDecided, Superseded, ClaimsDiffer):
            time.sleep(random.uniform(0, min(0.01 * attempt, MAX_PAUSE_SECONDS)))
        except ResourceConflict:
            # A twin of this request may have been applied since the read. Its reply is the one that stands.
            standing = find_receipt(scope, request_id)
            if standing is None or standing.outcome == Receipt.Outcome.REJECTED:
                raise
    raise Unavailable(
        "Other writers keep changing these activities. Nothing was written; repeat the request."
    )


def coordinate(
    scope: Scope,
    flags: Flags,
    changed: Mapping[Key, State | None],
    members: Sequence[Member],
    grant: Grant | None,
) -> ReservationReceipt | None:
    """Inside a write's transaction, let it go on only as the mode allows. Return any new receipt."""
    if flags.mode != Mode.ENFORCING:
        if grant:
            raise Overtaken()
        if flags.token_floor:  # A scope that was never cut over has no bookings.
            refuse_clashes_with_bookings(scope, changed)
        return None
    _refuse_new_exclusivity(scope, changed)
    versions = {member.key: member.event_version for member in members if member.aggregate_type == "activity"}
    if grant is None:
        if versions:
            raise ReservationNeeded(wishes_for(scope, changed), versions)
        return None
    if versions != grant.versions:
        raise Overtaken()
    receipt = claim_reservation(scope, grant.reservation.id)
    take_token(scope, flags, grant.reservation, changed, members)
    return receipt


@contextmanager
def _reserved(scope: Scope, wishes: dict[str, Wish]) -> Iterator[ReservationStatus]:
    with counting_refusals(scope):
        reservation = _reserve(scope, wishes)
    try:
        yield reservation
    except Exception as error:
        _conclude(scope, reservation, error.code if isinstance(error, BridgeError) else "failed")
        raise
    _conclude(scope, reservation, "not_needed")


def _reserve(scope: Scope, wishes: dict[str, Wish]) -> ReservationStatus:
    try:
        return authority().reserve(scope.key, reservation_id=str(uuid.uuid4()), wishes=wishes)
    except PortUnavailable:
        raise AuthorityUnavailable() from None  # If a hold was made after all, its lease will void it.
    except PortRefused as refusal:
        if refusal.code == ResourceConflict.code:
            raise ResourceConflict(conflicts=refusal.details["conflicts"]) from None
        if refusal.code in (Paused.code, "mirror_only"):
            raise Paused() from None  # The sides are between two modes.
        if refusal.code == "not_found":
            raise AuthorityUnavailable() from None
        raise


def _conclude(scope: Scope, reservation: ReservationStatus, reason: str) -> None:
    """Reject the reservation unless it was committed. This also settles a commit whose answer was lost."""
    with suppress(OperationalError, InterfaceError):  # Then the authority's own lookup settles it.
        tell_authority(scope, forbid(scope, reservation.id, "rejected", reason), reservation.fencing_token)


def _refuse_new_exclusivity(scope: Scope, changed: Mapping[Key, State | None]) -> None:
    for id in exclusivity_changes(scope, changed):
        if Activity.objects.filter(scope=scope, locations__contains=[id]).exclude(occurrences=[]).exists():
            raise NotAllowedNow(
                f"location:{id} has allocations, so `exclusive` cannot change while the scope enforces."
            )
