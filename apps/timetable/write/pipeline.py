"""The one transaction in which the timetable changes: lock, receipt, fence, store, capture.

There are three kinds of write: a request for changes (`changes`), a repair (`reemission`, `reinstatement`),
and bookings' commands (`booking_commands.write`). Each says what it wants, and `commit` locks and stores.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from django.db import transaction

from apps.core.continuity import require_continuity
from apps.core.flags import lock_flags
from apps.core.models import Flags, Scope, Side
from apps.core.telemetry import metrics
from apps.core.telemetry.stopwatch import Stopwatch
from apps.outbox.capture import Head, capture, lock_aggregates, next_member
from apps.timetable.storage import store_states
from apps.timetable.write.changed_dates import classes_of
from timetabler_bridge.states import Key, State
from timetabler_bridge.wire import Member

States = Mapping[Key, State | None]


class Unlocked(Exception):
    """Rolls back a write whose plan reaches aggregates that it could not know of before it had its locks."""

    def __init__(self, keys: Collection[Key]) -> None:
        super().__init__()
        self.keys = keys


@dataclass(kw_only=True)
class Write(ABC):
    """One try at a write. Each method runs inside `commit`'s transaction, and refuses by raising."""

    scope: Scope
    origin: str
    source: str = ""  # The import that any new activities come from.
    alone: bool = False  # No other write may run beside it.
    mends_a_restore: bool = False
    waiting: Stopwatch = field(default_factory=Stopwatch, init=False)  # For locks.

    @abstractmethod
    def admit(self, flags: Flags) -> Collection[Key] | None:
        """Check the mode and claim the request id. Return the aggregates to lock, or None for a repeat."""

    @abstractmethod
    def plan(self, heads: Mapping[Key, Head]) -> States:
        """Return the final states to store and emit. If there are none, nothing changes.

        If one of them is not locked, or the class of a changed date, the write starts again and locks it.
        """

    @abstractmethod
    def fence(self, flags: Flags, states: States, members: Mapping[Key, Member]) -> None:
        """Check the write against its reservation, if it needs one, and claim that one's receipt."""

    @abstractmethod
    def record(self, flags: Flags, members: Mapping[Key, Member]) -> None:
        """`capture` the members, and complete the receipts with their sequence."""

    def capture(self, flags: Flags, members: Collection[Member], **ids: str | None) -> int | None:
        """Make a change set of members, unless capture is off, and give its sequence."""
        if not flags.capture:
            return None
        return capture(
            scope=self.scope,
            flags=flags,
            members=list(members),
            origin=self.origin,
            waiting=self.waiting,
            **ids,
        ).sequence

    def commit(self) -> str:
        """Run the write, and say what came of it: `applied`, `no_op` or `repeat`."""
        reached: set[Key] = set()
        while True:
            try:
                return self._commit(reached)
            except Unlocked as unlocked:
                # Locking them where we stood would break the sorted order that keeps writers from deadlock.
                reached.update(unlocked.keys)

    def _commit(self, reached: Collection[Key]) -> str:
        scope, waiting = self.scope, self.waiting
        with transaction.atomic(durable=True):
            with waiting:
                flags = lock_flags(scope, Side.TIMETABLER, exclusive=self.alone)
            if (keys := self.admit(flags)) is None:
                return "repeat"
            if not self.mends_a_restore:
                require_continuity(scope, Side.TIMETABLER)
            with waiting:
                heads = lock_aggregates(scope, Side.TIMETABLER, [*keys, *reached])
            if not (states := self.plan(heads)):
                return "no_op"
            if unlocked := (states.keys() | classes_of(states.values())) - heads.keys():
                raise Unlocked(unlocked)
            members = {key: next_member(key, heads, state) for key, state in states.items()}
            self.fence(flags, states, members)
            store_states(scope, states, source=self.source)
            self.record(flags, members)
        metrics.LOCK_WAIT.labels(scope.key, Side.TIMETABLER).observe(waiting.seconds)
        return "applied"
