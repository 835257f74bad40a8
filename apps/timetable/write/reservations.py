"""Timetabler's own writes under enforcement: read, reserve, commit, confirm.

The read is the write itself, rolled back at the point where it finds that it needs a reservation. So a
scope that is mirror-only pays for one pass, and no write can miss a change of mode.
"""

import random
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import msgspec
from django.db import InterfaceError, OperationalError

from apps.core.continuity import Unchecked, is_unchecked
from apps.core.errors import BridgeError, NotAllowedNow, Paused, ResourceConflict, Unavailable
from apps.core.models import Flags, Mode, Scope
from apps.core.ports import PortRefused, PortUnavailable, authority
from apps.core.restore_check import after_restore_check
from apps.core.stale_claims import past_stale_claims
from apps.core.telemetry.refusals import counting_refusals
from apps.timetable.models import Activity, Receipt, ReservationReceipt
from apps.timetable.storage import exclusivity_changes
from apps.timetable.write.booking_activities import refuse_clashes_with_bookings
from apps.timetable.write.fencing_tokens import ClaimsDiffer, Superseded, claim_requests_for, take_token
from apps.timetable.write.outcomes import AlreadyDecided, claim_reservation, record_abort, tell_authority
from apps.timetable.write.pipeline import States, Write
from apps.timetable.write.receipts import claim_request_id, find_receipt
from timetabler_bridge.claims import ClaimRequest
from timetabler_bridge.references import LocationRef
from timetabler_bridge.reservations import BlockingHold, ReservationStatus
from timetabler_bridge.states import Key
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
    """Rolls a write back, and carries what it read: its claim requests and its activities' next versions."""

    def __init__(self, requests: dict[str, ClaimRequest], versions: dict[Key, int]) -> None:
        super().__init__()
        self.requests, self.versions = requests, versions


@dataclass(kw_only=True)
class OwnWrite(Write):
    """A write that starts in Timetabler. It has a request id, and makes its own reservation."""

    actor: str
    reservation: ReservationStatus | None = None
    versions: dict[Key, int] = field(default_factory=dict)  # As they were read for that reservation.

    def claim_request_id(self, request_hash: str) -> tuple[Receipt, bool]:
        request = {"request_id": self.request_id, "request_hash": request_hash}
        receipt = Receipt(scope=self.scope, origin=self.origin, actor=self.actor, **request)
        self.receipt, is_new = claim_request_id(receipt)
        return self.receipt, is_new

    def fence(self, flags: Flags, states: States, members: Sequence[Member]) -> ReservationReceipt | None:
        if flags.mode != Mode.ENFORCING:
            if self.reservation:
                raise Overtaken()
            if flags.token_floor:  # A scope that was never cut over has no bookings.
                refuse_clashes_with_bookings(self.scope, states)
            return None
        _refuse_new_exclusivity(self.scope, states)
        versions = {each.key: each.event_version for each in members if each.aggregate_type == "activity"}
        if self.reservation is None:
            if versions:
                raise ReservationNeeded(claim_requests_for(self.scope, states), versions)
            return None
        if versions != self.versions:
            raise Overtaken()
        receipt = claim_reservation(self.scope, self.reservation.id)
        take_token(self.scope, flags, self.reservation, states, members)
        return receipt

    def commit_reserving(self) -> tuple[Receipt, str]:
        """Commit, reserving first if that is needed. A write that is overtaken starts again from the read."""
        return after_restore_check(self.scope, self._commit_until_decided)

    def _commit_until_decided(self) -> tuple[Receipt, str]:
        for attempt in range(MAX_ATTEMPTS):
            try:
                return replace(self)._try()
            except ReservationNeeded as needed:
                requests, versions = needed.requests, needed.versions
            try:
                with _reserved(self.scope, requests) as reservation:
                    return replace(self, reservation=reservation, versions=versions)._try()
            except (Overtaken, AlreadyDecided, Superseded, ClaimsDiffer):
                time.sleep(random.uniform(0, min(0.01 * attempt, MAX_PAUSE_SECONDS)))
            except ResourceConflict:
                # A twin of this request may have been applied since the read. The next try gets its reply.
                existing = find_receipt(self.scope, self.request_id)
                if existing is None or existing.outcome == Receipt.Outcome.REJECTED:
                    raise
        raise Unavailable(
            "Other writers keep changing these activities. Nothing was written; repeat the request."
        )

    def _try(self) -> tuple[Receipt, str]:
        outcome = self.commit()
        assert self.receipt, "`admit` claims the request id."
        return self.receipt, outcome


@contextmanager
def _reserved(scope: Scope, requests: dict[str, ClaimRequest]) -> Iterator[ReservationStatus]:
    with counting_refusals(scope):
        try:
            reservation = past_stale_claims(scope, lambda: _reserve(scope, requests))
        except PortUnavailable:
            raise AuthorityUnavailable() from None  # If a hold was made after all, its lease will void it.
    try:
        yield reservation
    except Exception as error:
        _conclude(scope, reservation, error.code if isinstance(error, BridgeError) else "failed")
        raise
    _conclude(scope, reservation, "not_needed")


def _reserve(scope: Scope, requests: dict[str, ClaimRequest]) -> ReservationStatus:
    try:
        return authority().reserve(scope.key, reservation_id=str(uuid.uuid4()), wishes=requests)
    except PortRefused as refusal:
        if refusal.code == ResourceConflict.code:
            conflict = ResourceConflict(conflicts=refusal.details["conflicts"])
            conflict.holds = msgspec.convert(refusal.details.get("holds", []), list[BlockingHold])
            raise conflict from None
        if is_unchecked(refusal):
            raise Unchecked() from None
        if refusal.code in (Paused.code, "mirror_only"):
            raise Paused() from None  # The sides are between two modes.
        if refusal.code == "not_found":
            raise AuthorityUnavailable() from None
        raise


def _conclude(scope: Scope, reservation: ReservationStatus, reason: str) -> None:
    """Reject the reservation unless it was committed. This also covers a commit whose answer was lost."""
    with suppress(OperationalError, InterfaceError):  # Then the authority's own lookup ends the hold.
        receipt = record_abort(scope, reservation.id, "rejected", reason)
        tell_authority(scope, receipt, reservation.fencing_token)


def _refuse_new_exclusivity(scope: Scope, changed: States) -> None:
    for id in exclusivity_changes(scope, changed):
        if Activity.objects.filter(scope=scope, locations__contains=[id]).exclude(occurrences=[]).exists():
            raise NotAllowedNow(
                f"{LocationRef(id)} has allocations, so `exclusive` cannot change while the scope enforces."
            )
