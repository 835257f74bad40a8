"""What waiting bookings ask for. They hold nothing, so the clash list and the free-room search ask here."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from django.db.models import QuerySet

from apps.booking.catalogue.queries import heirs_of
from apps.booking.imports.models import ImportedBooking, ImportedDate
from apps.booking.imports.series import BookingDate
from apps.core.models import Scope
from timetabler_bridge.periods import union
from timetabler_bridge.references import occurrence_owner
from timetabler_bridge.states import Period

State = ImportedBooking.State


class WaitingAllocation(NamedTuple):
    """Its owner is the occurrence that it will become."""

    owner: str
    resource: str
    start: datetime
    end: datetime


def waiting_bookings(scope: Scope) -> QuerySet[ImportedBooking]:
    return ImportedBooking.objects.filter(scope=scope, state=State.WAITING).order_by("pk")


def waiting_allocations(
    scope: Scope, during: Period | None = None, *, shared_only: bool = False
) -> list[WaitingAllocation]:
    dates = ImportedDate.objects.filter(booking__scope=scope, booking__state=State.WAITING).order_by()
    if during:
        dates = dates.filter(start__lt=during.end, end__gt=during.start)
    if shared_only:
        dates = dates.filter(booking__shared=True)
    rows = list(dates.values_list("booking__key", "day", "start", "end", "resources"))
    current = after_merges(scope, {key for row in rows for key in row[-1]})
    return [
        WaitingAllocation(occurrence_owner(key, day), resource, start, end)
        for key, day, start, end, resources in rows
        for resource in current(tuple(resources))
    ]


def awaited_resources(scope: Scope, times: Sequence[Collection[Period]]) -> list[set[str]]:
    """Give, for each of some sets of periods, the resources that a waiting booking wants in them."""
    ever = union(period for periods in times for period in periods)
    rows = waiting_allocations(scope, Period(ever[0].start, ever[-1].end)) if ever else []
    return [
        {
            row.resource
            for row in rows
            if any(row.start < each.end and each.start < row.end for each in periods)
        }
        for periods in times
    ]


def dates_of(booking: ImportedBooking) -> list[BookingDate]:
    stored = list(booking.dates.all())
    current = after_merges(booking.scope, {key for each in stored for key in each.resources})
    return [
        BookingDate(each.start, each.end, each.day, each.title, current(tuple(each.resources)))
        for each in stored
    ]


def after_merges(scope: Scope, keys: Collection[str]) -> Callable[[tuple[str, ...]], tuple[str, ...]]:
    """Give a way to bring lists of these keys up to date. A room may be merged while its booking waits."""
    heirs = heirs_of(scope, keys)
    return cache(lambda listed: tuple(sorted({heirs.get(key, key) for key in listed})))
