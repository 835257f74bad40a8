"""Who holds what, and when. These shapes are shared by occupancy, refusals and the ledger."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from timetabler_bridge.states import ID_PATTERN, Instant

ResourceKey = Annotated[
    str,
    Meta(
        min_length=1,
        max_length=220,
        pattern=ID_PATTERN,
        description="`location:ID`, `staff:ID` or `local:ID`.",
    ),
]


class OccupancyRow(Struct, frozen=True, order=True):
    """One resource for one occurrence. It names the holder by id, and never by title."""

    resource: str
    start: Instant
    end: Instant
    owner: str
    status: Literal["confirmed", "pending"]
