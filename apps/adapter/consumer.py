"""The adapter as `consume` runs it. One process serves every scope, so it leaves large work to a worker."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from apps.adapter.inbox import ChangeSetRunner
from apps.adapter.projection import rows_in
from apps.adapter.tasks import drain_change_sets
from apps.core.models import Scope
from apps.core.task_dispatch import dispatch
from timetabler_bridge.kafka import Record
from timetabler_bridge.wire import Envelope, Ordinal

LARGE_ROWS = 10_000  # They take a few tenths of a second to write.
LARGE_BYTES = 512 * 1024  # Even checking more would keep the other scopes waiting.


class Place(msgspec.Struct):
    source_sequence: Ordinal


class SharedRunner(ChangeSetRunner):
    """Parks a large change set, and all of its scope that follow, until the default worker has caught up.

    If Redis does not take the task, it applies them itself.
    """

    def __init__(self) -> None:
        self._handed_over: set[int] = set()

    def open_fresh(self, scope: Scope, batch: Sequence[Record]) -> list[Envelope | str] | None:
        if scope.pk in self._handed_over and self.has_waiting(scope):
            return None
        self._handed_over.add(scope.pk)
        if any(len(record.value) > LARGE_BYTES for record in batch):
            return None
        arrivals = super().open_fresh(scope, batch) or []
        if any(isinstance(each, Envelope) and _rows_in(each) > LARGE_ROWS for each in arrivals):
            return None
        self._handed_over.remove(scope.pk)
        return arrivals

    def sequence_of(self, scope: Scope, record: Record) -> int | None:
        """Take a large record's word for its place in the order. The worker checks it in its turn."""
        if len(record.value) > LARGE_BYTES:
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                return msgspec.json.decode(record.value, type=Place).source_sequence
        return super().sequence_of(scope, record)

    def after_parking(self, scope: Scope) -> None:
        if scope.pk not in self._handed_over:
            self.drain(scope)
        elif not dispatch(drain_change_sets, scope.pk):
            while self.drain(scope):  # Without Redis, no sweep would take the next turn.
                pass


def _rows_in(envelope: Envelope) -> int:
    """Estimate what a change set writes. A tombstone does not say how much it removes."""
    return sum(max(rows_in(member), 5) for member in envelope.members)


receive_records = SharedRunner().receive
