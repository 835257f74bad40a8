"""What Timetabler holds of its activities, as Resource Booking's reconciliation sees it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from timetabler_bridge.claims import ClaimRequest
from timetabler_bridge.states import Id
from timetabler_bridge.wire import MAX_INTEGER

MAX_INSPECTED = 100

ActivityIds = Annotated[list[Id], Meta(max_length=MAX_INSPECTED)]
Versions = Annotated[
    dict[Id, Annotated[int, Meta(ge=0, le=MAX_INTEGER)]], Meta(min_length=1, max_length=MAX_INSPECTED)
]


class ActivityRecord(Struct):
    """One activity at one moment: its row, its head in the outbox, and its mapping.

    `condition` says how the row stands to the outbox: `captured` or `deleted` if they agree, `uncaptured`
    if the row differs, `vanished` if it is gone with no tombstone, and `unknown` if there is no trace of it.
    """

    condition: Literal["captured", "deleted", "uncaptured", "vanished", "unreadable", "unknown"]
    version: int = 0
    sequence: int = 0
    fencing_token: int = 0
    booking_version: int | None = None
    name: str = ""
    wish: ClaimRequest | None = None


class Inspection(Struct):
    """An activity that was being written is left out. There is no floor unless Timetabler is seeded."""

    token_floor: int | None
    activities: dict[str, ActivityRecord]
