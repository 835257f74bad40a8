"""What the two sides tell each other about a reservation, through the ports and the command topic."""

from datetime import date, datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from timetabler_bridge.states import MAX_OCCURRENCES, ActivityState, Id, Strict
from timetabler_bridge.wire import MAX_INTEGER, Ordinal

COMMAND_TYPE = "booking_command"
BOOKING_ORIGIN = "booking"

Reason = Annotated[str, Meta(max_length=64, pattern=r"^[a-z_]*$")]


class ReservationStatus(Struct):
    """`margin_ms` is what is left of the lease or, once it has closed, what was left then."""

    id: str
    state: Literal["held", "confirmed", "released"]
    fencing_token: int
    origin: str
    owners: list[str]
    wishes_hash: str
    lease_expires_at: datetime | None
    margin_ms: int | None
    source_sequence: int | None
    reason: str
    correlation_id: str
    created_at: datetime
    closed_at: datetime | None


class ReservationOutcome(Struct):
    """Timetabler's receipt for a reservation. There is at most one, and it never changes."""

    reservation_id: Id
    outcome: Literal["applied", "rejected", "voided"]
    reason: Reason
    source_sequence: Ordinal | None


class Conclusion(Struct):
    """A receipt, with the token of the hold that it ends."""

    verdict: ReservationOutcome
    fencing_token: int


class BlockingHold(NamedTuple):
    """A hold of an owner whose claim refused a request. With a `void_reason`, nobody waits for its commit."""

    reservation_id: str
    fencing_token: int
    void_reason: str | None


class OccurrenceCommand(Strict):
    """`seen_token` is the last that Resource Booking saw on this occurrence. No state cancels it."""

    day: date
    seen_token: Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
    state: ActivityState | None


class BookingCommand(Strict):
    """One booking request, reserved and waiting for Timetabler to commit it, all or none."""

    reservation_id: Id
    fencing_token: Ordinal
    booking_id: Id
    booking_version: Ordinal
    occurrences: Annotated[list[OccurrenceCommand], Meta(min_length=1, max_length=MAX_OCCURRENCES)]

    @property
    def cancels(self) -> bool:
        return all(occurrence.state is None for occurrence in self.occurrences)
