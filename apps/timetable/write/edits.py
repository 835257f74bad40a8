"""A change to one room, person or term, from a form that may be out of date or sent twice."""

from apps.core.audit import Operator, audit
from apps.core.edits import EditedSince, fingerprint
from apps.core.errors import Invalid
from apps.core.models import Flags, Scope, Side
from apps.outbox.capture import lock_aggregates
from apps.timetable.models import Origin, Receipt
from apps.timetable.storage import load_states
from apps.timetable.write.changes import apply_changes
from timetabler_bridge.changes import Change, ChangeRequest
from timetabler_bridge.wire import digest


def request_id_of(form_id: str, typed: object) -> str:
    """A form that is sent twice is one request. Sent again with other values, it is another."""
    return f"admin-{digest([form_id, typed])[:32]}"


def edit_entity(*, scope: Scope, change: Change, seen: str, form_id: str, by: Operator) -> Receipt:
    """Apply a change only if its subject still has the fingerprint `seen`, which is empty for a new one."""

    def admit(_: Flags, receipt: Receipt) -> None:
        if receipt.outcome == Receipt.Outcome.APPLIED:
            return  # A repeat.
        lock_aggregates(scope, Side.TIMETABLER, [change.key])
        before = load_states(scope, [change.key]).get(change.key)
        if fingerprint(before) != seen:
            raise EditedSince() if seen or not before else Invalid("id", f"{before.name} has this id already")
        action = "delete" if change.state is None else "edit" if seen else "create"
        was, now = (getattr(state, "archived", False) for state in (before, change.state))
        if action == "edit" and bool(was) != bool(now):
            action = "archive" if now else "unarchive"
        audit(
            scope,
            Side.TIMETABLER,
            f"{change.key.type}.{action}",
            change.id,
            by=by,
            request_id=receipt.request_id,
        )

    request = ChangeRequest(request_id_of(form_id, change if change.state else None), [change])
    return apply_changes(scope=scope, request=request, origin=Origin.ADMIN, actor=by.name, admit=admit)
