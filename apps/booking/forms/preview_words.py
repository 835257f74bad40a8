"""A request's dates as a form shows them before it is sent. `booking/preview.html` draws them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.template.defaultfilters import pluralize

from apps.booking.names import ResourceNames, Titles, holders_in_words
from apps.booking.offers import Obstructed
from apps.booking.planning.previews import Fate, PlannedDate
from apps.booking.slots import Margins, Slot
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import day_in_words, period_in_words
from timetabler_bridge.words import listed

HOLDING = (Fate.NEW, Fate.MOVED, Fate.CHANGED, Fate.KEPT, Fate.OWN_CHANGE)
COUNTED = {
    "free": "{} free",
    "blocked": "{} not free",
    "changed": "{} to change",
    "own": "{} with a change of its own",
    "kept": "{} unchanged",
    "cancelled": "{} still cancelled",
    "skipped": "{} left out",
    "dropped": "{} to be cancelled",
}
KINDS = {
    Fate.NEW: "free",
    Fate.MOVED: "changed",
    Fate.CHANGED: "changed",
    Fate.KEPT: "kept",
    Fate.OWN_CHANGE: "own",
    Fate.STAYS_CANCELLED: "cancelled",
    Fate.SKIPPED: "skipped",
    Fate.DROPPED: "dropped",
}


def from_day(dates: Sequence[PlannedDate], since: date) -> list[PlannedDate]:
    """Drop the dates before a change's first day, unless a new start reaches back to them."""
    return [
        each
        for each in dates
        if (each.was or each.day) >= since or each.before != (each.slot if each.fate in HOLDING else None)
    ]


class Line(NamedTuple):
    when: str
    kind: str  # One of `COUNTED`.
    notes: list[str]


class Preview(Obstructed):
    """The dates in words. Like a refusal, it can say which other room would be free on all of them."""

    def __init__(
        self,
        scope: Scope,
        key: str,
        dates: Sequence[PlannedDate],
        *,
        titles: Titles,
        margins: Margins,
        holidays: Collection[date] = (),
    ) -> None:
        self.scope, self.key, self.dates, self._holidays = scope, key, dates, holidays
        self.blocked = [each for each in dates if each.is_blocked]
        self.holding = [each for each in dates if each.fate in HOLDING]
        asked = [each for each in self.holding if each.is_blocked or each.slot != each.before]
        self.free_count = len(asked) - len(self.blocked)
        self.wanted = {each.day: each.slot.during(margins.around(each.slot.period)) for each in asked}
        rows = [row for each in self.blocked for row in each.conflicts]
        closures = [closure for each in self.blocked for closure in each.closures]
        self.in_the_way = {row.resource for row in rows} | {closure.resource for closure in closures}
        self._holders = holders_in_words(scope, key, rows, titles)
        self._names = ResourceNames.of(scope, (key for each in dates for key in each.slot.resources))
        self.lines = [self._line(each) for each in dates]

    @property
    def changes_the_days(self) -> bool:
        return any(each.was or (each.fate in HOLDING) != bool(each.before) for each in self.dates)

    @property
    def summary(self) -> str:
        counts = Counter(line.kind for line in self.lines)
        parts = listed(words.format(counts[kind]) for kind, words in COUNTED.items() if counts[kind])
        return f"{len(self.lines)} date{pluralize(len(self.lines))}: {parts}."

    def _line(self, planned: PlannedDate) -> Line:
        zone = self.scope.zone
        when = period_in_words(planned.slot.start, planned.slot.end, zone)
        if not planned.is_blocked:
            clocks = _clock_change(planned.slot, zone) if planned.fate in HOLDING else []
            return Line(when, KINDS[planned.fate], [*self._fate(planned), *clocks])
        notes = [self._holders[row] for row in planned.conflicts]
        notes += [closure.in_words(zone) for closure in planned.closures]
        if before := planned.before:
            notes.append(f"Left out, it stays as it is: {period_in_words(before.start, before.end, zone)}")
        return Line(when, "blocked", notes)

    def _fate(self, planned: PlannedDate) -> Iterator[str]:
        was = day_in_words(planned.was) if planned.was else ""
        match planned.fate:
            case Fate.NEW:
                yield "Free"
            case Fate.MOVED | Fate.CHANGED:
                yield f"Moves from {was}" if was else "Changes"
            case Fate.KEPT:
                yield "Stays as it is"
            case Fate.OWN_CHANGE:
                yield from self._own_changes(planned, was)
            case Fate.STAYS_CANCELLED:
                yield f"Not booked, because {was} was cancelled" if was else "Stays cancelled"
            case Fate.SKIPPED if planned.day in self._holidays:
                yield f"{'Will be cancelled' if planned.before else 'Left out'}: no teaching that day"
            case Fate.SKIPPED:
                yield f"Left out, as {was} was" if was else "Left out"
            case Fate.DROPPED:
                yield "Will be cancelled"

    def _own_changes(self, planned: PlannedDate, was: str) -> Iterator[str]:
        if "time" in planned.own:
            yield "Stays at the day and time that it was moved to"
        elif was:
            yield f"Moves from {was}"
        if "resources" in planned.own:
            yield f"Keeps {self._names.joined(planned.slot.resources) or 'no room'}"
        if "title" in planned.own:
            yield f"Keeps its title, “{planned.slot.title}”"


def _clock_change(slot: Slot, zone: ZoneInfo) -> list[str]:
    near = (slot.start - timedelta(hours=1), slot.end + timedelta(hours=1))
    before, after = (instant.astimezone(zone).utcoffset() or timedelta() for instant in near)
    return [] if before == after else [f"The clocks go {'forward' if after > before else 'back'} about then"]
