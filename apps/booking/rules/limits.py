"""Each rule: what breaks it, and how it is said. They are pure, and take the present as an argument."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import ClassVar, NamedTuple
from zoneinfo import ZoneInfo

from django.template.defaultfilters import pluralize

from apps.booking.rules.hours import Hours, hours_in_words, is_open
from apps.booking.rules.models import RoomGroup
from timetabler_bridge.dates_in_words import day_in_words
from timetabler_bridge.states import WEEKDAYS, Period


class Taking(NamedTuple):
    """One date's use of one room: all its time, and the parts of that which it does not hold already."""

    whole: Period
    new: list[Period]
    now: datetime
    zone: ZoneInfo

    def day_of(self, instant: datetime) -> date:
        return instant.astimezone(self.zone).date()


class Limit:
    rule: ClassVar[str]  # It never changes, since a refusal carries it.
    label: ClassVar[str]

    def allows(self, taking: Taking) -> bool:
        raise NotImplementedError

    def in_words(self) -> str:
        """Give a sentence, without its full stop."""
        raise NotImplementedError


@dataclass(frozen=True)
class Longest(Limit):
    rule, label = "longest", "Longest booking"
    minutes: int

    def allows(self, taking: Taking) -> bool:
        return taking.whole.end - taking.whole.start <= timedelta(minutes=self.minutes)

    def in_words(self) -> str:
        return f"A booking may last at most {length_in_words(self.minutes)}, with set-up and clear-down"


@dataclass(frozen=True)
class OpeningHours(Limit):
    rule, label = "opening_hours", "Opening hours"
    hours: Hours

    def allows(self, taking: Taking) -> bool:
        return all(is_open(self.hours, period, taking.zone) for period in taking.new)

    def in_words(self) -> str:
        return f"Open {hours_in_words(self.hours)}" if self.hours else "Only the booking office can book it"


@dataclass(frozen=True)
class LeadTime(Limit):
    rule, label = "notice", "Notice"
    hours: int

    def allows(self, taking: Taking) -> bool:
        return taking.new[0].start >= taking.now + timedelta(hours=self.hours)

    def in_words(self) -> str:
        return f"Book at least {length_in_words(self.hours * 60)} before the start"


@dataclass(frozen=True)
class Horizon(Limit):
    rule, label = "horizon", "How far ahead"
    days: int

    def allows(self, taking: Taking) -> bool:
        return (taking.day_of(taking.new[-1].start) - taking.day_of(taking.now)).days <= self.days

    def in_words(self) -> str:
        return f"Book at most {self.days} day{pluralize(self.days)} ahead"


@dataclass(frozen=True)
class LaterDates(Limit):
    """Next year's rooms are kept back until its timetable is made."""

    rule, label = "booking_opens", "When booking opens"
    first: date
    open_on: date

    def allows(self, taking: Taking) -> bool:
        last_day = taking.day_of(taking.new[-1].end - timedelta(microseconds=1))
        return last_day < self.first or taking.day_of(taking.now) >= self.open_on

    def in_words(self) -> str:
        return f"Dates from {day_in_words(self.first)} can be booked only from {day_in_words(self.open_on)}"


# Each binds a room unless one of the room's groups sets that rule itself.
STANDARD_LONGEST, STANDARD_HORIZON = Longest(12 * 60), Horizon(365)
STANDARD_HOURS = OpeningHours(dict.fromkeys(WEEKDAYS, (7 * 60, 23 * 60)))
STANDARD = (STANDARD_LONGEST, STANDARD_HORIZON, STANDARD_HOURS)


def limits_of(group: RoomGroup) -> Iterator[Limit]:
    if group.longest_minutes:
        yield Longest(group.longest_minutes)
    if group.later_dates_from and group.later_dates_open_on:
        yield LaterDates(group.later_dates_from, group.later_dates_open_on)
    if group.horizon_days is not None:
        yield Horizon(group.horizon_days)
    if group.notice_hours:
        yield LeadTime(group.notice_hours)
    if group.hours is not None:
        yield OpeningHours(group.hours)


def length_in_words(minutes: int) -> str:
    """Give "1 hour 30 minutes" or "2 days"."""
    hours, rest = divmod(minutes, 60)
    counts = {"day": hours // 24, "hour": hours % 24, "minute": rest}
    return " ".join(f"{count} {unit}{pluralize(count)}" for unit, count in counts.items() if count)
