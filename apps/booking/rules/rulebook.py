"""A scope's rules, read once and then asked about any number of rooms and times."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from apps.booking.aggregate import DISPLACED, BookingAggregate
from apps.booking.catalogue.queries import floor_plan
from apps.booking.models import Resource
from apps.booking.names import ResourceNames
from apps.booking.rooms import ROOMS
from apps.booking.rules.hours import shut_times
from apps.booking.rules.limits import (
    STANDARD,
    LaterDates,
    LeadTime,
    Limit,
    Longest,
    OpeningHours,
    Taking,
    limits_of,
)
from apps.booking.rules.models import RoomGroup
from apps.booking.slots import Slot
from apps.core.errors import BridgeError
from apps.core.models import Scope
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.floor_plans import FloorPlan, sibling
from timetabler_bridge.periods import difference
from timetabler_bridge.resolver import normalised
from timetabler_bridge.states import Period

PAST, ROOMS_ONLY = "past", "rooms_only"
JUST_BEGUN = timedelta(minutes=15)  # So that somebody at the door at 14:05 can book from 14:00.


class Breach(NamedTuple):
    """A rule that a room would break at a time. `words` name the rule, its group and its limit."""

    rule: str
    words: str
    room: str
    period: Period
    group: RoomGroup | None = None


class Ruling(NamedTuple):
    """What the rules say of a room at some times, or of one date of a booking."""

    breach: Breach | None = None
    approving: frozenset[RoomGroup] = frozenset()  # Each of these groups must approve.
    new_from: datetime | None = None  # When the time that is newly taken begins, if any is.

    @property
    def needs_approval(self) -> bool:
        return bool(self.approving)


class RuleBroken(BridgeError):
    """The booking breaks a rule for self-service."""

    code = "rule_broken"

    def __init__(self, scope: Scope, breaches: Mapping[date, Breach]) -> None:
        first, others = breaches[min(breaches)], len(breaches) - 1
        name = ResourceNames.of(scope, [first.room])[first.room]
        when = period_in_words(first.period.start, first.period.end, scope.zone)
        more = f" {others} other {'date breaks' if others == 1 else 'dates break'} a rule too." * bool(others)
        super().__init__(
            f"{name} cannot be booked for {when}. {first.words}{more}",
            rule=first.rule,
            group=first.group and first.group.pk,
            dates=sorted(breaches),
        )


class Rulebook:
    """It takes at most three queries. A room is bound by every group with which it shares some floor."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.now = scope, scope.now()

    def rulings(self, rooms: Iterable[str], periods: Collection[Period]) -> dict[str, Ruling]:
        """Judge a new booking of each room for all of some times, set-up and clear-down included."""
        takings = [Taking(each, [each], self.now, self.scope.zone) for each in sorted(periods)]
        alike: dict[object, Breach | None] = {}  # Rooms in the same groups get the same answer.
        rulings = {}
        for room in rooms:
            kind = (room in self._rooms, *self.groups_of(room))
            if kind not in alike:
                alike[kind] = next(
                    (each for taking in takings for each in self._breaches(room, taking)), None
                )
            breach = alike[kind]
            rulings[room] = Ruling(breach and breach._replace(room=room), self.approving([room]))
        return rulings

    def judge(
        self, aggregate: BookingAggregate | None, dates: Iterable[tuple[date, Slot | None, Slot | None]]
    ) -> dict[date, Ruling]:
        """Rule on some days, each with what it holds and what it is to hold. Refuse if any breaks a rule."""
        rulings = {
            day: self.ruling_on(after, before or self._still_owed(aggregate, day))
            for day, before, after in dates
            if after
        }
        if breaches := {day: ruling.breach for day, ruling in rulings.items() if ruling.breach}:
            raise RuleBroken(self.scope, breaches)
        return rulings

    def ruling_on(self, slot: Slot, held: Slot | None) -> Ruling:
        """Judge one date of a booking. Time that it holds already in a room breaks no rule."""
        kept = self._floor.footprint(*held.resources) if held else set()
        takings = {
            room: Taking(slot.period, new, self.now, self.scope.zone)
            for room in slot.resources
            if (new := difference([slot.period], [held.period] if held and room in kept else []))
        }
        breaches = (each for room, taking in takings.items() for each in self._breaches(room, taking))
        new_from = min((taking.new[0].start for taking in takings.values()), default=None)
        return Ruling(next(breaches, None), self.approving(takings), new_from)

    def in_words(self, room: str) -> list[str]:
        """Give a sentence for each rule that binds a room today."""
        today = self.scope.day_of(self.now)
        sentences = [
            f"{limit.in_words()}."
            for _, limit in self._limits(room)
            if not (isinstance(limit, LaterDates) and limit.open_on <= today)
        ]
        if approving := sorted(group.name for group in self.approving([room])):
            sentences.append(f"A booking needs approval ({', '.join(approving)}).")
        return list(dict.fromkeys(sentences))

    def open_times(self, room: str, window: Period) -> list[Period]:
        """Give the parts of a window that are within a room's opening hours."""
        hours = (limit.hours for _, limit in self._limits(room) if isinstance(limit, OpeningHours))
        return difference(
            [window], (shut for each in hours for shut in shut_times(each, window, self.scope.zone))
        )

    def soonest(self, room: str, free: Period, length: timedelta, step: timedelta) -> Period:
        """Give the first part of some free time that has the notice and the length which a room asks for.

        If none of it has the notice, give its beginning.
        """
        start = free.start
        for _, limit in self._limits(room):
            if isinstance(limit, Longest):
                length = min(length, timedelta(minutes=limit.minutes))
            elif isinstance(limit, LeadTime):
                due = (
                    self.now + timedelta(hours=limit.hours) + step
                )  # There must be time to fill the form in.
                start = max(start, due + (free.start - due) % step)
        start = start if start < free.end else free.start
        return Period(start, min(free.end, start + length))

    def groups_of(self, room: str) -> list[RoomGroup]:
        return self._groups_by_room.get(room, [])

    def approving(self, rooms: Iterable[str]) -> frozenset[RoomGroup]:
        return frozenset(group for room in rooms for group in self.groups_of(room) if group.needs_approval)

    def bound_by(self, group: RoomGroup) -> set[str]:
        """Give the rooms that share floor with those that a group names. A merged one goes by its heir."""
        buildings = set(map(normalised, group.buildings))
        named = {key if key in self._rooms else self._heirs.get(key, "") for key in group.rooms}
        own = (key for key, (building, _) in self._rooms.items() if key in named or building in buildings)
        return self._floor.overlapping(*own)

    def _still_owed(self, aggregate: BookingAggregate | None, day: date) -> Slot | None:
        """A displaced date may have back the people and equipment that the office gave it."""
        if not (aggregate and (stored := aggregate.occurrences.get(day)) and stored.reason == DISPLACED):
            return None
        lost = aggregate.unheld(day)
        return replace(lost, resources=[key for key in lost.resources if key not in self._rooms])

    def _breaches(self, room: str, taking: Taking) -> Iterator[Breach]:
        if room not in self._rooms:
            words = "Only rooms can be booked here. Ask the booking office for people and equipment."
            yield Breach(ROOMS_ONLY, words, room, taking.whole)
        if taking.new[0].start < self.now - JUST_BEGUN:
            yield Breach(PAST, "Time that has passed cannot be booked.", room, taking.whole)
        for group, limit in self._limits(room):
            if not limit.allows(taking):
                source = f"a rule of {group.name}" if group else "a standard rule"
                words = f"{limit.in_words()} (“{limit.label}”, {source})."
                yield Breach(limit.rule, words, room, taking.whole, group)

    def _limits(self, room: str) -> list[tuple[RoomGroup | None, Limit]]:
        own = [(group, limit) for group in self.groups_of(room) for limit in limits_of(group)]
        rules = {limit.rule for _, limit in own}
        limits = [*own, *((None, limit) for limit in STANDARD if limit.rule not in rules)]
        # A booking that is far too long is also out of hours, but its length is what must change.
        return sorted(limits, key=lambda each: isinstance(each[1], OpeningHours))

    @cached_property
    def _groups_by_room(self) -> dict[str, list[RoomGroup]]:
        groups = defaultdict(list)
        for group in RoomGroup.objects.filter(scope=self.scope).order_by("name"):
            for room in self.bound_by(group):
                groups[room].append(group)
        return groups

    @cached_property
    def _floor(self) -> FloorPlan:
        return floor_plan(self.scope)

    @cached_property
    def _rooms(self) -> dict[str, tuple[str, list[str]]]:
        rows = Resource.objects.filter(ROOMS, scope=self.scope).values_list("key", "building", "aliases")
        return {key: (normalised(building), aliases) for key, building, aliases in rows}

    @cached_property
    def _heirs(self) -> dict[str, str]:
        return {sibling(key, alias): key for key, (_, aliases) in self._rooms.items() for alias in aliases}
