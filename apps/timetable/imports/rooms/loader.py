"""Writing a checked room list, as one change set."""

import uuid

from apps.core.audit import Operator, audit
from apps.core.models import Flags, Side
from apps.timetable.imports.admission import check_resources, outdated
from apps.timetable.imports.clashes import conflicts_in_words
from apps.timetable.imports.comparison import Summary
from apps.timetable.imports.known_names import named_room, room_resolver, stored_rooms
from apps.timetable.imports.newcomers import quoted
from apps.timetable.imports.rooms.plans import RoomsPlan
from apps.timetable.models import Origin, Receipt
from apps.timetable.write.changes import apply_changes
from timetabler_bridge.changes import Change, ChangeRequest, LocationChange
from timetabler_bridge.parsers import printable
from timetabler_bridge.states import Key


def apply_rooms(*, plan: RoomsPlan, filename: str, by: Operator) -> Summary:
    """Write all of it or none. A room that has been made or edited since the plan refuses it."""
    if refusal := next(plan.refusals(), None):
        raise refusal
    scope, summary = plan.scope, plan.summary
    changes: list[Change] = [LocationChange(id, room) for id, room in plan.changed.items()]
    seen = {Key("location", id): room for id, room in plan.before.items()}

    def admit(flags: Flags, receipt: Receipt) -> None:
        check_resources(scope, changes, seen)
        _check_still_new(plan)
        counts = {"created": summary.created, "updated": summary.updated, "request_id": receipt.request_id}
        audit(scope, Side.TIMETABLER, "import.rooms", printable(filename), by=by, **counts)

    if changes:
        request = ChangeRequest(f"rooms-{uuid.uuid4()}", changes)
        with conflicts_in_words(scope):
            apply_changes(scope=scope, request=request, origin=Origin.IMPORT, actor=by.name, admit=admit)
    return summary


def _check_still_new(plan: RoomsPlan) -> None:
    """A row finds its room by its name and aliases too, so none of them may have come into use meanwhile."""
    stored = stored_rooms(plan.scope)
    recent = room_resolver({id: room for id, room in stored.items() if room != plan.before.get(id)})
    for id in plan.summary.new_rooms:
        for spelling in sorted(named_room(id, plan.changed[id]).spellings):
            if others := [each for each in recent.namesakes(spelling) if each.id != id]:
                raise outdated(f"The room {quoted(id)} may not be new: {quoted(others[0])} has been written")
