"""A timetabling system that changes its term every day, and what its exports mean, without the importer."""

import csv
import io
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

from tests.imports.files import LONDON

DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
HEADINGS = ["Name", "Room", "Staff", "Day", "Weeks", "Start", "Duration", "Taught with"]
OPTIONS = ("--separator", ";", "--map", "share_key=Taught with")
TUTORS = [f"Tutor {number}" for number in range(1, 6)]


class Slot(NamedTuple):
    resource: str
    start: datetime
    end: datetime

    def meets(self, other):
        return self.resource == other.resource and self.start < other.end and other.start < self.end


class Lesson(NamedTuple):
    name: str
    rooms: tuple
    staff: tuple
    days: tuple
    weeks: tuple
    start: str
    minutes: int
    share_key: str = ""

    @classmethod
    def of(cls, activity):
        weeks, days, start, minutes = map(activity.pattern.get, ("weeks", "days", "start", "minutes"))
        lists = map(tuple, (activity.locations, activity.staff, days, weeks))
        return cls(activity.name, *lists, start, minutes, activity.share_key or "")

    def in_place_of(self, other):
        return self._replace(**{name: getattr(other, name) for name in self._fields[1:7] if name != "staff"})

    def slots(self, monday):
        resources = [*(f"location:{room}" for room in self.rooms), *(f"staff:{each}" for each in self.staff)]
        days = [
            monday + timedelta(7 * (week - 1) + DAYS.index(day)) for week in self.weeks for day in self.days
        ]
        starts = [
            datetime.combine(day, time.fromisoformat(self.start), LONDON).astimezone(UTC) for day in days
        ]
        length = timedelta(minutes=self.minutes)
        return frozenset(Slot(resource, start, start + length) for resource in resources for start in starts)


class Timetabling:
    """It knows nothing of bookings, and does not check its own work."""

    def __init__(self, lessons, random):
        self.lessons, self.random, self.added = list(lessons), random, 0
        self.rooms = sorted({room for lesson in lessons for room in lesson.rooms})

    def export(self):
        """Give the file, in a new order and with no ids, and its lessons by their place in it."""
        self.random.shuffle(self.lessons)
        self.lessons = list(dict.fromkeys(self.lessons))
        output = io.StringIO()
        writer = csv.writer(output)
        writer.writerow(HEADINGS)
        for name, rooms, staff, days, weeks, start, minutes, share_key in self.lessons:
            lists = ";".join(rooms), ";".join(staff), " ".join(days), ",".join(map(str, weeks))
            writer.writerow([name, *lists, start, f"{minutes // 60}:{minutes % 60:02}", share_key])
        return output.getvalue(), {f"row {number}": each for number, each in enumerate(self.lessons, 2)}

    def work_a_day(self, booked):
        """`booked` has lessons that stand for the societies' bookings."""
        for change in (self.move, self.move, self.swap, self.chain, self.add, self.remove, self.hand_over):
            if self.random.random() < 0.7:
                change()
        if self.random.random() < 0.4:
            self._put(*self._pick(1), self.random.choice(self.lessons))
        if booked and self.random.random() < 0.7:
            self._put(*self._pick(1), self.random.choice(booked))

    def move(self, index=None):
        index = self._pick(1)[0] if index is None else index
        self._put(index, self.anywhere(self.lessons[index]))

    def swap(self):
        one, other = self._pick(2)
        was = self.lessons[one]
        self._put(one, self.lessons[other])
        self._put(other, was)

    def chain(self):
        first, second, third = self._pick(3)
        self._put(first, self.lessons[second])
        self._put(second, self.lessons[third])
        self.move(third)

    def add(self):
        self.added += 1
        model = self.random.choice(self.lessons)
        self.lessons.append(self.anywhere(model)._replace(name=f"Option {self.added}", share_key=""))

    def remove(self):
        del self.lessons[self._pick(1)[0]]

    def hand_over(self):
        [index] = self._pick(1)
        self.lessons[index] = self.lessons[index]._replace(staff=(self.random.choice(TUTORS),))

    def anywhere(self, lesson):
        room, day, hour = map(self.random.choice, (self.rooms, DAYS[:5], range(8, 19)))
        return lesson._replace(rooms=(room,), days=(day,), start=f"{hour:02}:00")

    def _pick(self, count):
        return self.random.sample(range(len(self.lessons)), count)

    def _put(self, index, other):
        self.lessons[index] = self.lessons[index].in_place_of(other)
