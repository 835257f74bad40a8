"""How often, and when last, each thing in a feed has changed, in a fixed number of queries."""

from collections.abc import Collection
from datetime import UTC, date, datetime
from typing import NamedTuple

from django.db.models import Count, Max, OuterRef, Q, Subquery
from django.db.models.functions import Greatest

from apps.booking.models import Booking, BookingRequest, Mirror, Resource
from apps.booking.owner_titles import activity_ids
from apps.core.models import Scope
from timetabler_bridge.references import ActivityRef, occurrence_of, occurrence_owner

# A resource has no version, so its closures count the seconds since this. They fit in 32 bits until 2088.
EPOCH = datetime(2020, 1, 1, tzinfo=UTC)


class Revision(NamedTuple):
    """`number` rises with every change. A single booking is `known_as` its first date, wherever it moves."""

    number: int
    changed_at: datetime
    known_as: str = ""
    is_leaving: bool = False  # A single booking is on its way from this date to another.


def revisions_of(scope: Scope, owners: Collection[str]) -> dict[str, Revision]:
    mirrors = Mirror.objects.filter(
        scope=scope, aggregate_type="activity", aggregate_id__in=activity_ids(owners)
    )
    revisions = {
        str(ActivityRef(id)): Revision(version, changed_at)
        for id, version, changed_at in mirrors.values_list("aggregate_id", "version", "changed_at")
    }
    dates = [found for found in map(occurrence_of, owners) if found]
    bookings = _histories(scope, {key for key, _ in dates})
    for key, day in dates:
        if history := bookings.get(key):
            revisions[occurrence_owner(key, day)] = history.revision(key, day)
    return revisions


def revision_of_closures(scope: Scope, keys: Collection[str]) -> Revision:
    newest = Resource.objects.filter(scope=scope, key__in=keys).aggregate(at=Max("changed_at"))["at"] or EPOCH
    return Revision(max(int((newest - EPOCH).total_seconds()), 0), newest)


class _History(NamedTuple):
    version: int
    rrule: str
    open_requests: int
    changed_at: datetime
    first_days: dict[str, object] | None  # These two are a definition's dates, if it has only one.
    last_days: dict[str, object] | None

    def revision(self, key: str, day: date) -> Revision:
        # A request changes the feed twice: when it is taken, and when it is applied or turned down.
        revision = Revision(2 * self.version - self.open_requests, self.changed_at)
        if self.rrule or not self.last_days:
            return revision
        if str(day) not in self.last_days:
            return revision._replace(is_leaving=bool(self.open_requests))
        first = date.fromisoformat(min(self.first_days)) if self.first_days else day
        return revision._replace(known_as=occurrence_owner(key, first))


def _histories(scope: Scope, keys: Collection[str]) -> dict[str, _History]:
    outcomes = BookingRequest.Outcome
    singles = BookingRequest.objects.filter(booking=OuterRef("pk"), series__isnull=False, series__rrule="")
    days = singles.values("series__periods")
    bookings = Booking.objects.filter(scope=scope, key__in=keys).annotate(
        open_requests=Count("requests", filter=Q(requests__outcome=outcomes.PENDING)),
        changed_at=Greatest(Max("requests__created_at"), Max("requests__workflow__closed_at")),
        first_days=Subquery(days.order_by("version")[:1]),
        last_days=Subquery(
            days.filter(outcome__in=(outcomes.PENDING, outcomes.APPLIED)).order_by("-version")[:1]
        ),
    )
    return {key: _History(*rest) for key, *rest in bookings.values_list("key", *_History._fields)}
