"""The occurrences of bookings of Timetabler's resources, as owners."""

from collections.abc import Iterable

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat

from apps.booking.models import Occurrence, Status
from apps.booking.queries import mirrored_allocations
from apps.core.models import Scope
from timetabler_bridge.references import OccurrenceRef, occurrence_of

OCCURRENCE_AS_OWNER = Concat(
    Value(OccurrenceRef.prefix), "booking__key", Value("/"), "day", output_field=TextField()
)


def timetabled_occurrences(scope: Scope) -> QuerySet[Occurrence]:
    return Occurrence.objects.filter(booking__scope=scope, booking__shared=True).order_by()


def unmirrored_occurrences(scope: Scope) -> QuerySet[Occurrence]:
    """Select those that are confirmed, though Timetabler has forgotten them, as it may after a restore."""
    confirmed = timetabled_occurrences(scope).filter(status=Status.CONFIRMED).alias(owner=OCCURRENCE_AS_OWNER)
    return confirmed.exclude(Exists(mirrored_allocations(scope).filter(owner=OuterRef("owner"))))


def among(owners: Iterable[str]) -> Q:
    """Match these owners' occurrences, and perhaps other dates of the same bookings."""
    dates = [found for found in map(occurrence_of, owners) if found]
    return Q(booking__key__in={key for key, _ in dates}, day__in={day for _, day in dates})
