"""The adapter as `consume` runs it. One process serves every scope, so it leaves large work to a worker."""

from collections.abc import Sequence

from apps.adapter.inbox import ChangeSetRunner
from apps.adapter.tasks import drain_change_sets
from apps.core.models import Scope
from apps.core.task_dispatch import dispatch
from timetabler_bridge.wire import Envelope

LARGE_ROWS = 10_000  # They take a few tenths of a second to write.


class SharedRunner(ChangeSetRunner):
    """Parks a large change set, and all of its scope that follow, until the default worker has caught up.

    If Redis does not take the task, it applies them itself.
    """

    def __init__(self) -> None:
        self._handed_over: set[int] = set()

    def is_for_a_worker(self, scope: Scope, arrivals: Sequence[Envelope | str]) -> bool:
        if any(isinstance(each, Envelope) and _rows_in(each) > LARGE_ROWS for each in arrivals):
            self._handed_over.add(scope.pk)
        elif scope.pk in self._handed_over and not self.has_waiting(scope):
            self._handed_over.remove(scope.pk)
        return scope.pk in self._handed_over

    def after_parking(self, scope: Scope) -> None:
        if scope.pk not in self._handed_over:
            self.drain(scope)
        elif not dispatch(drain_change_sets, scope.pk):
            while self.drain(scope):  # Without Redis, no sweep would take the next turn.
                pass


def _rows_in(envelope: Envelope) -> int:
    """Estimate what a change set writes. A tombstone does not say how much it removes."""
    rows = 0
    for member in envelope.members:
        state = member.state or {}
        resources = len(state.get("locations", ())) + len(state.get("staff", ()))
        rows += max(max(resources, 1) * len(state.get("occurrences", ())), 5)
    return rows


receive_records = SharedRunner().receive
