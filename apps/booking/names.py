"""What a sentence about a booking calls its resources, and what is in its way."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from django.utils.html import format_html

from apps.booking.models import Resource
from apps.core.models import Scope
from timetabler_bridge.claims import OccupancyRow
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.references import OccurrenceRef, occurrence_of

# Gives the titles of those owners that the reader may see. A title may be safe HTML, such as a link.
Titles = Callable[[Collection[str]], Mapping[str, str]]


class ResourceNames(dict[str, str]):
    """Names by key. A resource that is gone has only its id left."""

    @classmethod
    def of(cls, scope: Scope, keys: Iterable[str]) -> "ResourceNames":
        return cls(Resource.objects.filter(scope=scope, key__in=set(keys)).values_list("key", "name"))

    def __missing__(self, key: str) -> str:
        return f"{key.partition(':')[2]} (no longer listed)"

    def joined(self, keys: Iterable[str]) -> str:
        return ", ".join(self[key] for key in keys)


def holders_in_words(
    scope: Scope, key: str, rows: Sequence[OccupancyRow], titles: Titles
) -> dict[OccupancyRow, str]:
    """Say of each row in the way of the booking `key` who has what and when, as safe HTML."""
    names, known = (
        ResourceNames.of(scope, (row.resource for row in rows)),
        titles({row.owner for row in rows}),
    )

    def holder(owner: str) -> str:
        if (occurrence := occurrence_of(owner)) and occurrence[0] == key:
            return "Another date of this booking"
        return known.get(owner) or ("Another booking" if OccurrenceRef.matches(owner) else "Teaching")

    return {
        row: format_html(
            "{} has {}, {}",
            holder(row.owner),
            names[row.resource],
            period_in_words(row.start, row.end, scope.zone),
        )
        for row in rows
    }
