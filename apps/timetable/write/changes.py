"""Applying a request for changes, from the API, the console, an import or the Scheduling Engine."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import date

import structlog

from apps.core.audit import Operator, audit_each
from apps.core.cleared_fields import report_cleared
from apps.core.errors import Paused, RequestIdReused, ResourceConflict
from apps.core.models import Flags, Mode, Scope, Side
from apps.core.telemetry import metrics, tracing
from apps.outbox.capture import Head, check_member_count
from apps.timetable.models import Receipt
from apps.timetable.write.booking_activities import check_booking_activities, is_booking_activity
from apps.timetable.write.closed_time import refuse_closed_time
from apps.timetable.write.displacement import losses_in
from apps.timetable.write.overwrites import PROGRAMS, cleared_entries, report_undone, undone_dates
from apps.timetable.write.pipeline import States
from apps.timetable.write.plan import (
    RequestedState,
    load_involved,
    plan_changes,
    read_changes,
    redivided_activities,
    with_indirect_changes,
)
from apps.timetable.write.receipts import report_reuse
from apps.timetable.write.reservations import OwnWrite
from timetabler_bridge.changes import ChangeRequest
from timetabler_bridge.states import Key
from timetabler_bridge.wire import Member, digest

log = structlog.get_logger(__name__)

Admit = Callable[[Flags, Receipt], None]


def apply_changes(
    *,
    scope: Scope,
    request: ChangeRequest,
    origin: str,
    actor: str,
    source: str = "",
    admit: Admit | None = None,
    may_displace: Collection[str] | None = None,
) -> Receipt:
    """Apply a request whole or not at all, and once however often it is repeated.

    While the scope enforces, it reserves first. The receipt, the timetable and the change set
    commit together. `source` names the import that any new activities come from.
    `admit` joins the transaction, a repeat's too, once the flags are locked and
    the receipt is known: what it writes commits with the request, and what it raises refuses it.
    A request to `displace` takes only the owners in `may_displace`, if that is given. Others are conflicts.
    """
    wanted = read_changes(request.changes, scope.zone)
    write = ChangesWrite(
        scope=scope,
        origin=origin,
        request_id=request.request_id,
        source=source,
        actor=actor,
        # Activities are written side by side. A term or a resource is written alone, so that no activity
        # can come to depend on it between our finding its dependants and our commit. So is a booking's
        # activity, which is checked for clashes here when there is no authority to ask, and a write that
        # displaces, which has to find the bookings in its way before it can lock them.
        alone=bool(request.displace)
        or any(key.type != "activity" or is_booking_activity(key) for key in wanted),
        request_hash=digest(request),
        wanted=wanted,
        on_admit=admit,
        may_displace=may_displace if request.displace else (),
    )
    return commit_changes(write)


def commit_changes(write: "ChangesWrite") -> Receipt:
    scope, origin, request_id = write.scope, write.origin, write.request_id
    try:
        with (
            tracing.span("timetable.write", scope=scope.key, request_id=request_id, origin=origin),
            metrics.WRITE_TIME.labels(scope.key, origin).time(),
        ):
            receipt, outcome = write.commit_reserving()
    except RequestIdReused:
        report_reuse(scope, request_id=request_id, origin=origin)
        raise
    except ResourceConflict as conflict:
        conflict.losses = lambda: losses_in(scope, with_indirect_changes(scope, write.requested()))
        raise
    metrics.WRITES.labels(scope.key, origin, outcome).inc()
    result = {"outcome": receipt.outcome, "sequence": receipt.source_sequence}
    log.info("timetable_written", scope=scope.key, request_id=request_id, **result)
    return receipt


@dataclass(kw_only=True)
class ChangesWrite(OwnWrite):
    request_hash: str
    wanted: dict[Key, RequestedState]
    on_admit: Admit | None
    may_displace: Collection[str] | None = ()  # None allows any booking.
    takers: Mapping[Key, str] = field(default_factory=dict, init=False)  # By the date that each displaces.
    redivided: States = field(default_factory=dict, init=False)
    undone: Mapping[Key, set[date]] = field(default_factory=dict, init=False)
    cleared: Mapping[Key, list[str]] = field(default_factory=dict, init=False)

    def admit(self, flags: Flags) -> Collection[Key] | None:
        receipt, is_new = self.claim_request_id(self.request_hash)
        if self.on_admit:
            self.on_admit(flags, receipt)
        if not is_new:
            return None
        if flags.mode == Mode.PAUSED:
            raise Paused()
        self.wanted = with_indirect_changes(self.scope, self.requested())
        if self.may_displace is None or self.may_displace:
            self._displace()
        if flags.mode == Mode.ENFORCING:
            self.redivided = redivided_activities(self.scope, self.wanted)
        return self.wanted.keys() | self.redivided.keys()

    def requested(self) -> Mapping[Key, RequestedState]:
        return self.wanted

    def plan(self, heads: Mapping[Key, Head]) -> States:
        stored = load_involved(self.scope, self.wanted)
        changed = plan_changes(self.scope, self.wanted, stored)
        check_booking_activities(self.scope, self.wanted, changed)
        self.check_closures(changed)
        if self.origin in PROGRAMS:
            asked = {key: changed[key] for key, each in self.wanted.items() if each.field and key in changed}
            self.undone = undone_dates(self.scope, asked, stored, changed, heads)
            self.cleared = cleared_entries(self.scope, asked, heads)
        # These are emitted unchanged, to take the token of the reservation that gives them their new claims.
        self.unedited = {key.id for key in self.redivided.keys() - changed.keys()}
        states = {**self.redivided, **changed}
        check_member_count(len(states))
        return states

    def fence(self, flags: Flags, states: States, members: Mapping[Key, Member]) -> None:
        for key, taker in self.takers.items():
            members[key].displaced_by = taker
        super().fence(flags, states, members)

    def record(self, flags: Flags, members: Mapping[Key, Member]) -> None:
        assert self.receipt, "`admit` claims the request id."
        self.receipt.displaced = sorted(key.id for key in self.takers)
        taken = {key.id: {"taken_by": by, "request_id": self.request_id} for key, by in self.takers.items()}
        audit_each(self.scope, Side.TIMETABLER, "booking.displace", taken, by=Operator(self.actor))
        for key, fields in self.cleared.items():
            report_cleared(self.scope, Side.TIMETABLER, str(key), fields, self.actor)
        for key, dates in self.undone.items():
            report_undone(self.scope, key, dates, self.actor)
        super().record(flags, members)

    def check_closures(self, changed: States) -> None:
        refuse_closed_time(self.scope, changed)

    def _displace(self) -> None:
        allowed = None if self.may_displace is None else set(self.may_displace)
        self.takers = {
            Key("activity", loss.owner): loss.taken_by
            for loss in losses_in(self.scope, self.wanted)
            if allowed is None or loss.owner in allowed
        }
        self.wanted |= dict.fromkeys(self.takers, RequestedState("", None))
