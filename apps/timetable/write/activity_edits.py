"""One person's change to one activity, made from a form that may be out of date or sent twice."""

from apps.core.audit import Operator, audit
from apps.core.edits import EditedSince, fingerprint
from apps.core.errors import Invalid
from apps.core.models import Flags, Scope, Side
from apps.outbox.capture import lock_aggregates
from apps.timetable.models import Origin, Receipt
from apps.timetable.storage import load_states
from apps.timetable.write.changes import apply_changes
from timetabler_bridge.changes import ActivityChange, ChangeRequest
from timetabler_bridge.wire import digest


def request_id_of(form_id: str, typed: ActivityChange | None) -> str:
    """A form that is sent twice is one request. Sent again with other values, it is another."""
    return f"admin-{digest([form_id, typed])[:32]}"


def edit_activity(*, scope: Scope, change: ActivityChange, seen: str, form_id: str, by: Operator) -> Receipt:
    """Apply a change only if the activity still has the fingerprint `seen`, which is empty for a new one."""

    def admit(_: Flags, receipt: Receipt) -> None:
        if receipt.outcome == Receipt.Outcome.APPLIED:
            return  # A repeat.
        lock_aggregates(scope, Side.TIMETABLER, [change.key])
        if fingerprint(load_states(scope, [change.key]).get(change.key)) != seen:
            raise EditedSince() if seen else Invalid("id", "An activity has this id already")
        action = "delete" if change.state is None else "edit" if seen else "create"
        audit(scope, Side.TIMETABLER, f"activity.{action}", change.id, by=by, request_id=receipt.request_id)

    request = ChangeRequest(request_id_of(form_id, change if change.state else None), [change])
    return apply_changes(scope=scope, request=request, origin=Origin.ADMIN, actor=by.name, admit=admit)
