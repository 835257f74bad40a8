"""Our own resources that share a name with one of Timetabler's rooms. To the ledger they are two rooms."""

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone
from msgspec import Struct

from apps.booking.catalogue.queries import resolver
from apps.booking.models import Allocation, Resource
from apps.core.alerts import raise_alert, resolve_alert
from apps.core.models import Alert, Scope, Side
from timetabler_bridge.references import LocalRef, LocationRef

LOOKALIKE_ALERT = "room_listed_twice"
EXPLANATION = (
    "One of Resource Booking's own resources has the id, name or alias of one of Timetabler's rooms. "
    "If they are one real room, it can be booked twice."
)


class Lookalike(Struct, frozen=True, order=True):
    own: str
    mirrored: str

    def __str__(self) -> str:
        return f"{self.own} and {self.mirrored}"


def find_lookalikes(scope: Scope) -> list[Lookalike]:
    """List the pairs that resolve alike. An archived resource counts until its last booking has ended."""
    ahead = Allocation.objects.filter(scope=scope, resource=OuterRef("key"), end__gt=timezone.now())
    in_use = Resource.objects.filter(Q(archived=False) | Exists(ahead), scope=scope)
    own = resolver(in_use.filter(key__startswith=LocalRef.prefix)).known
    if not own:
        return []
    rooms = resolver(in_use.filter(key__startswith=LocationRef.prefix))
    spellings = ((key, spelling) for key, named in own.items() for spelling in named.spellings)
    return sorted(
        {Lookalike(key, room.id) for key, spelling in spellings for room in rooms.candidates(spelling)}
    )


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
