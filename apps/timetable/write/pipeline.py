"""The one transaction in which the timetable changes: lock, receipt, fence, store, capture.

There are three kinds of write: a request for changes (`changes`), a repair (`reemission`, `reinstatement`),
and a booking's command (`booking_commands.handler`). Each says what it wants, and `commit` locks and stores.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from django.db import transaction

from apps.core.continuity import require_continuity
from apps.core.flags import lock_flags
from apps.core.models import Flags, Scope, Side
from apps.core.telemetry import metrics
from apps.core.telemetry.stopwatch import Stopwatch
from apps.outbox.capture import Head, capture, lock_aggregates, next_member
from apps.timetable.models import Receipt, ReservationReceipt
from apps.timetable.storage import store_states
from timetabler_bridge.states import Key, State
from timetabler_bridge.wire import Member

States = Mapping[Key, State | None]


@dataclass(kw_only=True)
class Write(ABC):
    """One try at a write. Each method runs inside `commit`'s transaction, and refuses by raising."""

    scope: Scope
    origin: str
    request_id: str
    causation_id: str | None = None
    source: str = ""  # The import that any new activities come from.
    alone: bool = False  # No other write may run beside it.
    mends_a_restore: bool = False
    receipt: Receipt | None = field(default=None, init=False)  # A command has only its reservation's.

    @abstractmethod
    def admit(self, flags: Flags) -> Collection[Key] | None:
        """Check the mode and claim the request id. Return the aggregates to lock, or None for a repeat."""

    @abstractmethod
    def plan(self, heads: Mapping[Key, Head]) -> States:
        """Return the final states to store and emit. If there are none, nothing changes."""

    @abstractmethod
    def fence(self, flags: Flags, states: States, members: Sequence[Member]) -> ReservationReceipt | None:
        """Check the write against its reservation, if it needs one, and return that one's new receipt."""

    def commit(self) -> str:
        """Run the write, and say what came of it: `applied`, `no_op` or `repeat`."""
        scope, waiting = self.scope, Stopwatch()
        with transaction.atomic(durable=True):
            with waiting:
                flags = lock_flags(scope, Side.TIMETABLER, exclusive=self.alone)
            if (keys := self.admit(flags)) is None:
                return "repeat"
            if not self.mends_a_restore:
                require_continuity(scope, Side.TIMETABLER)
            with waiting:
                heads = lock_aggregates(scope, Side.TIMETABLER, keys)
            if not (states := self.plan(heads)):
                return "no_op"
            members = [next_member(key, heads, state) for key, state in states.items()]
            reserved = self.fence(flags, states, members)
            store_states(scope, states, source=self.source)
            sequence = None
            if flags.capture:
                sequence = capture(
                    scope=scope,
                    flags=flags,
                    members=members,
                    origin=self.origin,
                    request_id=self.request_id,
                    causation_id=self.causation_id,
                    reservation_id=reserved.reservation_id if reserved else None,
                    waiting=waiting,
                ).sequence
            if reserved:
                reserved.source_sequence = sequence
                reserved.save(update_fields=["source_sequence"])
            if receipt := self.receipt:
                receipt.outcome, receipt.source_sequence = Receipt.Outcome.APPLIED, sequence
                receipt.lock_wait_ms = waiting.milliseconds
                receipt.save(update_fields=["outcome", "source_sequence", "lock_wait_ms"])
        metrics.LOCK_WAIT.labels(scope.key, Side.TIMETABLER).observe(waiting.seconds)
        return "applied"
