"""What a booking asks for: its definition, and what each of its dates is to hold."""

from datetime import date, datetime

from msgspec import Struct

from timetabler_bridge.closures import Use
from timetabler_bridge.states import Period


class Slot(Struct):
    """What one date of a booking holds."""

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


class Series(Struct):
    """A booking's definition, with the dates that its rule gives."""

    title: str
    resources: list[str]
    start: datetime
    end: datetime
    rrule: str
    periods: dict[date, Period]

    def slot(self, day: date) -> Slot:
        return Slot(self.title, self.resources, self.periods[day].start, self.periods[day].end)


Wanted = dict[date, Slot | None]
