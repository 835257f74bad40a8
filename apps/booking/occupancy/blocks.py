"""Entries as a grid draws them, along its axis of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from apps.booking.occupancy.clocks import clock_change
from apps.booking.occupancy.diaries import Entry
from timetabler_bridge.states import Period


@dataclass
class Block:
    """The part of an entry that falls on one day. `top` and `bottom` are minutes along the axis."""

    entry: Entry
    clashes: bool
    times: str
    top: int
    bottom: int
    lane: int = 0
    lanes: int = 1

    @property
    def owner(self) -> str:
        return self.entry.owner

    @property
    def kind(self) -> str:
        return self.entry.kind

    @property
    def offset(self) -> int:
        """How far into its first hour it begins."""
        return self.top % 60


def times_on(day: Period, entry: Entry, zone: ZoneInfo) -> str:
    """Give an entry's times, and those of the event inside it if it has set-up or clear-down minutes."""
    claimed = _span_on(day, Period(entry.start, entry.end), zone)
    return f"{_span_on(day, entry.event, zone)} (booked {claimed})" if entry.event else claimed


def _span_on(day: Period, period: Period, zone: ZoneInfo) -> str:
    if period == day:
        return "All day"
    # On the day that the clocks change, a time of day alone can mean two instants.
    clock = "%H:%M %Z" if clock_change(day) else "%H:%M"
    start, end = period.start.astimezone(zone), period.end.astimezone(zone)
    if period.start < day.start or period.end > day.end:
        clock = f"%d %b {clock}" if start.year == end.year else f"%d %b %Y {clock}"
    return f"{start:{clock}}\N{EN DASH}{end:{clock}}"


def fit_hours(blocks: Sequence[Block], usual: range, hours_in_day: int) -> range:
    """Widen the usual hours to show every block, and cut to them the closures that last the night."""
    seen = {usual[0], usual[-1]}
    for block in blocks:
        if block.owner or block.top > 0:
            seen.add(block.top // 60)
        if block.owner or block.bottom < hours_in_day * 60:
            seen.add((block.bottom - 1) // 60)
    hours = range(min(seen), max(seen) + 1)
    for block in blocks:
        block.top, block.bottom = max(block.top, hours.start * 60), min(block.bottom, hours.stop * 60)
    return hours


def assign_lanes(blocks: Sequence[Block]) -> None:
    """Put blocks that would cover each other side by side, in as few lanes as their group needs."""
    bottoms: list[int] = []  # How far down each of the current group's lanes is filled.
    placed = []
    for block in sorted(blocks, key=lambda block: block.top):
        if block.top >= max(bottoms, default=0):
            bottoms = []
        block.lane = next((n for n, bottom in enumerate(bottoms) if bottom <= block.top), len(bottoms))
        bottoms[block.lane : block.lane + 1] = [block.bottom]
        placed.append((block, bottoms))
    for block, lanes in placed:
        block.lanes = len(lanes)
