"""A change to the catalogue that is worked out from what is stored, under the lock that it commits with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from apps.core.audit import Operator, audit
from apps.core.errors import NotFound
from apps.core.models import Flags, Scope, Side
from apps.timetable.models import Origin, Receipt
from apps.timetable.storage import load_states
from apps.timetable.write.changes import ChangesWrite, commit_changes
from apps.timetable.write.pipeline import States
from apps.timetable.write.plan import RequestedState
from timetabler_bridge.states import Key, State
from timetabler_bridge.wire import Member, digest


def change_catalogue(
    scope: Scope,
    action: str,
    subject: str,
    derive: Callable[[], States],
    *,
    form_id: str,
    by: Operator,
    **details: object,
) -> Receipt:
    """Write what `derive` gives, and audit it. A form that is sent twice is one request."""
    request = digest([form_id, action, subject, details])
    write = CatalogueWrite(
        scope=scope,
        origin=Origin.ADMIN,
        request_id=f"admin-{request[:32]}",
        request_hash=request,
        actor=by.name,
        alone=True,
        wanted={},
        on_admit=None,
        derive=derive,
        report=lambda: audit(scope, Side.TIMETABLER, action, subject, by=by, **details),
    )
    return commit_changes(write)


def existing_states(scope: Scope, keys: list[Key]) -> dict[Key, State]:
    states = load_states(scope, keys)
    if missing := [key for key in keys if key not in states]:
        raise NotFound(f"There is no {missing[0]}.")
    return states


@dataclass(kw_only=True)
class CatalogueWrite(ChangesWrite):
    derive: Callable[[], States]
    report: Callable[[], None]

    def requested(self) -> Mapping[Key, RequestedState]:
        return {key: RequestedState(str(key), state) for key, state in self.derive().items()}

    def check_closures(self, changed: States) -> None:
        """No activity takes new time here. One that a merge moves stays in the same real room."""

    def record(self, flags: Flags, members: Mapping[Key, Member]) -> None:
        self.report()
        super().record(flags, members)
