"""Traffic that also changes classes and series one date at a time, and lets teaching displace bookings."""

import itertools
from collections.abc import Sequence
from functools import partial
from random import Random
from typing import NamedTuple

from timetabler_bridge.acceptance.changes import delete, put, weekly
from timetabler_bridge.acceptance.checker.facts import Document, Told
from timetabler_bridge.acceptance.checker.model import DAYS as WEEKDAYS
from timetabler_bridge.acceptance.phase2.actions import ROOMS, Slot, activity, book, cancel
from timetabler_bridge.acceptance.phase2.floor_traffic import FloorTraffic
from timetabler_bridge.acceptance.phase2.traffic import DAYS, RETRY_SECONDS, Operation
from timetabler_bridge.acceptance.runner import Run

TEACHING_CHANGES = DATES_CHANGED, DATES_CANCELLED, DATES_RESTORED, DISPLACEMENTS = (
    "dates_changed",
    "dates_cancelled",
    "dates_restored",
    "displacements",
)
DISPLACING = 0.3  # The share of changes to a class that may displace.
QUIET_DAYS = 14  # From here on, no random slot falls.
TRIES_TO_DISPLACE = 20


class Course(NamedTuple):
    """A class that meets twice: on the same day of two weeks if it has a term, and else two days running."""

    id: str
    first: Slot
    term: str | None = None

    @property
    def slots(self) -> dict[str, Slot]:
        both = (self.first, self.first.later(days=7 if self.term else 1))
        return {str(slot.start.date()): slot for slot in both}

    def whole(self, skip: set[str]) -> Document:
        start = self.first.start
        times: Document = {"occurrences": [slot.period for slot in self.slots.values()]}
        if self.term:
            times = {
                "term": self.term,
                "pattern": weekly([1, 2], [WEEKDAYS[start.weekday()]], f"{start:%H:%M}"),
            }
        return put("activity", self.id, locations=[self.first.room], skip=sorted(skip), **times)

    def date_id(self, day: str) -> str:
        return f"{self.id}@{day}"

    def date(self, day: str, slot: Slot) -> Document:
        change = activity(self.date_id(day), slot)
        change["state"]["replaces"] = {"activity": self.id, "date": day}
        return change


class TeachingTraffic(FloorTraffic):
    """A client may not know of another's changed date, and so may undo it, as an outside program would."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._term = self._name()
        # The last meets where nothing else does, so that each kind of change can always be applied to it.
        days = (0, 1, DAYS - 1, QUIET_DAYS)
        self._courses = [
            Course(
                self._name(),
                self._base.later(days=day, hours=n)._replace(room=room),
                self._term if n % 2 else None,
            )
            for n, (day, room) in enumerate(zip(days, ROOMS, strict=True))
        ]
        self._skips: dict[str, set[str]] = {course.id: set() for course in self._courses}
        self._quiet_hours = itertools.count()

    def add_term(self) -> None:
        first_day = self._base.start.date()
        self._client.write(self._name(), [put("term", self._term, first_day=str(first_day), weeks=4)])

    def _rare_changes(self) -> dict[str, Operation]:
        operations = (self._change_date, self._cancel_date, self._restore_date, self._book_and_displace)
        return super()._rare_changes() | dict(zip(TEACHING_CHANGES, operations, strict=True))

    def _weights(self) -> dict[Operation, float]:
        return super()._weights() | {
            self._change_date: 1.5,
            self._move_changed_date: 0.5,
            self._cancel_date: 0.5,
            self._restore_date: 1,
            self._delete_class: 0.25,
            self._displace: 1.5,
            self._change_booked_date: 1,
        }

    # One date of a class

    def _change_date(self, random: Random) -> Told:
        course, day = self._some_date(random)
        skip, moved = self._skips[course.id] | {day}, course.date(day, self._slot(random))
        return self._rewrite(DATES_CHANGED, course, skip, [moved], random)

    def _move_changed_date(self, random: Random) -> Told:
        """Write the changed date alone, while others may be bringing the date back or deleting its class."""
        course, day = self._some_date(random)
        return self._teach([course.date(day, self._slot(random))], displace=random.random() < DISPLACING)

    def _cancel_date(self, random: Random) -> Told:
        course, day = self._some_date(random)
        skip, gone = self._skips[course.id] | {day}, delete("activity", course.date_id(day))
        return self._rewrite(DATES_CANCELLED, course, skip, [gone], random)

    def _restore_date(self, random: Random) -> Told:
        """Its changed date, if it has one, is left for Timetabler to delete."""
        course, day = self._some_date(random)
        if day not in (skip := self._skips[course.id]):
            return self._cancel_date(random)
        return self._rewrite(DATES_RESTORED, course, skip - {day}, [], random)

    def _delete_class(self, random: Random) -> Told:
        course = random.choice(self._courses)
        self._skips[course.id] = set()
        return self._write([delete("activity", course.id)])

    def _some_date(self, random: Random) -> tuple[Course, str]:
        course = random.choice(self._courses)
        return course, random.choice(list(course.slots))

    def _rewrite(
        self, name: str, course: Course, skip: set[str], more: Sequence[Document], random: Random
    ) -> Told:
        told = self._teach([course.whole(skip), *more], displace=random.random() < DISPLACING)
        if told.accepted:
            self._skips[course.id] = skip
            self._tally(name, told.reply["source_sequence"] is not None)
        return told

    # Displacement

    def _displace(self, random: Random) -> Told:
        """Aim at where a booking was last put. It may be confirmed, pending, moving or gone."""
        slot = self._slots.get(random.choice(self._bookings)) or self._slot(random)
        return self._teach([activity(random.choice(self._activities), slot)], displace=True)

    def _book_and_displace(self, random: Random) -> Told:
        """Book an hour that nobody else wants. It cannot be displaced until it has been confirmed."""
        id, slot = self._name(), self._base.later(days=2 * QUIET_DAYS, hours=next(self._quiet_hours))
        told = self._request(id, partial(book, self._client, id, slot))
        for _ in range(TRIES_TO_DISPLACE if told.accepted else 0):
            self._count(told)
            told = self._teach([activity(f"{id}-class", slot)], displace=True)
            if told.accepted or self.stopped.wait(RETRY_SECONDS):
                break
        return told

    def _teach(self, changes: list[Document], *, displace: bool) -> Told:
        told = self.insist(partial(self._client.try_write, self._name(), changes, displace=displace))
        self._tally(DISPLACEMENTS, len(told.reply.get("displaced", ())))
        return told

    # One date of a series

    def _change_booked_date(self, random: Random) -> Told:
        """Move or cancel a booking's first date. A move brings it back if it was displaced."""
        id, slot = random.choice(self._bookings), self._slot(random)
        day = str(self._slots.get(id, slot).start.date())
        if random.random() < 0.25:
            return self._request(id, partial(cancel, self._client, id, day=day))
        return self._request(id, partial(book, self._client, id, slot, day=day))
