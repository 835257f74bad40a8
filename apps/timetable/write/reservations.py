"""Timetabler's own writes under enforcement: read, reserve, commit, confirm.

The read is the write itself, rolled back at the point where it finds that it needs a reservation. So a
scope that is mirror-only pays for one pass, and no write can miss a change of mode.
"""

import random
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from apps.core.db.rows import update_rows
from apps.core.errors import BridgeError, NotAllowedNow, ResourceConflict, Unavailable
from apps.core.models import Flags, Mode, Scope
from apps.core.restore_check import after_restore_check
from apps.core.telemetry.correlation import current_correlation_id
from apps.timetable.catalogue.queries import floor_plan, location_ids
from apps.timetable.models import Activity, Receipt
from apps.timetable.storage import exclusivity_changes
from apps.timetable.write.booking_activities import refuse_clashes_with_bookings
from apps.timetable.write.fencing_tokens import ClaimsDiffer, Superseded, take_tokens, wishes_for
from apps.timetable.write.holds import holding
from apps.timetable.write.outcomes import AlreadyDecided, claim_reservations, record_sequences
from apps.timetable.write.pipeline import States, Write
from apps.timetable.write.receipts import claim_request_id, find_receipt
from timetabler_bridge.claims import ClaimRequest
from timetabler_bridge.references import LocationRef
from timetabler_bridge.reservations import ReservationStatus
from timetabler_bridge.states import Key
from timetabler_bridge.wire import Member

# Each round among writers of one activity has a winner, so this many of them can race and all succeed.
MAX_ATTEMPTS = 40
MAX_PAUSE_SECONDS = 0.2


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

    request_id: str
    actor: str
    receipt: Receipt | None = field(default=None, init=False)
    reservation: ReservationStatus | None = None
    versions: dict[Key, int] = field(default_factory=dict)  # As they were read for that reservation.
    unedited: Collection[str] = field(default=(), init=False)  # Activities that only take new claims.

    def claim_request_id(self, request_hash: str) -> tuple[Receipt, bool]:
        request = {"request_id": self.request_id, "request_hash": request_hash}
        receipt = Receipt(scope=self.scope, origin=self.origin, actor=self.actor, **request)
        self.receipt, is_new = claim_request_id(receipt)
        return self.receipt, is_new

    def fence(self, flags: Flags, states: States, members: Mapping[Key, Member]) -> None:
        if flags.mode != Mode.ENFORCING:
            if self.reservation:
                raise Overtaken()
            if flags.token_floor:  # A scope that was never cut over has no bookings.
                refuse_clashes_with_bookings(self.scope, states)
            return
        _refuse_new_exclusivity(self.scope, states)
        versions = {key: member.event_version for key, member in members.items() if key.type == "activity"}
        if self.reservation is None:
            if versions:
                raise ReservationNeeded(wishes_for(self.scope, states, members.values()), versions)
            return
        if versions != self.versions:
            raise Overtaken()
        claim_reservations(self.scope, {self.reservation.id: current_correlation_id()})
        take_tokens(
            self.scope, flags, states, [(self.reservation, [members[key] for key in versions])], self.unedited
        )

    def record(self, flags: Flags, members: Mapping[Key, Member]) -> None:
        receipt, reservation_id = self.receipt, self.reservation.id if self.reservation else None
        assert receipt, "`admit` claims the request id."
        sequence = self.capture(
            flags, members.values(), request_id=self.request_id, reservation_id=reservation_id
        )
        if reservation_id:
            record_sequences(self.scope, {reservation_id: sequence})
        receipt.outcome, receipt.source_sequence = Receipt.Outcome.APPLIED, sequence
        receipt.lock_wait_ms = self.waiting.milliseconds
        update_rows([receipt], ["outcome", "source_sequence", "lock_wait_ms", "displaced"])

    def commit_reserving(self) -> tuple[Receipt, str]:
        """Commit, reserving first if that is needed. A write that is overtaken starts again from the read."""
        return after_restore_check(self.scope, self._commit_until_decided)

    def _commit_until_decided(self) -> tuple[Receipt, str]:
        for attempt in range(MAX_ATTEMPTS):
            try:
                return (reading := replace(self))._try()
            except ReservationNeeded as needed:
                requests, versions = needed.requests, needed.versions
            try:
                assert reading.receipt
                with holding(self.scope, reading.receipt, requests) as reservation:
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


def _refuse_new_exclusivity(scope: Scope, changed: States) -> None:
    for id in exclusivity_changes(scope, changed):
        rooms = location_ids(floor_plan(scope).containing(str(LocationRef(id))))
        if Activity.objects.filter(scope=scope, locations__overlap=rooms).exclude(occurrences=[]).exists():
            raise NotAllowedNow(
                f"{LocationRef(id)} has allocations, so `exclusive` cannot change while the scope enforces."
            )
