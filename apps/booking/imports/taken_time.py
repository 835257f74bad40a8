"""All that stands in the way of some dates, loaded once, so that judging a date takes no query."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q

from apps.booking.catalogue.queries import closures_of, floor_plan
from apps.booking.imports.series import BookingDate
from apps.booking.imports.waiting import waiting_allocations
from apps.booking.names import ResourceNames
from apps.booking.owner_titles import owner_titles
from apps.booking.queries import allocations_between
from apps.core.errors import ResourceConflict
from apps.core.models import Mode, Scope
from apps.ledger.models import Claim
from timetabler_bridge.closures import ClosedTime, ResourceClosed, Use
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.references import ActivityRef, StaffRef
from timetabler_bridge.states import Period

SECONDS_A_DAY = 24 * 60 * 60


class Taker(NamedTuple):
    """Something that has a resource. An earlier row of the file has its words in place of an owner."""

    start: datetime
    end: datetime
    resource: str
    owner: str = ""
    words: str = ""

    @property
    def is_class(self) -> bool:
        return ActivityRef.matches(self.owner)


Obstacle = Taker | ClosedTime


def code_of(obstacle: Obstacle) -> str:
    return ResourceConflict.code if isinstance(obstacle, Taker) else ResourceClosed.code


def sentence(obstacle: Obstacle, words: str) -> str:
    return f"It clashes with {words}." if isinstance(obstacle, Taker) else f"{words}."


class TakenTime:
    def __init__(self, scope: Scope, mode: str, dates: Collection[BookingDate]) -> None:
        self.scope, self.plan = scope, floor_plan(scope)
        self._by_day: dict[tuple[str, int], list[Taker]] = defaultdict(list)
        keys = {key for each in dates for key in each.resources}
        self._closures = closures_of(scope, self.plan, keys)
        self._span = dates and Period(min(each.start for each in dates), max(each.end for each in dates))
        self._rivals = self.plan.rivals(*keys)
        if not self._span:
            return
        allocations = allocations_between(scope, self._span.start, self._span.end)
        for row in allocations.filter(resource__in=self._rivals).values_list(*Taker._fields[:4]).iterator():
            self.add(Taker(*row))
        # Confirmed claims run ahead of the mirror, but nothing keeps them up to date while mirror-only.
        claims = Claim.objects.filter(
            Q(hold__isnull=False) if mode == Mode.MIRROR_ONLY else Q(),
            resource__scope=scope,
            resource__key__in=self._rivals,
            during__overlap=(self._span.start, self._span.end),
        )
        for during, key, owner in claims.values_list("during", "resource__key", "owner").iterator():
            self.add(Taker(during.lower, during.upper, key, owner))

    def add_waiting(self) -> None:
        for owner, resource, start, end in waiting_allocations(self.scope, self._span) if self._span else ():
            self.add(Taker(start, end, resource, owner))

    def add(self, taker: Taker) -> None:
        for cell in self._cells([taker.resource], taker.start, taker.end):
            self._by_day[cell].append(taker)

    def in_the_way(self, each: BookingDate) -> list[Obstacle]:
        closed = self._closures.entered(Use(each.resources, [each.period])) if self._closures else []
        near = (self._by_day.get(cell, ()) for cell in self._cells(each.resources, each.start, each.end))
        takers = (taker for day in near for taker in day if taker.start < each.end and each.start < taker.end)
        return [*sorted(closed), *takers]

    def in_words(self, obstacles: Collection[Obstacle]) -> dict[Obstacle, str]:
        takers = [each for each in obstacles if isinstance(each, Taker)]
        titles = owner_titles(self.scope, {each.owner for each in takers if each.owner})
        names = ResourceNames.of(self.scope, (each.resource for each in takers))

        def words(each: Obstacle) -> str:
            when = period_in_words(each.start, each.end, self.scope.zone)
            if isinstance(each, ClosedTime):
                state = "away" if StaffRef.matches(each.resource) else "closed"
                return f"{each.name} is {state}{f' ({each.reason})' if each.reason else ''}, {when}"
            what = each.words
            if named := titles.get(each.owner):
                kind = "class" if each.is_class else "waiting booking" if named.waiting else "booking"
                what = f"the {kind} “{named.title}”"
            return f"{what}, which has {names.get(each.resource, each.resource)} on {when}"

        return {each: words(each) for each in obstacles}

    def _cells(self, keys: Sequence[str], start: datetime, end: datetime) -> Iterator[tuple[str, int]]:
        days = range(int(start.timestamp()) // SECONDS_A_DAY, int(end.timestamp()) // SECONDS_A_DAY + 1)
        for key in sorted(self.plan.footprint(*keys) - self.plan.non_exclusive):
            yield from ((key, day) for day in days)
