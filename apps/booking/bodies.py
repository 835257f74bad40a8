"""What a request to make, change or cancel a booking says."""

from datetime import date
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType, field

from apps.booking.series.recurrence import MAX_SERIES
from timetabler_bridge.claims import ResourceKey
from timetabler_bridge.states import ID_PATTERN, TEXT_PATTERN, Moment, Name, Strict

MAX_MARGIN_MINUTES = 24 * 60
MAX_RESOURCES = 20

Version = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Resources = Annotated[list[ResourceKey], Meta(min_length=1, max_length=MAX_RESOURCES)]
Rule = Annotated[str, Meta(max_length=200, pattern=TEXT_PATTERN)]
Skip = Annotated[list[date], Meta(max_length=MAX_SERIES, description="Local dates that are not booked.")]
OnClash = Annotated[
    Literal["refuse", "skip"], Meta(description="`skip` leaves out the dates that are taken or closed.")
]
Minutes = Annotated[int, Meta(ge=0, le=MAX_MARGIN_MINUTES)]


class OrganiserBody(Strict):
    """Who a booking is for."""

    name: Annotated[str, Meta(max_length=200, pattern=ID_PATTERN)] = ""
    email: Annotated[str, Meta(max_length=254, pattern=ID_PATTERN)] = ""


class BookingBody(Strict):
    """Version 1 creates a booking, and each change names the next. Left out, the organiser stays."""

    version: Version
    title: Name
    resources: Resources
    start: Moment
    end: Moment
    rrule: Rule | None = None
    skip: Skip = []
    on_clash: OnClash = "refuse"
    organiser: OrganiserBody | UnsetType | None = UNSET
    setup_minutes: Minutes = 0
    clear_minutes: Minutes = 0


class BookingPatch(Strict):
    """The next version, and only what changes. With `from`, earlier dates stay as they are."""

    version: Version
    from_: date | UnsetType | None = field(default=UNSET, name="from")
    title: Name | UnsetType = UNSET
    resources: Resources | UnsetType = UNSET
    start: Moment | UnsetType = UNSET
    end: Moment | UnsetType = UNSET
    rrule: Rule | UnsetType | None = UNSET
    skip: Skip | UnsetType = UNSET
    on_clash: OnClash = "refuse"
    organiser: OrganiserBody | UnsetType | None = UNSET
    setup_minutes: Minutes | UnsetType = UNSET
    clear_minutes: Minutes | UnsetType = UNSET
    bring_back: Annotated[
        bool, Meta(description="Books the cancelled dates again, but for those cancelled one by one.")
    ] = False

    def given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not UNSET}


class Cancellation(Strict):
    """With `from`, earlier dates stay as they are."""

    version: Version
    from_: date | None = field(default=None, name="from")


class OccurrenceBody(Strict):
    """Changes one date, or brings it back. What is left out stays as it is."""

    version: Version
    title: Name | None = None
    resources: Resources | None = None
    start: Moment | None = None
    end: Moment | None = None
