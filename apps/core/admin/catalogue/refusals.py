"""What was in the way of a refused change, by name."""

from collections.abc import Iterator
from zoneinfo import ZoneInfo

from apps.core.admin.names import Names
from apps.core.admin.names import with_names as with_names
from apps.core.errors import BridgeError, ResourceConflict
from timetabler_bridge.closures import ResourceClosed
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.references import OccurrenceRef

MAX_OBSTACLES_SHOWN = 5


def obstacles_of(error: BridgeError, zone: ZoneInfo, names: Names) -> Iterator[str]:
    """Say what was in the way, beyond what the refusal's own message says."""
    if isinstance(error, ResourceClosed):
        yield from (f"{each.in_words(zone)}." for each in error.closures[1:MAX_OBSTACLES_SHOWN])
        count = len(error.closures)
    elif isinstance(error, ResourceConflict):
        rows = error.rows
        shown, count = rows[:MAX_OBSTACLES_SHOWN], len(rows)
        known = names({name for row in shown for name in (row.owner, row.resource)})
        for row in shown:
            unknown = "A booking" if OccurrenceRef.matches(row.owner) else "An activity"
            owner = known.get(row.owner) or f"{unknown} that is being written"
            when = period_in_words(row.start, row.end, zone)
            yield f"{owner} has {known.get(row.resource, row.resource)}, {when}."
    else:
        return
    if count > MAX_OBSTACLES_SHOWN:
        yield "There is more."
