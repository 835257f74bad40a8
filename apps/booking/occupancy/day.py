"""One day across some rooms, with a column for each hour that the day really has."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from apps.booking.obstacles import Enquiry, blocked_resources
from apps.booking.occupancy.blocks import Block, assign_lanes, fit_hours, times_on
from apps.booking.occupancy.clocks import clock_change, hours_of, whole_day
from apps.booking.occupancy.diaries import Diaries, Entry
from apps.booking.rooms import FreeRoom, RoomSearch
from timetabler_bridge.states import Period

MAX_ALLOCATIONS = 3000
MAX_BLOCKS_IN_A_ROW = 40
SHORTEST_MINUTES = 15  # Anything shorter is drawn this wide, so that it can be pointed at.
USUAL_HOURS = range(8, 21)


class Cell(NamedTuple):
    """One room for one hour, with the blocks that begin in it."""

    hour: Period
    free: bool
    blocks: list[Block]


@dataclass
class Row:
    room: FreeRoom
    part_of: str
    cells: list[Cell]
    lanes: int
    complete: bool


@dataclass
class DayGrid:
    clock_change: str
    hours: list[Period]
    rows: list[Row]
    complete: bool

    @property
    def blocks(self) -> list[Block]:
        return [block for row in self.rows for cell in row.cells for block in cell.blocks]


def day_across(search: RoomSearch, rooms: Sequence[FreeRoom], day: date, *, all_hours: bool) -> DayGrid:
    """A cell is free by the test that a search makes, so it is right even where not every entry is drawn."""
    scope, plan, zone, keys = search.scope, search.plan, search.scope.zone, [room.key for room in rooms]
    whole, hours = whole_day(day, zone), hours_of(day, zone)
    diaries = Diaries(scope, plan, keys, whole, MAX_ALLOCATIONS)

    def block(entry: Entry) -> Block:
        top = min(_minutes_along(hours, entry.start), len(hours) * 60 - SHORTEST_MINUTES)
        bottom = max(_minutes_along(hours, entry.end), top + SHORTEST_MINUTES)
        return Block(entry, diaries.clashes(entry), times_on(whole, entry, zone), top, bottom)

    entries = {key: diaries.of(key) for key in keys}
    blocks = {key: list(map(block, own[:MAX_BLOCKS_IN_A_ROW])) for key, own in entries.items()}
    usual = range(len(hours)) if all_hours or clock_change(whole) else USUAL_HOURS
    shown = fit_hours([each for own in blocks.values() for each in own], usual, len(hours))
    enquiries = [Enquiry([hours[n]]) for n in shown]
    blocked = dict(
        zip(shown, blocked_resources(scope, plan, search.flags.mode, enquiries, keys), strict=True)
    )

    def row(room: FreeRoom) -> Row:
        own = blocks[room.key]
        assign_lanes(own)
        cells = [
            Cell(hours[n], room.key not in blocked[n], [each for each in own if each.top // 60 == n])
            for n in shown
        ]
        wholes = diaries.name_all(plan.wholes.get(room.key, ()))
        lanes = max((each.lanes for each in own), default=1)
        return Row(room, wholes, cells, lanes, complete=len(own) == len(entries[room.key]))

    columns = hours[shown.start : shown.stop]
    return DayGrid(clock_change(whole), columns, list(map(row, rooms)), not diaries.cut_at)


def _minutes_along(hours: Sequence[Period], instant: datetime) -> int:
    """Place an instant on an axis where each column is 60 wide."""
    instant = min(max(instant, hours[0].start), hours[-1].end)
    column = bisect_right(hours, instant, key=lambda hour: hour.start) - 1
    hour = hours[column]
    return column * 60 + (instant - hour.start) * 60 // (hour.end - hour.start)
