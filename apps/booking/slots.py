"""What a booking asks for: its definition, and what each of its dates is to hold."""

from datetime import date, datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from timetabler_bridge.claims import OccupancyRow
from timetabler_bridge.closures import ClosedTime, Use
from timetabler_bridge.states import Period

ASKED = "asked"  # Why a date in a request's `skip` is left out.


class Slot(Struct):
    """What one date of a booking holds. Its time takes in the set-up and the clear-down."""

    title: str
    resources: list[str]
    start: datetime
    end: datetime
    share_key: str = ""

    @property
    def period(self) -> Period:
        return Period(self.start, self.end)

    @property
    def use(self) -> Use:
        return Use(self.resources, [self.period])

    def during(self, period: Period) -> "Slot":
        return replace(self, start=period.start, end=period.end)


class Margins(Struct, frozen=True):
    """The minutes that are claimed before and after the event itself."""

    setup_minutes: int = 0
    clear_minutes: int = 0

    def around(self, event: Period) -> Period:
        before, after = timedelta(minutes=self.setup_minutes), timedelta(minutes=self.clear_minutes)
        return Period(event.start - before, event.end + after)

    def within(self, claimed: Period) -> "Margins":
        """Timetabler may cut a date too short for its margins. Then all its time is the event's."""
        fits = claimed.end - claimed.start > timedelta(minutes=self.setup_minutes + self.clear_minutes)
        return self if fits else Margins()

    def inside(self, claimed: Period) -> Period:
        margins = self.within(claimed)
        return Margins(-margins.setup_minutes, -margins.clear_minutes).around(claimed)

    def event_in(self, slot: Slot) -> Slot:
        """Give what a date holds with the event's own time, in place of the time that is claimed."""
        return slot.during(self.inside(slot.period))


class Particulars(Struct, omit_defaults=True):
    """All that a series gives a date but its time."""

    title: str
    resources: list[str]
    setup_minutes: int = 0
    clear_minutes: int = 0

    @property
    def margins(self) -> Margins:
        return Margins(self.setup_minutes, self.clear_minutes)

    def slot(self, event: Period) -> Slot:
        claimed = self.margins.around(event)
        return Slot(self.title, self.resources, claimed.start, claimed.end)


class Skipped(Struct, omit_defaults=True):
    """Why a date was left out of a request. `kept` is what it held before, and goes on holding."""

    reason: str = ASKED
    conflicts: list[OccupancyRow] = []
    closures: list[ClosedTime] = []
    kept: Slot | None = None


class Series(Struct, omit_defaults=True):
    """A booking's definition, with its dates. Every time here is the event's own.

    After a change from a date on, the fields describe the latest dates. The earlier ones are still in
    `periods`, and in `earlier` if their particulars differ.
    """

    title: str
    resources: list[str]
    start: datetime
    end: datetime
    rrule: str
    periods: dict[date, Period]
    setup_minutes: int = 0
    clear_minutes: int = 0
    earlier: dict[date, Particulars] = {}
    skipped: dict[date, Skipped] = {}
    wall_clock: tuple[datetime, datetime] | None = None  # The start and end, if the clocks skip either.
    identities: dict[date, str] = {}  # Of the dates that are not known by their own day.

    @property
    def particulars(self) -> Particulars:
        return Particulars(self.title, self.resources, self.setup_minutes, self.clear_minutes)

    def particulars_on(self, day: date) -> Particulars:
        return self.earlier.get(day) or self.particulars

    def identity(self, day: date) -> str:
        """Give what a date is known by in a feed. It keeps that when it moves to another day."""
        return self.identities.get(day, str(day))

    def margins_on(self, day: date) -> Margins:
        return self.particulars_on(day).margins

    def slot(self, day: date) -> Slot:
        return self.particulars_on(day).slot(self.periods[day])

    def event(self, day: date, slot: Slot) -> Slot:
        return self.margins_on(day).event_in(slot)

    def as_single(self, day: date, slot: Slot) -> "Series":
        """Give the definition of a single booking whose one date has come to hold this."""
        margins = self.margins_on(day).within(slot.period)
        event = margins.inside(slot.period)
        minutes = margins.setup_minutes, margins.clear_minutes
        single = Series(slot.title, slot.resources, event.start, event.end, "", {day: event}, *minutes)
        return replace(single, identities=self.identities)


Wanted = dict[date, Slot | None]
