"""Closing rooms and marking people away. What lies in a closure stays, so nothing can stand in its way."""

from collections.abc import Collection

from apps.core.audit import Operator
from apps.core.models import Scope
from apps.timetable.catalogue.write import change_catalogue, existing_states
from apps.timetable.models import Receipt
from apps.timetable.write.pipeline import States
from timetabler_bridge.closures import read_closure
from timetabler_bridge.resource_states import with_closure
from timetabler_bridge.states import Closure, Key, ResourceState
from timetabler_bridge.wire import digest


def add_closure(
    *, scope: Scope, keys: Collection[Key], closure: Closure, form_id: str, by: Operator
) -> Receipt:
    """Give each of some rooms or people a closure, all in one change set."""
    return _set_closure(scope, sorted(keys), closure, form_id, by, present=True)


def remove_closure(
    *, scope: Scope, keys: Collection[Key], closure: Closure, form_id: str, by: Operator
) -> Receipt:
    """Take a closure from those of some rooms or people that have it."""
    return _set_closure(scope, sorted(keys), closure, form_id, by, present=False)


def _set_closure(
    scope: Scope, keys: list[Key], closure: Closure, form_id: str, by: Operator, *, present: bool
) -> Receipt:
    closure = read_closure(closure, scope.zone)

    def derive() -> States:
        return {
            key: with_closure(state, closure, present=present)
            for key, state in existing_states(scope, keys).items()
            if isinstance(state, ResourceState)
        }

    action, names = "closure.add" if present else "closure.remove", list(map(str, keys))
    subject = names[0] if len(names) == 1 else f"{len(names)} resources"
    # The reason tells one request from another, but that of an absence may be private, so it is not audited.
    form_id = digest([form_id, closure.reason])
    details = {"resources": names, "start": closure.start, "end": closure.end}
    return change_catalogue(scope, action, subject, derive, form_id=form_id, by=by, **details)
