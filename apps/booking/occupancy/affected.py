"""The classes and bookings that lie in a closure or an absence. They stay there until someone moves them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Min, QuerySet
from django.db.models.expressions import RawSQL

from apps.booking.models import Allocation, Resource, Status
from apps.booking.obstacles import Enquiry, multirange
from apps.booking.rooms import MAX_OFFERS, ROOMS, FreeRoom, RoomSearch
from apps.core.models import Scope
from timetabler_bridge.closures import ClosedTime, Closures, closures_during
from timetabler_bridge.references import OccurrenceRef
from timetabler_bridge.states import LONGEST_OCCURRENCE, Period

MAX_DATES = 4  # Of one class, that are each offered rooms of their own.
MAX_OFFERS_A_DATE = 3
IN_A_CLOSURE = """
    SELECT a.id FROM unnest(%s::text[], %s::tstzmultirange[]) AS closed (resource, times)
    JOIN booking_allocation a ON a.scope_id = %s AND a.resource = closed.resource
        AND a.start >= lower(closed.times) - %s AND a.start < upper(closed.times)
        AND tstzrange(a.start, a."end") && closed.times
"""


def affected_among(scope: Scope, rows: QuerySet[Allocation], closures: Closures) -> QuerySet[Allocation]:
    """Keep the rows that overlap a closure of their resource, or of a room that shares some floor with it."""
    keys = list(closures.plan.overlapping(*closures.by_resource))
    if not keys:
        return rows.none()
    times = [multirange(each.period for each in closures.blocking(key)) for key in keys]
    return rows.filter(pk__in=RawSQL(IN_A_CLOSURE, [keys, times, scope.pk, LONGEST_OCCURRENCE]))


@dataclass
class Affected:
    """One owner's use of one resource, with those of its dates that lie in closures."""

    owner: str
    key: str
    resource: Resource | None
    dates: list[Period]
    closures: list[ClosedTime]
    pending: bool
    checked: list[Period]  # The dates on which an offered room is free.
    offers: list[FreeRoom] | None = None  # None if it is no room that is closed.
    date_offers: dict[Period, list[FreeRoom]] = field(default_factory=dict)  # To move one date of a class.


def affected_uses(rows: QuerySet[Allocation]) -> QuerySet[Any]:
    """Give each owner and resource among some affected rows once, the soonest first."""
    uses = rows.values_list("owner", "resource").annotate(first=Min("start"))
    return uses.order_by("first", "owner", "resource")


def describe_affected(
    search: RoomSearch, rows: QuerySet[Allocation], closures: Closures, uses: Sequence[tuple[str, str]]
) -> list[Affected]:
    """Say what some uses lie in and where they could go, in a fixed number of queries."""
    scope, owners = search.scope, {owner for owner, _ in uses}
    affected: dict[tuple[str, str], list[Allocation]] = defaultdict(list)
    for row in rows.filter(owner__in=owners, resource__in={key for _, key in uses}):
        affected[row.owner, row.resource].append(row)
    held = Allocation.objects.filter(scope=scope, owner__in=owners)
    every_date, every_resource = defaultdict(list), defaultdict(set)
    for owner, start, end in held.values_list("owner", "start", "end").order_by("start").distinct():
        every_date[owner].append(Period(start, end))
    for owner, key in held.values_list("owner", "resource").distinct():
        every_resource[owner].add(key)
    found = Resource.objects.filter(scope=scope, key__in={key for _, key in uses}).defer("closures")
    resources, rooms = {each.key: each for each in found}, {each.key: each for each in found.filter(ROOMS)}

    def describe(owner: str, key: str) -> Affected:
        dates = [Period(row.start, row.end) for row in affected[owner, key]]
        pending = affected[owner, key][0].status == Status.PENDING
        # A class has one set of rooms, so a move takes all its dates along, even those that are past.
        moving = dates if OccurrenceRef.matches(owner) else every_date[owner]
        entered = closures_during(dates, closures.blocking(key))
        return Affected(owner, key, resources.get(key), dates, entered, pending, moving)

    described = [describe(*use) for use in uses if use in affected]  # One may have moved meanwhile.
    moves: list[tuple[Affected, Period | None]] = []
    for each in (each for each in described if each.key in rooms):
        singly = each.dates[:MAX_DATES] if len(each.checked) > 1 else []
        moves += ((each, date) for date in (None, *singly))

    def enquiry(use: Affected, date: Period | None) -> Enquiry:
        """A date that moves takes along any other meeting that the class has that day."""
        periods = [at for at in use.checked if not date or scope.day_of(at.start) == scope.day_of(date.start)]
        return Enquiry(periods, every_resource[use.owner], use.owner)

    lost = [(rooms[each.key], enquiry(each, date)) for each, date in moves]
    for (each, date), free in zip(moves, search.instead_of(lost), strict=True):
        # Timetabler may use any of its rooms, and a booking only those that are open to it.
        usable = [room for room in free if room.bookable or not OccurrenceRef.matches(each.owner)]
        if date:
            each.date_offers[date] = usable[:MAX_OFFERS_A_DATE]
        else:
            each.offers = usable[:MAX_OFFERS]
    return described
