"""Two resources that seem to be one real room or person. To the ledger they are two."""

from collections.abc import Iterator

from django.db.models import Exists, OuterRef, Q, QuerySet
from msgspec import Struct

from apps.booking.catalogue.queries import resolver
from apps.booking.models import Allocation, Resource
from apps.core.alerts import raise_alert, resolve_alert
from apps.core.models import Alert, Scope, Side
from timetabler_bridge.floor_plans import sibling
from timetabler_bridge.references import LocalRef, LocationRef

LOOKALIKE_ALERT = "room_listed_twice"
EXPLANATION = "These two share an id, name or alias. If they are really one, it can be booked twice."


class Lookalike(Struct, frozen=True, order=True):
    one: str
    other: str

    def __str__(self) -> str:
        return f"{self.one} and {self.other}"


def find_lookalikes(scope: Scope) -> list[Lookalike]:
    """List the pairs. An archived resource counts until its last booking has ended."""
    ahead = Allocation.objects.filter(scope=scope, resource=OuterRef("key"), end__gt=scope.now())
    in_use = Resource.objects.filter(Q(archived=False) | Exists(ahead), scope=scope)
    return sorted({*_on_both_sides(in_use), *_merged_and_made_again(in_use)})


def _on_both_sides(resources: QuerySet[Resource]) -> Iterator[Lookalike]:
    """Pair each of our own resources with those of Timetabler's rooms that resolve alike."""
    if own := resolver(resources.filter(key__startswith=LocalRef.prefix)).known:
        rooms = resolver(resources.filter(key__startswith=LocationRef.prefix))
        for key, named in own.items():
            yield from (Lookalike(key, room.id) for text in named.spellings for room in rooms.namesakes(text))


def _merged_and_made_again(resources: QuerySet[Resource]) -> Iterator[Lookalike]:
    """Pair a resource with one whose id is its alias, as when a program sends a merged id again."""
    aliased = resources.exclude(aliases=[]).values_list("key", "aliases")
    pairs = [Lookalike(sibling(key, alias), key) for key, aliases in aliased for alias in aliases]
    existing = set(resources.filter(key__in=[pair.one for pair in pairs]).values_list("key", flat=True))
    return (pair for pair in pairs if pair.one in existing and pair.one != pair.other)


def report_lookalikes(scope: Scope) -> list[Lookalike]:
    """Keep one alert open for each pair, and none for any other."""
    pairs = {str(pair): pair for pair in find_lookalikes(scope)}
    alerts = Alert.objects.filter(scope=scope, side=Side.BOOKING, name=LOOKALIKE_ALERT, resolved_at=None)
    open_already = set(alerts.values_list("subject", flat=True))
    for subject in open_already - pairs.keys():
        resolve_alert(scope, Side.BOOKING, LOOKALIKE_ALERT, subject)
    for subject in sorted(pairs.keys() - open_already):
        raise_alert(scope, Side.BOOKING, LOOKALIKE_ALERT, subject, explanation=EXPLANATION)
    return list(pairs.values())
