"""How often, and when last, each thing in a feed has changed, in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, date, datetime
from typing import NamedTuple

from django.db.models import Count, Max, Q
from django.db.models.functions import Greatest

from apps.booking.aggregate import BookingAggregate
from apps.booking.models import Booking, BookingRequest, Mirror, Resource
from apps.booking.owner_titles import activity_ids
from apps.core.models import Scope
from timetabler_bridge.references import ActivityRef, occurrence_of, occurrence_owner

# A resource has no version, so its closures count the seconds since this. They fit in 32 bits until 2088.
EPOCH = datetime(2020, 1, 1, tzinfo=UTC)


class Revision(NamedTuple):
    """`number` rises with every change. A booking's date is `known_as` one owner, wherever it moves."""

    number: int
    changed_at: datetime
    known_as: str = ""
    is_leaving: bool = False  # It is on its way from this day to another, where it is shown already.


def revision_number(version: int, open_requests: int) -> int:
    """A request changes a calendar twice: when it is taken, and when it is applied or turned down."""
    return 2 * version - open_requests


def revisions_of(scope: Scope, owners: Collection[str]) -> dict[str, Revision]:
    mirrors = Mirror.objects.filter(
        scope=scope, aggregate_type="activity", aggregate_id__in=activity_ids(owners)
    )
    revisions = {
        str(ActivityRef(id)): Revision(version, changed_at)
        for id, version, changed_at in mirrors.values_list("aggregate_id", "version", "changed_at")
    }
    days = defaultdict(list)
    for key, day in filter(None, map(occurrence_of, owners)):
        days[key].append(day)
    return revisions | dict(_of_bookings(scope, days))


def revision_of_closures(scope: Scope, keys: Collection[str]) -> Revision:
    newest = Resource.objects.filter(scope=scope, key__in=keys).aggregate(at=Max("changed_at"))["at"] or EPOCH
    return Revision(max(int((newest - EPOCH).total_seconds()), 0), newest)


def _of_bookings(scope: Scope, days: Mapping[str, Collection[date]]) -> Iterator[tuple[str, Revision]]:
    bookings = Booking.objects.filter(scope=scope, key__in=days).annotate(
        open_requests=Count("requests", filter=Q(requests__outcome=BookingRequest.Outcome.PENDING)),
        revised_at=Greatest(Max("requests__created_at"), Max("requests__workflow__closed_at")),
    )
    changed = BookingAggregate.of_all(each for each in bookings if each.version > 1)
    aggregates = {each.booking.key: each for each in changed}
    for booking in bookings:
        revision = Revision(revision_number(booking.version, booking.open_requests), booking.revised_at)
        aggregate = aggregates.get(booking.key)
        identities, leaving = (aggregate.series.identities, _leaving(aggregate)) if aggregate else ({}, set())
        for day in days[booking.key]:
            owner = occurrence_owner(booking.key, day)
            known_as = owner.removesuffix(str(day)) + identities.get(day, str(day))
            yield owner, revision._replace(known_as=known_as, is_leaving=day in leaving)


def _leaving(aggregate: BookingAggregate) -> set[date]:
    identity, pending = aggregate.series.identity, aggregate.pending()
    arriving = {identity(day) for day, slot in pending.items() if slot}
    return {day for day, slot in pending.items() if not slot and identity(day) in arriving}
