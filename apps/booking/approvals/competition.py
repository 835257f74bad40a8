"""A request's dates as an approver is shown them, each with what competes for its time and rooms."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from django.template.defaultfilters import pluralize

from apps.booking.aggregate import BookingAggregate
from apps.booking.approvals.decisions import has_begun, why_outdated
from apps.booking.approvals.models import ApprovalRequest, RequestedDate
from apps.booking.approvals.queries import requested_between
from apps.booking.blockages import Blockage, blockages
from apps.booking.catalogue.queries import floor_plan
from apps.booking.models import Booking
from apps.booking.names import ResourceNames, Titles, holders_in_words
from apps.booking.rules.rulebook import Rulebook
from apps.booking.slots import Slot, Wanted
from apps.core.dates_in_words import period_in_words
from timetabler_bridge.references import LocalRef

MAX_RIVALS_A_DATE = 5


class DateLine(NamedTuple):
    """`standing` is `free`, `contested`, `blocked`, `begun` or `dropped`. A note may be safe HTML."""

    when: str
    rooms: str
    standing: str
    notes: list[str]


class Competition:
    """This is advice, as of now. The reader sees the `titles` of owners, and those of `readable` requests."""

    def __init__(self, request: ApprovalRequest, titles: Titles, readable: Collection[int]) -> None:
        self.request, self.scope, self._readable = request, request.scope, readable
        self._floor, self._rulebook = floor_plan(self.scope), Rulebook(self.scope)
        wanted: Wanted = {each.was: None for each in request.requested if each.was}
        wanted |= {each.day: each.after for each in request.requested}
        booking = request.booking or Booking(shared=not LocalRef.matches(request.rooms[0]))
        self._blocked = blockages(self.scope, self._floor, BookingAggregate(booking), wanted)
        rows = [row for each in self._blocked.values() for row in each.conflicts]
        self._holders = holders_in_words(self.scope, request.key, rows, titles)
        near = requested_between(self.scope, request.start, request.end, self._floor.rivals(*request.rooms))
        self._others = [(other, slot) for other, slot in near if other.key != request.key]
        slots = [slot for each in request.requested for slot in (each.before, each.after) if slot]
        slots += [slot for _, slot in self._others]
        self._names = ResourceNames.of(self.scope, (key for slot in slots for key in slot.resources))
        self.lines = [self._line(each) for each in request.requested]
        self.counts = Counter(line.standing for line in self.lines)
        self.outdated = why_outdated(request)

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

    def _line(self, date: RequestedDate) -> DateLine:
        if not date.after:
            assert date.before, "A date that held nothing, and is to hold nothing, is in no request."
            return DateLine(self._when(date.before), self._rooms(date.before), "dropped", ["It is given up"])
        event = date.after.during(date.margins.inside(date.after.period))
        blockage, rivals = self._blocked.get(date.day, Blockage()), list(self._rivals(date.after))
        notes = [f"With set-up and clear-down: {self._when(date.after)}"] if event != date.after else []
        if date.before:
            notes.append(f"In place of {self._rooms(date.before)}, {self._when(date.before)}")
        notes += [self._holders[row] for row in blockage.conflicts]
        notes += [closure.in_words(self.scope.zone) for closure in blockage.closures]
        notes += rivals[:MAX_RIVALS_A_DATE]
        if more := len(rivals[MAX_RIVALS_A_DATE:]):
            notes.append(f"Other requests for this time: {more} more")
        standing = "blocked" if date.day in self._blocked else "contested" if rivals else "free"
        return DateLine(
            self._when(event),
            self._rooms(event),
            "begun" if has_begun(self._rulebook, date) else standing,
            notes,
        )

    def _rivals(self, ours: Slot) -> Iterator[str]:
        rooms = self._floor.rivals(*ours.resources)
        for other, slot in self._others:
            if slot.start < ours.end and ours.start < slot.end and rooms.intersection(slot.resources):
                who = f"“{other.title}”" if other.pk in self._readable else "Another request"
                order = "earlier" if other.pk < self.request.pk else "later"
                yield f"{who}, made {order}, asks for {self._rooms(slot)}, {self._when(slot)}"

    def _when(self, slot: Slot) -> str:
        return period_in_words(slot.start, slot.end, self.scope.zone)

    def _rooms(self, slot: Slot) -> str:
        return self._names.joined(slot.resources) or "no room"
