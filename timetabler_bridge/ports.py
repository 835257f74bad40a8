"""What each side may ask of the other.

A method of a protocol here is the whole declaration of an operation: its route, its request and reply
shapes and its client all come from the signature. It takes the scope's key, then keywords only. A lookup
that finds nothing returns None, so that a refusal is never mistaken for an answer.
"""

import functools
import inspect
from datetime import datetime
from typing import Annotated, Any, NamedTuple, Protocol, get_type_hints

import msgspec
from msgspec import Meta, Struct

from timetabler_bridge.claims import ClaimRequest, OwnerName
from timetabler_bridge.inspection import ActivityIds, Inspection, Versions
from timetabler_bridge.reservations import Conclusion, Reason, ReservationOutcome, ReservationStatus
from timetabler_bridge.restores import BookingMemory, Lapse, Losses, Reinstatement, TimetablerMemory
from timetabler_bridge.states import Id, Name, Strict
from timetabler_bridge.wire import Envelope, Ordinal

SCOPE_HEADER = "X-Bridge-Scope"
CANARY = "cutover-canary"  # The id of cutover's own room, and the start of the ids of its bookings.
MAX_BATCH = 500

ReservationIds = Annotated[list[Id], Meta(max_length=MAX_BATCH)]
Conclusions = Annotated[list[Conclusion], Meta(max_length=MAX_BATCH)]


class TimetablerStatus(Struct):
    mode: str
    flags: dict[str, bool]
    source_sequence: int
    published_sequence: int
    seeded: bool
    token_floor: int


class Backlog(Struct):
    """The records that Timetabler has taken from Kafka and parked."""

    commands: int
    engine_responses: int


class AuthorityStatus(Struct):
    mode: str
    reverse_delivery: bool
    applied_sequence: int


class SnapshotPage(Struct):
    """The snapshot is complete when `next_after` is null. A page before that may have no envelopes."""

    watermark: int
    envelopes: list[Envelope]
    next_after: int | None


class ReceiptSummary(Struct):
    """The main fields of `GET timetable/receipts/ID`, for a client to decode into."""

    request_id: str
    outcome: str
    source_sequence: int | None
    reason: str
    created_at: datetime


class Timetabler(Protocol):
    """What Resource Booking may ask of Timetabler."""

    def status(self, scope_key: str) -> TimetablerStatus:
        """Give Timetabler's mode and flags, and its latest sequence numbers."""

    def snapshot(self, scope_key: str, *, watermark: int | None = None, after: int = 0) -> SnapshotPage:
        """Give one page of the latest members at a watermark, by default the current one."""

    def activity_ids(self, scope_key: str, *, after: Id | None = None) -> list[str]:
        """Give the next page of ids that have an activity, a head in the outbox or a mapping."""

    def inspect(self, scope_key: str, *, ids: ActivityIds) -> Inspection:
        """Describe activities for reconciliation, and change nothing."""

    def reemit(
        self, scope_key: str, *, versions: Versions, operator: Id, reason: str, restore: bool = False
    ) -> None:
        """Emit activities again under a new reservation, once for each version. `restore` is an approval."""

    def verdict(self, scope_key: str, *, reservation_id: Id) -> ReservationOutcome | None:
        """Look up a reservation's receipt. None proves nothing: its commit may land a moment later."""

    def void(self, scope_key: str, *, reservation_id: Id, reason: Reason) -> ReservationOutcome:
        """Rule out a reservation's commit, unless it has happened. Give the receipt that it then has."""

    def set_mode(self, scope_key: str, *, mode: Id, operator: Id, reason: Name) -> None:
        """Pause, enforce or go back to mirror-only, once the writes in flight have ended."""

    def set_ingress(self, scope_key: str, *, on: bool, operator: Id, reason: Name) -> None:
        """Start or stop applying booking commands."""

    def set_token_floor(self, scope_key: str, *, token: Ordinal, operator: Id, reason: Name) -> None:
        """Record a seed of the ledger. Nothing that was reserved before it can then be committed."""

    def set_canary(self, scope_key: str, *, present: bool, operator: Id) -> None:
        """Make cutover's own room, or remove it with its bookings' activities."""

    def backlog(self, scope_key: str) -> Backlog:
        """Count the commands and engine responses that wait their turn."""

    def uncaptured(self, scope_key: str) -> int:
        """Count the resources, terms and activities whose present state is in no change set."""

    def compare(self, scope_key: str, *, booking: BookingMemory | None) -> list[Lapse]:
        """Check for a restore against Resource Booking's memory and Kafka. Pause if there was one."""

    def losses(self, scope_key: str) -> Losses:
        """List what a restore has lost, for a recovery, and change nothing."""

    def reinstate(self, scope_key: str, *, occurrence: Reinstatement, operator: Id, reason: Name) -> None:
        """While paused, write back a booking's date, unless it clashes."""

    def end_restore(self, scope_key: str, *, token: Ordinal, operator: Id, reason: Name) -> None:
        """Give up what was lost, once a recovery has set this floor. The side may then leave its pause."""


