"""A request's dates as an approver is shown them, each with what competes for its time and rooms."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from django.db.models import QuerySet
from django.template.defaultfilters import pluralize

from apps.booking.aggregate import BookingAggregate
from apps.booking.approvals.decisions import has_begun, why_outdated
from apps.booking.approvals.models import ApprovalRequest, RequestedDate
from apps.booking.approvals.queries import requested_between
from apps.booking.catalogue.queries import floor_plan
from apps.booking.models import Booking
from apps.booking.names import ResourceNames, Titles, holders_in_words
from apps.booking.planning.blockages import Blockage, blockages
from apps.booking.rules.rulebook import Rulebook
from apps.booking.slots import Slot, Wanted
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.references import LocalRef

MAX_RIVALS_A_DATE = 5

Rival = tuple[ApprovalRequest, Slot]


class DateLine(NamedTuple):
    """`standing` is `free`, `contested`, `blocked`, `begun` or `dropped`. A note may be safe HTML."""

    when: str
    rooms: str
    standing: str
    notes: list[str]


class Competition:
    """This is advice, as of now. The reader sees the `titles` of owners, and those of `readable` requests."""

    def __init__(self, request: ApprovalRequest, titles: Titles, readable: QuerySet[ApprovalRequest]) -> None:
        self.request, self.scope, self._titles, self._readable = request, request.scope, titles, readable
        floor, self._rulebook = floor_plan(self.scope), Rulebook(self.scope)
        wanted: Wanted = {each.was: None for each in request.requested if each.was}
        wanted |= {each.day: each.after for each in request.requested}
        booking = request.booking or Booking(shared=not LocalRef.matches(request.rooms[0]))
        self._blocked = blockages(self.scope, floor, BookingAggregate(booking), wanted)
        self._rivals = _rivals_of(request, floor)
        self.counts = Counter(map(self._standing, request.requested))
        self.outdated = why_outdated(request)

    @cached_property
    def lines(self) -> list[DateLine]:
        """A queue shows only the counts, so the words are made on demand."""
        scope, request = self.scope, self.request
        rows = [row for each in self._blocked.values() for row in each.conflicts]
        self._holders = holders_in_words(scope, request.key, rows, self._titles)
        self._titled = set(self._readable.values_list("pk", flat=True))
        slots = [slot for each in request.requested for slot in (each.before, each.after) if slot]
        slots += [slot for rivals in self._rivals.values() for _, slot in rivals]
        self._names = ResourceNames.of(scope, (key for slot in slots for key in slot.resources))
        return list(map(self._line, request.requested))

    @property
    def obstacle(self) -> str:
        """Say why approving would be refused now, if it would."""
        if self.outdated:
            return self.outdated
        has_free = self.counts["free"] or self.counts["contested"]
        if self.counts["blocked"] and not (self.request.skips_clashes and has_free):
            return "Some of its time is taken or closed now, so it cannot be approved until that is free."
        return ""

    @property
    def cautions(self) -> Iterator[str]:
        if count := self.counts["blocked"]:
            yield f"Approving leaves out what is not free, as was asked: {count} date{pluralize(count)}."
        if count := self.counts["begun"]:
            yield f"Approving leaves out what has begun: {count} date{pluralize(count)}."
        if self.counts["contested"]:
            yield "Another request wants some of the same time. Whichever is approved first gets it."

    def _standing(self, asked: RequestedDate) -> str:
        if not asked.after:
            return "dropped"
        if has_begun(self._rulebook, asked):
            return "begun"
        return "blocked" if asked.day in self._blocked else "contested" if self._rivals[asked.day] else "free"

    def _line(self, asked: RequestedDate) -> DateLine:
        if not asked.after:
            assert asked.before, "A date that held nothing, and is to hold nothing, is in no request."
            return DateLine(
                self._when(asked.before), self._rooms(asked.before), "dropped", ["It is given up"]
            )
        event = asked.margins.event_in(asked.after)
        blockage, rivals = self._blocked.get(asked.day, Blockage()), self._rivals[asked.day]
        notes = [f"With set-up and clear-down: {self._when(asked.after)}"] if event != asked.after else []
        if asked.before:
            notes.append(f"In place of {self._rooms(asked.before)}, {self._when(asked.before)}")
        notes += [self._holders[row] for row in blockage.conflicts]
        notes += [closure.in_words(self.scope.zone) for closure in blockage.closures]
        notes += [self._rival_in_words(*each) for each in rivals[:MAX_RIVALS_A_DATE]]
        if more := len(rivals[MAX_RIVALS_A_DATE:]):
            notes.append(f"Other requests for this time: {more} more")
        return DateLine(self._when(event), self._rooms(event), self._standing(asked), notes)

    def _rival_in_words(self, other: ApprovalRequest, slot: Slot) -> str:
        who = f"“{other.title}”" if other.pk in self._titled else "Another request"
        order = "earlier" if other.pk < self.request.pk else "later"
        return f"{who}, made {order}, asks for {self._rooms(slot)}, {self._when(slot)}"

    def _when(self, slot: Slot) -> str:
        return period_in_words(slot.start, slot.end, self.scope.zone)

    def _rooms(self, slot: Slot) -> str:
        return self._names.joined(slot.resources) or "no room"


def _rivals_of(request: ApprovalRequest, floor: FloorPlan) -> dict[date, list[Rival]]:
    """Find for each date the other requests that want some of its time and floor."""
    near = requested_between(request.scope, request.start, request.end, floor.rivals(*request.rooms))
    others = sorted((each for each in near if each[0].key != request.key), key=_start_of)
    longest = max((slot.end - slot.start for _, slot in others), default=timedelta())

    def rivals(ours: Slot) -> list[Rival]:
        first, last = (bisect_left(others, at, key=_start_of) for at in (ours.start - longest, ours.end))
        rooms, around = floor.rivals(*ours.resources), others[first:last]
        return [each for each in around if ours.start < each[1].end and rooms.intersection(each[1].resources)]

    return {each.day: rivals(each.after) for each in request.requested if each.after}


def _start_of(rival: Rival) -> datetime:
    return rival[1].start
