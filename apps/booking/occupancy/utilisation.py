"""Hours used against hours open.

A room is open in the opening hours, less the closures that block it. It is used while it is open and anything
confirmed has some of its floor, however many things do. Totals add up only the rooms that have no parts, so
each piece of floor counts once.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

from apps.booking.catalogue.queries import closures_of, floor_plan
from apps.booking.models import Resource
from apps.booking.obstacles import multirange
from apps.booking.occupancy.clocks import hours_of, whole_day
from apps.booking.rooms import in_natural_order, rooms_in_use
from apps.core.db.sql import run_sql
from apps.core.models import Scope
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.parsers import to_utc
from timetabler_bridge.periods import midnight, union
from timetabler_bridge.resolver import normalised
from timetabler_bridge.states import LONGEST_OCCURRENCE, Period

MAX_DAYS = 366
ROOMS_PER_QUERY = 50
SPANS_REMEMBERED = 20_000
# PostgreSQL joins up what overlaps. A term of a campus is too many rows to turn into objects.
USED_TIMES = """
    WITH busy AS (
        SELECT pair.room, range_agg(tstzrange(a.start, a."end")) AS times
        FROM unnest(%(rooms)s::text[], %(rivals)s::text[]) AS pair (room, rival)
        JOIN booking_allocation a ON a.scope_id = %(scope)s AND a.resource = pair.rival
        WHERE a.start >= %(earliest)s AND a.start < %(end)s AND a."end" > %(start)s AND a.status = 'confirmed'
        GROUP BY pair.room
    )
    SELECT room, array_agg(date_part('epoch', lower(used))::bigint),
        array_agg(date_part('epoch', upper(used))::bigint)
    FROM busy JOIN unnest(%(batch)s::text[], %(closed)s::tstzmultirange[]) AS shut (room, times) USING (room),
        unnest(busy.times - shut.times) AS used
    GROUP BY room
"""

Span = tuple[int, int]  # A period, in seconds since 1970.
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
    closed = {key: union(each.period for each in closures.blocking(key)) for key in chosen}
    window = Period(midnight(opening.first_day, scope.zone), whole_day(opening.last_day, scope.zone).end)
    for key, spans in _used_times(scope, plan, closed, window):
        used, lost = week.seconds_in(spans), week.seconds_in(map(_span, closed[key]))
        hours = {hour: Figure(used[hour], seconds - lost[hour]) for hour, seconds in week.seconds.items()}
        undivided = len(plan.footprint(key) & rooms.keys()) == 1
        usages.append(Usage(rooms[key].name, hours, homes[key], rooms[key], undivided))
        by_building[normalised(homes[key])].append(usages[-1])
    buildings = [Usage.sum(own[0].building, own) for own in by_building.values()]
    return Utilisation(Usage.sum("", usages), buildings, usages)


class _OpenWeek:
    """Shares time out among the hours of the week, and drops what is outside the opening hours."""

    def __init__(self, opening: OpeningHours, zone: ZoneInfo) -> None:
        self.hours = [(*_span(period), hour) for period, hour in opening.hours(zone)]
        self._shares = lru_cache(SPANS_REMEMBERED)(self._share_out)  # Many rooms keep the same times.
        self.seconds = self.seconds_in((start, end) for start, end, _ in self.hours)

    def seconds_in(self, spans: Iterable[Span]) -> dict[HourOfWeek, int]:
        seconds: dict[HourOfWeek, int] = defaultdict(int)
        for start, end in spans:
            for hour, share in self._shares(start, end):
                seconds[hour] += share
        return seconds

    def _share_out(self, start: int, end: int) -> list[tuple[HourOfWeek, int]]:
        shares: dict[HourOfWeek, int] = defaultdict(int)
        first = bisect_right(self.hours, start, key=itemgetter(1))
        for opens, closes, hour in self.hours[first : bisect_left(self.hours, end, key=itemgetter(0))]:
            shares[hour] += min(end, closes) - max(start, opens)
        return list(shares.items())


def _span(period: Period) -> Span:
    return int(period.start.timestamp()), int(period.end.timestamp())


def _building_of(key: str, rooms: Mapping[str, Resource], plan: FloorPlan) -> str:
    """A part that names no building is in its hall's, or that building's total would miss the hall."""
    candidates = (rooms[each].building for each in [key, *sorted(plan.containing(key))] if each in rooms)
    return next(filter(normalised, candidates), "")


def _used_times(
    scope: Scope, plan: FloorPlan, closed: Mapping[str, list[Period]], window: Period
) -> Iterator[tuple[str, Iterable[Span]]]:
    """Read a few rooms at a time, so that a year of a whole campus is never in memory."""
    keys = list(closed)
    for first in range(0, len(keys), ROOMS_PER_QUERY):
        batch = keys[first : first + ROOMS_PER_QUERY]
        pairs = [(key, rival) for key in batch for rival in plan.rivals(key)]
        values = {
            "scope": scope.pk,
            "rooms": [key for key, _ in pairs],
            "rivals": [rival for _, rival in pairs],
            "batch": batch,
            "closed": [multirange(closed[key]) for key in batch],
            "earliest": window.start - LONGEST_OCCURRENCE,
            "start": window.start,
            "end": window.end,
        }
        used = {key: zip(starts, ends, strict=True) for key, starts, ends in run_sql(USED_TIMES, values)}
        yield from ((key, used.get(key, ())) for key in batch)
