"""One resource's week, laid out by the wall clock of its scope."""

from dataclasses import dataclass
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from apps.booking.catalogue.queries import floor_plan
from apps.booking.models import Resource
from apps.booking.occupancy.blocks import Block, assign_lanes, fit_hours, times_on
from apps.booking.occupancy.clocks import clock_change, whole_day
from apps.booking.occupancy.diaries import Diaries, Entry
from timetabler_bridge.periods import midnight
from timetabler_bridge.states import Period

MAX_ALLOCATIONS = 1000
DAY_MINUTES = 24 * 60
SHORTEST_MINUTES = 30  # Anything shorter is drawn this tall, to be legible.
OFFICE_HOURS = range(8, 18)


@dataclass
class Day:
    date: date
    clock_change: str
    blocks: list[Block]

    @property
    def lanes(self) -> int:
        return max((block.lanes for block in self.blocks), default=1)


@dataclass
class Week:
    days: list[Day]
    hours: range
    complete: bool
    rooms: set[str]  # The resource, and those whose allocations it shows as well.

    @property
    def blocks(self) -> list[Block]:
        return [block for day in self.days for block in day.blocks]


def week_of(resource: Resource, monday: date) -> Week:
    scope, zone, key = resource.scope, resource.scope.zone, resource.key
    window, plan = Period(midnight(monday, zone), midnight(monday + timedelta(7), zone)), floor_plan(scope)
    diaries = Diaries(scope, plan, [key], window, MAX_ALLOCATIONS)
    entries, days = diaries.of(key), []
    for day in (monday + timedelta(n) for n in range(7)):
        whole = whole_day(day, zone)
        today = (entry for entry in entries if entry.start < whole.end and entry.end > whole.start)
        blocks = [_block(entry, whole, zone, clashes=diaries.clashes(entry)) for entry in today]
        assign_lanes(blocks)
        days.append(Day(day, clock_change(whole), blocks))
    hours = fit_hours([block for day in days for block in day.blocks], OFFICE_HOURS, 24)
    return Week(days, hours, complete=not diaries.cut_at, rooms={key, *plan.rivals(key)})


def _block(entry: Entry, day: Period, zone: ZoneInfo, *, clashes: bool) -> Block:
    start, end = entry.start.astimezone(zone), entry.end.astimezone(zone)
    top = 0 if entry.start < day.start else start.hour * 60 + start.minute
    bottom = DAY_MINUTES if entry.end >= day.end else end.hour * 60 + end.minute
    top = min(top, DAY_MINUTES - SHORTEST_MINUTES)
    return Block(entry, clashes, times_on(day, entry, zone), top, max(bottom, top + SHORTEST_MINUTES))
