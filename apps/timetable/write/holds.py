"""The hold that one of Timetabler's own writes is made under. It is never left for its lease to end."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from django.db import InterfaceError, OperationalError
from msgspec.structs import replace

from apps.core.continuity import Unchecked, is_unchecked
from apps.core.errors import BridgeError, Paused, RequestIdReused, ResourceConflict
from apps.core.models import Scope
from apps.core.ports import PortRefused, PortUnavailable, authority
from apps.core.stale_claims import past_stale_claims
from apps.core.telemetry.refusals import counting_refusals
from apps.timetable.models import Receipt
from apps.timetable.write.outcomes import find_outcomes, record_abort, tell_authority
from timetabler_bridge.claims import ClaimRequest, patience_for
from timetabler_bridge.reservations import BlockingHold, ReservationStatus

HOLD_IDS = uuid.UUID("5f0c7c1e-8a52-4d0b-9b4e-6f1d2a7c3e90")
OWN_IDS = 10

Wishes = dict[str, ClaimRequest]


class AuthorityUnavailable(BridgeError):
    """The reservation authority did not answer, so the timetable is unchanged."""

    code = "authority_unavailable"
    status = 503

    def __init__(self) -> None:
        advice = "If it held rooms for this request, it frees them as soon as it reaches Timetabler again."
        super().__init__(f"{self.title()} {advice} Repeat the same request.")


@contextmanager
def holding(scope: Scope, request: Receipt, wishes: Wishes) -> Iterator[ReservationStatus]:
    """Reserve for the length of the block, and then confirm or release as the block has committed or not."""
    with counting_refusals(scope):
        try:
            reservation = past_stale_claims(scope, lambda: _take_hold(scope, request, wishes))
        except PortUnavailable:
            raise AuthorityUnavailable() from None
        except ResourceConflict as conflict:
            _mark_pending(conflict, {owner for owner, wish in wishes.items() if wish.displaced})
            raise
    try:
        yield reservation
    except Exception as error:
        _conclude(scope, reservation, wishes, error.code if isinstance(error, BridgeError) else "failed")
        raise
    _conclude(scope, reservation, wishes, "not_needed")


def _mark_pending(conflict: ResourceConflict, displaced: set[str]) -> None:
    """A date that was to be displaced is in the way only while a request for it is pending."""
    if displaced:
        marked = {replace(row, status="pending") if row.owner in displaced else row for row in conflict.rows}
        conflict.details["conflicts"] = sorted(marked, key=lambda row: (row.start, row))


def _take_hold(scope: Scope, request: Receipt, wishes: Wishes) -> ReservationStatus:
    """Reserve, or take up the hold of an earlier try at this request, whose process died."""
    for id in _undecided_ids(scope, request):
        try:
            reservation = _reserve(scope, id, wishes)
        except PortUnavailable:
            # The hold may have been made. With this receipt, the first to ask about it ends it.
            record_abort(scope, id, "rejected", AuthorityUnavailable.code)
            raise
        except RequestIdReused:  # The timetable has changed since that try, and so have the claims.
            earlier = authority().reservation(scope.key, reservation_id=id)
            if earlier and earlier.state == "held":  # A restore may have lost the receipt of one that is not.
                _conclude(scope, earlier, wishes, "overtaken")
            continue
        if reservation.state == "held":
            return reservation
    raise AssertionError("The ids never run out.")


def _undecided_ids(scope: Scope, request: Receipt) -> Iterator[str]:
    """Yield a request's own reservation ids, which are the same for each try, passing over the used ones.

    A request that has used them all up, as one that is repeated through an outage does, gets random ones.
    """
    name = f"{scope.key} {request.request_hash} {request.request_id}"
    ids = [str(uuid.uuid5(HOLD_IDS, f"{name} {number}")) for number in range(OWN_IDS)]
    decided = find_outcomes(scope, ids)
    yield from (id for id in ids if id not in decided)
    while True:
        yield str(uuid.uuid4())


def _reserve(scope: Scope, id: str, wishes: Wishes) -> ReservationStatus:
    try:
        return authority(patience=patience_for(wishes)).reserve(scope.key, reservation_id=id, wishes=wishes)
    except PortRefused as refusal:
        if refusal.code == ResourceConflict.code:
            conflict = ResourceConflict(conflicts=refusal.details["conflicts"])
            conflict.holds = msgspec.convert(refusal.details.get("holds", []), list[BlockingHold])
            raise conflict from None
        if refusal.code == RequestIdReused.code:
            raise RequestIdReused() from None
        if is_unchecked(refusal):
            raise Unchecked() from None
        if refusal.code in (Paused.code, "mirror_only"):
            raise Paused() from None  # The sides are between two modes.
        if refusal.code == "not_found":
            raise AuthorityUnavailable() from None
        raise


def _conclude(scope: Scope, reservation: ReservationStatus, wishes: Wishes, reason: str) -> None:
    """Reject the reservation unless it was committed. This also covers a commit whose answer was lost."""
    with suppress(OperationalError, InterfaceError):  # Then the authority's own lookup ends the hold.
        id = reservation.id
        receipt = find_outcomes(scope, [id]).get(id) or record_abort(scope, id, "rejected", reason)
        tell_authority(scope, receipt, reservation.fencing_token, patience_for(wishes))
