"""One day of some rooms, as stretches of time that are free, taken or closed."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

from django.contrib.auth.models import User
from django.urls import reverse

from apps.booking.approvals.queries import requested_between
from apps.booking.models import Resource
from apps.booking.obstacles import Enquiry
from apps.booking.occupancy.blocks import times_on
from apps.booking.occupancy.clocks import clock_change, hours_of, whole_day
from apps.booking.occupancy.day import MAX_ALLOCATIONS
from apps.booking.occupancy.diaries import Diaries, Entry
from apps.booking.rooms import FreeRoom, RoomSearch
from apps.booking.rules.offers import REFUSALS
from apps.booking.rules.rulebook import Rulebook
from apps.booking.self_service.links import new_booking_path
from apps.booking.self_service.titles import visible_owners
from apps.core.models import Scope
from timetabler_bridge.periods import difference
from timetabler_bridge.states import Period

USUAL_LENGTH = timedelta(hours=1)  # What a free stretch's link asks for.
STEP = timedelta(minutes=15)  # Today's free time begins at the last multiple of this.
USUAL_HOURS = range(8, 22)  # The bar is at least this long.
HOURS_BETWEEN_MARKS = 2
GAPS_A_QUERY = 500  # Each is a column, of which PostgreSQL allows 1,664.
WORDS = {
    "free": "Free",
    "booked": "Booked",
    "claimed": "At least partly booked",
    "requested": "Requested",
    "closed": "Closed",
}
SHUT = "It is not open to bookings on this day."


class Stretch(NamedTuple):
    """`left` and `width` are percentages of the bar."""

    times: str
    kind: str
    words: str
    address: str
    left: str
    width: str


class Row(NamedTuple):
    room: FreeRoom
    remark: str
    stretches: list[Stretch]


class DayPlan:
    """It takes the same few queries for any number of rooms."""

    def __init__(self, user: User, scope: Scope, rooms: Sequence[Resource], day: date) -> None:
        self._scope, self._day, self._rulebook = scope, whole_day(day, scope.zone), Rulebook(scope)
        search, keys = RoomSearch(scope), [room.key for room in rooms]
        diaries = Diaries(scope, search.plan, keys, self._day, MAX_ALLOCATIONS)
        entries = {key: diaries.of(key) for key in keys}
        gaps = {key: self._gaps(key, entries[key]) for key in keys}
        # A hold, or a change that is still on its way, is in no diary yet.
        periods = sorted({gap for own in gaps.values() for gap in own})
        taken: dict[Period, set[str]] = {}
        for first in range(0, len(periods), GAPS_A_QUERY):
            some = periods[first : first + GAPS_A_QUERY]
            taken.update(zip(some, search.blocked([Enquiry([each]) for each in some]), strict=True))
        for key, own in gaps.items():
            entries[key] += (
                Entry(gap.start, gap.end, "claimed" if key in taken[gap] else "free") for gap in own
            )
        asked = requested_between(scope, self._day.start, self._day.end, search.plan.overlapping(*keys))
        for _, slot in asked:
            for key in search.plan.overlapping(*slot.resources) & entries.keys():
                entries[key].append(Entry(slot.start, slot.end, "requested"))
        everything = [entry for own in entries.values() for entry in own]
        self._owners = visible_owners(user, scope, (entry.owner for entry in everything if entry.owner))
        self._fit_bar(hours_of(day, scope.zone), [entry for entry in everything if entry.kind != "closed"])
        self.clock_change, self.complete = clock_change(self._day), not diaries.cut_at
        self.rows = [self._row(room, sorted(set(entries[room.key]))) for room in search.describe(rooms)]

    def _gaps(self, key: str, entries: Sequence[Entry]) -> list[Period]:
        now = self._scope.now()
        gone = Period(self._day.start, now - (now - self._day.start) % STEP)
        taken = [Period(entry.start, entry.end) for entry in entries] + [gone] * (gone.end > gone.start)
        return difference(self._rulebook.open_times(key, self._day), taken)

    def _fit_bar(self, hours: Sequence[Period], entries: Sequence[Entry]) -> None:
        used = [
            n
            for n, hour in enumerate(hours)
            if any(e.start < hour.end and e.end > hour.start for e in entries)
        ]
        shown = hours[min(USUAL_HOURS[0], *used, len(hours)) : max(USUAL_HOURS[-1], *used, 0) + 1]
        self._bar = Period(shown[0].start, shown[-1].end)
        self.marks = [
            (f"{hour.start.astimezone(self._scope.zone):%H}", f"{self._along(hour.start):.1f}")
            for hour in shown[:-1:HOURS_BETWEEN_MARKS]
        ]

    def _along(self, instant: datetime) -> float:
        return min(max(100 * (instant - self._bar.start) / (self._bar.end - self._bar.start), 0), 100)

    def _row(self, room: FreeRoom, entries: Sequence[Entry]) -> Row:
        remarks, stretches = [REFUSALS[room.reason]] if room.reason else [], []
        if not (remarks or self._rulebook.open_times(room.key, self._day)):
            remarks.append(SHUT)
        for entry in entries:
            kind, words, address = self._seen(entry)
            if kind == "free" and room.bookable:
                wanted = self._rulebook.soonest(room.key, Period(entry.start, entry.end), USUAL_LENGTH, STEP)
                ruling = self._rulebook.rulings([room.key], [wanted])[room.key]
                address = "" if ruling.breach else new_booking_path(self._scope, room.key, wanted)
                remarks += (
                    [ruling.breach.words] if ruling.breach else ["Needs approval."] * ruling.needs_approval
                )
            left, times = (
                self._along(entry.start),
                times_on(self._day, entry._replace(event=None), self._scope.zone),
            )
            stretches.append(
                Stretch(times, kind, words, address, f"{left:.1f}", f"{self._along(entry.end) - left:.1f}")
            )
        return Row(room, " ".join(dict.fromkeys(remarks)), stretches)

    def _seen(self, entry: Entry) -> tuple[str, str, str]:
        """Give an entry's kind, its words and its page, as far as this user may know them."""
        where = f" (in {entry.elsewhere})" if entry.elsewhere else ""
        if not (owner := self._owners.get(entry.owner)):
            kind = entry.kind if entry.kind in WORDS else "booked"
            return kind, WORDS[kind] + where, ""
        if owner.booking:
            return "mine", f"{owner.title}{where} (yours)", reverse("book:booking", args=[owner.booking])
        return "teaching", owner.title + where, ""