class Authority(Protocol):
    """What Timetabler may ask of Resource Booking."""

    def status(self, scope_key: str) -> AuthorityStatus:
        """Give Resource Booking's mode, and the last sequence that it has applied."""

    def reserve(
        self, scope_key: str, *, reservation_id: Id, wishes: dict[OwnerName, ClaimRequest]
    ) -> ReservationStatus:
        """Hold all that the owners want, or nothing. A repeat gets the same reservation."""

    def confirm(self, scope_key: str, *, verdict: ReservationOutcome, fencing_token: int) -> None:
        """Make a hold permanent, on the strength of an `applied` receipt."""

    def release(self, scope_key: str, *, verdict: ReservationOutcome, fencing_token: int) -> None:
        """Free a hold, on the strength of a `rejected` or `voided` receipt."""

    def reservation(self, scope_key: str, *, reservation_id: Id) -> ReservationStatus | None:
        """Look up a reservation, and change nothing. A ledger that may have been restored refuses."""

    def reservations(self, scope_key: str, *, reservation_ids: ReservationIds) -> list[ReservationStatus]:
        """Look up many as `reservation` does, and give those that exist."""

    def conclude(self, scope_key: str, *, conclusions: Conclusions) -> list[str]:
        """Confirm or release many holds. Give the ids passed over, for an unknown id or a wrong token."""

    def memory(self, scope_key: str) -> BookingMemory:
        """Give the latest that Resource Booking has had from Timetabler."""

    def compare(self, scope_key: str, *, timetabler: TimetablerMemory) -> list[Lapse]:
        """Check for a restore against Timetabler's memory and Kafka. Pause if there was one."""


PATHS: dict[type, str] = {Timetabler: "timetable/port", Authority: "authority/port"}


class Operation(NamedTuple):
    name: str
    path: str
    request: type[Struct]
    reply: Any


class Refusal(Struct):
    """The other side's "no", with the code and details that it gave."""

    code: str
    status: int
    detail: str
    details: dict[str, Any]


class NoAnswer(Exception):
    """The other side gave no usable answer. The message names the cause, and holds no secret or payload."""


@functools.cache
def operations_of(port: type) -> dict[str, Operation]:
    methods = inspect.getmembers(port, inspect.isfunction)
    return {name: _describe(port, name, method) for name, method in methods if not name.startswith("_")}


def _describe(port: type, name: str, method: Any) -> Operation:
    hints = get_type_hints(method, include_extras=True)
    _self, _scope_key, *keywords = inspect.signature(method).parameters.values()
    fields = [
        (each.name, hints[each.name], msgspec.NODEFAULT if each.default is each.empty else each.default)
        for each in keywords
    ]
    request = msgspec.defstruct(name, fields, bases=(Strict,), kw_only=True)
    return Operation(name, f"{PATHS[port]}/{name}", request, hints["return"])
