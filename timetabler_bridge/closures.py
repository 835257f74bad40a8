"""When rooms are closed and people are away. A closure is no claim: it refuses only new time."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from timetabler_bridge.dates_in_words import days_or_period_in_words
from timetabler_bridge.errors import BridgeError, Invalid
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.parsers import parse_instant
from timetabler_bridge.periods import difference, union
from timetabler_bridge.references import StaffRef
from timetabler_bridge.states import Closure, Period

MAX_CLOSURES_NAMED = 20


class ClosedTime(NamedTuple):
    """A closure, with the key and the name of the resource that has it."""

    start: datetime
    end: datetime
    resource: str
    name: str
    reason: str

    @classmethod
    def of(cls, resource: str, name: str, closure: Closure) -> "ClosedTime":
        """The reason for an absence may be private, so only the person's own page gives it."""
        period = closure.period
        return cls(
            period.start, period.end, resource, name, "" if StaffRef.matches(resource) else closure.reason
        )

    @property
    def period(self) -> Period:
        return Period(self.start, self.end)

    def in_words(self, zone: ZoneInfo) -> str:
        state = "away" if StaffRef.matches(self.resource) else "closed"
        return f"{self.name} is {state}, {days_or_period_in_words(self.period, zone)}"


class Use(NamedTuple):
    """Some resources, each for each of some periods."""

    resources: Collection[str]
    periods: Collection[Period]


class ResourceClosed(BridgeError):
    """A room is closed, or a person is away, for some of that time."""

    code = "resource_closed"

    def __init__(self, entered: Iterable[ClosedTime], zone: ZoneInfo) -> None:
        self.closures = sorted(set(entered))[:MAX_CLOSURES_NAMED]
        rows = [{"resource": each.resource, "start": each.start, "end": each.end} for each in self.closures]
        super().__init__(f"{self.closures[0].in_words(zone)}.", closures=rows)


class Closures:
    """The closures of some resources, seen through their floor plan."""

    def __init__(self, plan: FloorPlan, times: Iterable[ClosedTime]) -> None:
        self.plan = plan
        by_resource: dict[str, list[ClosedTime]] = {}
        for each in times:
            by_resource.setdefault(each.resource, []).append(each)
        self.by_resource: Mapping[str, Sequence[ClosedTime]] = by_resource

    def __bool__(self) -> bool:
        return bool(self.by_resource)

    def blocking(self, key: str) -> list[ClosedTime]:
        """List a resource's own closures and those of the rooms that it overlaps, in order of start."""
        return sorted(
            each for other in self.plan.overlapping(key) for each in self.by_resource.get(other, ())
        )

    def entered(self, wanted: Use, held: Collection[Use] = ()) -> list[ClosedTime]:
        """List the closures in which `wanted` takes time that its owner has not `held` already."""
        plan, entered = self.plan, []
        for key in plan.overlapping(*wanted.resources) & self.by_resource.keys():
            floor = plan.footprint(key) & plan.footprint(*wanted.resources)
            kept = (
                period for use in held if floor <= plan.footprint(*use.resources) for period in use.periods
            )
            entered += closures_during(difference(wanted.periods, kept), self.by_resource[key])
        return entered


def closures_during(periods: Iterable[Period], closures: Iterable[ClosedTime]) -> list[ClosedTime]:
    """Keep the closures that overlap any of some periods."""
    times = union(periods)
    ends = [period.end for period in times]
    nexts = ((each, bisect_right(ends, each.start)) for each in closures)
    return [each for each, index in nexts if index < len(times) and times[index].start < each.end]


def read_closure(closure: Closure, zone: ZoneInfo, prefix: str = "") -> Closure:
    """Check a closure as it was asked for, and give it as a state has it, in UTC."""
    start, end = (
        parse_instant(closure.start, zone, f"{prefix}start"),
        parse_instant(closure.end, zone, f"{prefix}end"),
    )
    if end <= start:
        raise Invalid(f"{prefix}end", "Must be after the start")
    return Closure(f"{start:%Y-%m-%dT%H:%M:%SZ}", f"{end:%Y-%m-%dT%H:%M:%SZ}", closure.reason)
