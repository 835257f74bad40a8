"""What the two sides tell each other to find out whether a database was restored, and to recover from it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from timetabler_bridge.states import ActivityState, Id, Name
from timetabler_bridge.wire import MAX_INTEGER, Ordinal

Count = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]

NAMES = {"timetabler": "Timetabler", "booking": "Resource Booking", "kafka": "Kafka"}


class Lapse(Struct):
    """Proof that a side has forgotten something which it committed: a witness still has it."""

    side: Literal["timetabler", "booking"]
    witness: Literal["timetabler", "booking", "kafka"]
    forgotten: Name

    def __str__(self) -> str:
        return f"{NAMES[self.side]} is behind {NAMES[self.witness]}: it has forgotten {self.forgotten}."


class Applied(Struct):
    """A change set in the adapter's inbox."""

    sequence: Ordinal
    event_id: Id


class BookingMemory(Struct):
    """The latest that Resource Booking has had from Timetabler. By default, nothing.

    Sequences and tokens are used again after a restore, so these things are named by their random ids.
    """

    enforces: bool = False
    token_floor: Count = 0
    last_confirmed: Id | None = None  # The reservation that Timetabler committed last.
    last_applied: Applied | None = None
    compared_sequence: Count = 0  # The ledger has each reservation that Timetabler committed up to here.
    lapses: list[Lapse] = []
    is_recovering: bool = False


class TimetablerMemory(Struct):
    """The reservations that Timetabler committed after one sequence and through another: one page of them."""

    is_mirror_only: bool
    token_floor: Count
    lapses: list[Lapse]
    after: Count
    through: Count
    committed: list[Id] = []
    is_last: bool = True


class MemberName(Struct):
    aggregate_type: Id
    aggregate_id: Id


class Heading(Struct):
    """The fields of an envelope that say which change set it is, and what it changed."""

    event_id: Id
    source_sequence: Ordinal
    members: list[MemberName]


class Losses(Struct):
    """What a recovery needs to know of Timetabler. `lost` is what Kafka has and its outbox lacks."""

    lost: list[Heading]
    highest_token: int
    has_enforced: bool


class Reinstatement(Struct):
    """One date of a booking, as Resource Booking has it. With no state, it holds nothing."""

    id: Id
    state: ActivityState | None
    booking_version: Ordinal
    fencing_token: Count
    is_displaced: bool = False
