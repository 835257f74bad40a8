"""Writing a checked room list, as one change set."""

import uuid

from apps.core.audit import Operator, audit
from apps.core.models import Flags, Side
from apps.timetable.imports.admission import check_resources
from apps.timetable.imports.clashes import conflicts_in_words
from apps.timetable.imports.comparison import Summary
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
        counts = {"created": summary.created, "updated": summary.updated, "request_id": receipt.request_id}
        audit(scope, Side.TIMETABLER, "import.rooms", printable(filename), by=by, **counts)

    if changes:
        request = ChangeRequest(f"rooms-{uuid.uuid4()}", changes)
        with conflicts_in_words(scope):
            apply_changes(scope=scope, request=request, origin=Origin.IMPORT, actor=by.name, admit=admit)
    return summary
