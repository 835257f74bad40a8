"""Finding what a program's write would clear, of what the console or an import last wrote."""

from collections.abc import Mapping

from apps.core.cleared_fields import cleared_fields
from apps.core.models import Scope, Side
from apps.outbox.capture import Head
from apps.outbox.models import ChangeSet
from apps.timetable.models import Origin
from apps.timetable.storage import load_states
from apps.timetable.write.pipeline import States
from timetabler_bridge.states import RESOURCE_TYPES, Key

PROGRAMS = (Origin.API, Origin.ENGINE)


def cleared_entries(scope: Scope, changed: States, heads: Mapping[Key, Head]) -> dict[Key, list[str]]:
    """A program may clear what a program wrote, since that is how it reopens a room."""
    stored = load_states(scope, (key for key in changed if key.type in RESOURCE_TYPES))
    cleared = {
        key: fields for key, state in stored.items() if (fields := cleared_fields(state, changed[key]))
    }
    if not cleared:
        return {}
    last = ChangeSet.objects.filter(
        scope=scope, side=Side.TIMETABLER, sequence__in=[heads[key].sequence for key in cleared]
    )
    by_people = set(last.exclude(origin__in=PROGRAMS).values_list("sequence", flat=True))
    return {key: fields for key, fields in cleared.items() if heads[key].sequence in by_people}
