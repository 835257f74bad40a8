"""Hours used against hours open.

A room is open in the opening hours, less the closures that block it. It is used while it is open and anything
confirmed has some of its floor, however many things do. Totals add up only the rooms that have no parts, so
each piece of floor counts once.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from apps.booking.catalogue.queries import closures_of, floor_plan
from apps.booking.clocks import hours_of
from apps.booking.models import Resource, Status
from apps.booking.queries import allocations_between
from apps.booking.rooms import in_natural_order, rooms_in_use
from apps.core.models import Scope
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.parsers import to_utc
from timetabler_bridge.periods import difference, union
from timetabler_bridge.resolver import normalised
from timetabler_bridge.states import Period

MAX_DAYS = 366
ROOMS_PER_QUERY = 50
PERIODS_REMEMBERED = 20_000

HourOfWeek = tuple[int, int]  # A weekday, with 0 for Monday, and an hour on the clock.


class OpeningHours(NamedTuple):
    """Both days are included. Closing at 00:00 is closing at the end of the day."""

    first_day: date
    last_day: date
    weekdays: Collection[int]
    opens: time
    closes: time

    def hours(self, zone: ZoneInfo) -> Iterator[tuple[Period, HourOfWeek]]:
        for n in range((self.last_day - self.first_day).days + 1):
            day = self.first_day + timedelta(n)
            if day.weekday() not in self.weekdays:
                continue
            opens = to_utc(datetime.combine(day, self.opens), zone)
            closes = to_utc(datetime.combine(day + timedelta(self.closes == time()), self.closes), zone)
            for hour in hours_of(day, zone):
                start, end = max(hour.start, opens), min(hour.end, closes)
                if start < end:
                    yield Period(start, end), (day.weekday(), start.astimezone(zone).hour)


class Figure(NamedTuple):
    used_seconds: int = 0
    open_seconds: int = 0

    @classmethod
    def total(cls, figures: Iterable["Figure"]) -> "Figure":
        return cls(*map(sum, zip(*figures, strict=True)))

    @property
    def used_hours(self) -> float:
        return self.used_seconds / 3600

    @property
    def open_hours(self) -> float:
        return self.open_seconds / 3600

    @property
    def percent(self) -> float | None:
        return 100 * self.used_seconds / self.open_seconds if self.open_seconds else None


@dataclass
class Usage:
    """The figures of a room, a building or all of them, for each hour of the week."""

    name: str
    hours: Mapping[HourOfWeek, Figure]
    building: str = ""
    room: Resource | None = None
    counted: bool = True  # False for a room that totals count through its parts.
    total: Figure = field(init=False)

    def __post_init__(self) -> None:
        self.total = Figure.total(self.hours.values())

    @classmethod
    def sum(cls, name: str, rooms: Sequence["Usage"]) -> "Usage":
        counted = [room for room in rooms if room.counted]
        hours = rooms[0].hours if rooms else ()
        return cls(name, {hour: Figure.total(room.hours[hour] for room in counted) for hour in hours}, name)

    def on(self, weekday: int) -> Figure:
        return Figure.total(figure for (day, _), figure in self.hours.items() if day == weekday)


class Utilisation(NamedTuple):
    overall: Usage
    buildings: list[Usage]  # Rooms with no building make one with no name.
    rooms: list[Usage]


def utilisation_of(scope: Scope, opening: OpeningHours, building: str = "") -> Utilisation:
    plan, rooms = floor_plan(scope), {room.key: room for room in in_natural_order(rooms_in_use(scope))}
    closures, week = closures_of(scope, plan), _OpenWeek(opening, scope.zone)
    homes = {key: _building_of(key, rooms, plan) for key in rooms}
    chosen = [key for key in rooms if not building or normalised(homes[key]) == normalised(building)]
    usages, by_building = [], defaultdict(list)
    for key, busy in _busy_times(scope, plan, chosen, week.periods):
        closed = union(Period(each.start, each.end) for each in closures.blocking(key))
        used, lost = week.seconds_in(difference(busy, closed)), week.seconds_in(closed)
        hours = {hour: Figure(used[hour], seconds - lost[hour]) for hour, seconds in week.seconds.items()}
        undivided = len(plan.footprint(key) & rooms.keys()) == 1
        usages.append(Usage(rooms[key].name, hours, homes[key], rooms[key], undivided))
        by_building[normalised(homes[key])].append(usages[-1])
    buildings = [Usage.sum(own[0].building, own) for own in by_building.values()]
    return Utilisation(Usage.sum("", usages), buildings, usages)


class _OpenWeek:
    """Shares time out among the hours of the week, and drops what is outside the opening hours."""

    def __init__(self, opening: OpeningHours, zone: ZoneInfo) -> None:
        self.hours = dict(opening.hours(zone))
        self.periods = list(self.hours)
        self._shares = lru_cache(PERIODS_REMEMBERED)(self._share_out)  # Many rooms keep the same times.
        self.seconds = self.seconds_in(self.periods)

    def seconds_in(self, periods: Iterable[Period]) -> dict[HourOfWeek, int]:
        seconds: dict[HourOfWeek, int] = defaultdict(int)
        for period in periods:
            for hour, share in self._shares(period.start, period.end):
                seconds[hour] += share
        return seconds

    def _share_out(self, start: datetime, end: datetime) -> list[tuple[HourOfWeek, int]]:
        shares: dict[HourOfWeek, int] = defaultdict(int)
        for index in range(bisect_right(self.periods, start, key=lambda hour: hour.end), len(self.periods)):
            hour = self.periods[index]
            if hour.start >= end:
                break
            shares[self.hours[hour]] += int((min(end, hour.end) - max(start, hour.start)).total_seconds())
        return list(shares.items())


def _building_of(key: str, rooms: Mapping[str, Resource], plan: FloorPlan) -> str:
    """A part that names no building is in its hall's, or that building's total would miss the hall."""
    candidates = (rooms[each].building for each in [key, *sorted(plan.containing(key))] if each in rooms)
    return next(filter(normalised, candidates), "")


def _busy_times(
    scope: Scope, plan: FloorPlan, keys: Sequence[str], hours: Sequence[Period]
) -> Iterator[tuple[str, list[Period]]]:
    """Read a few rooms at a time, so that a year of a whole campus is never in memory."""
    for first in range(0, len(keys), ROOMS_PER_QUERY):
        batch, times = keys[first : first + ROOMS_PER_QUERY], defaultdict(list)
        if hours:
            rows = allocations_between(scope, hours[0].start, hours[-1].end).order_by()
            rows = rows.filter(status=Status.CONFIRMED, resource__in=plan.rivals(*batch))
            for key, start, end in rows.values_list("resource", "start", "end"):
                times[key].append(Period(start, end))
        for key in batch:
            yield key, [period for room in plan.rivals(key) for period in times[room]]
