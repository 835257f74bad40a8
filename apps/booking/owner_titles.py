"""What people call the owners of allocations, in a fixed number of queries."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models.fields.json import KT

from apps.booking.imports.models import ImportedDate
from apps.booking.models import Mirror, Occurrence
from apps.booking.occurrences import among
from apps.core.models import Scope
from timetabler_bridge.references import ActivityRef, occurrence_of, occurrence_owner


class OwnerTitle(NamedTuple):
    title: str
    booking: int | None = None  # Primary keys. An owner has one of the three.
    mirror: int | None = None
    waiting: int | None = None


def activity_ids(owners: Iterable[str]) -> set[str]:
    return {activity.id for activity in map(ActivityRef.parse, owners) if activity}


def owner_titles(scope: Scope, owners: Iterable[str]) -> dict[str, OwnerTitle]:
    """Name each owner. One that is not known here yet, such as a hold's, goes by its id."""
    names = {owner: OwnerTitle(owner) for owner in owners}
    mirrors = Mirror.objects.filter(
        scope=scope, aggregate_type="activity", aggregate_id__in=activity_ids(names), state__isnull=False
    )
    # The text form, or an activity named 101 would come back as a number.
    for pk, id, title in mirrors.values_list("pk", "aggregate_id", KT("state__name")):
        names[str(ActivityRef(id))] = OwnerTitle(title, mirror=pk)
    occurrences = Occurrence.objects.filter(among(names), booking__scope=scope)
    columns = ("booking", "booking__key", "day", "title", "booking__title")
    for pk, key, day, title, series_title in occurrences.values_list(*columns):
        names[occurrence_owner(key, day)] = OwnerTitle(title or series_title, booking=pk)
    if unplaced := [owner for owner, named in names.items() if not named.booking and occurrence_of(owner)]:
        waiting = ImportedDate.objects.filter(among(unplaced), booking__scope=scope)
        for pk, key, day, title in waiting.values_list(*columns[:4]):
            names[occurrence_owner(key, day)] = OwnerTitle(title, waiting=pk)
    return names
