"""Timetabler's half of each cutover and rollback step. Resource Booking asks for these through the port."""

import uuid

from apps.core.audit import Operator
from apps.core.errors import NotAllowedNow
from apps.core.flags import set_mode
from apps.core.models import Mode, Scope, Side
from apps.core.ports import authority
from apps.timetable.booking_commands.consumer import command_runner
from apps.timetable.engine.responses import response_runner
from apps.timetable.models import Activity, Location, Origin
from apps.timetable.write.changes import apply_changes
from timetabler_bridge.changes import ActivityChange, Change, ChangeRequest, LocationChange
from timetabler_bridge.ports import CANARY, Backlog
from timetabler_bridge.references import OccurrenceRef
from timetabler_bridge.states import LocationState


def change_mode(*, scope: Scope, mode: str, by: Operator) -> None:
    """Timetabler stops reserving only once Resource Booking has given up booking its resources."""
    if mode == Mode.MIRROR_ONLY and authority().status(scope.key).mode != Mode.MIRROR_ONLY:
        raise NotAllowedNow("Resource Booking must be mirror-only before Timetabler is.")
    set_mode(scope=scope, side=Side.TIMETABLER, mode=mode, by=by)


def backlog_of(scope: Scope) -> Backlog:
    return Backlog(command_runner.waiting(scope).count(), response_runner.waiting(scope).count())


def set_canary(*, scope: Scope, present: bool, by: Operator) -> None:
    """Make the room that cutover tries its bookings in, or remove it with whatever they left there."""
    if Location.objects.filter(scope=scope, key=CANARY).exists() == present:
        return
    changes: list[Change] = [LocationChange(CANARY, LocationState("Cutover canary") if present else None)]
    in_the_room = Activity.objects.filter(scope=scope, locations__contains=[CANARY])
    left = in_the_room.filter(key__startswith=str(OccurrenceRef(CANARY)))
    changes += [ActivityChange(key, None) for key in left.values_list("key", flat=True)]
    request = ChangeRequest(f"{CANARY}-{uuid.uuid4()}", changes)
    apply_changes(scope=scope, request=request, origin=Origin.ADMIN, actor=by.name)
