"""Traffic that also uses divisible rooms, changes their parts, and closes and reopens rooms and tutors."""

import threading
import time
from random import Random

from timetabler_bridge.acceptance.changes import put
from timetabler_bridge.acceptance.checker.facts import Document, Told
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.phase2.actions import ROOMS, STAGE, TUTORS, WHOLES
from timetabler_bridge.acceptance.phase2.outages import RECOVERY_SECONDS
from timetabler_bridge.acceptance.phase2.traffic import REFUSALS, Operation, Traffic
from timetabler_bridge.acceptance.runner import Run

FLOOR_CHANGES = PARTS_CHANGED, CLOSURES_ADDED, CLOSURES_REMOVED = (
    "parts_changed",
    "closures_added",
    "closures_removed",
)
# What each room's parts may become. No clash can keep the hall from its first two, however full it is.
LAYOUTS = {
    "west-wing": [("room-1",), WHOLES["west-wing"]],
    "east-wing": [("room-3",), WHOLES["east-wing"]],
    "hall": [("room-3",), ("room-3", STAGE), WHOLES["hall"], ("east-wing", "room-4")],
}
MOST_CLOSURES = 4  # With many more, most requests would be refused before they met a claim.


class FloorTraffic(Traffic):
    """A write gives a room's whole state, so the clients take turns to change the floor."""

    rooms = (*ROOMS, *WHOLES)
    refusals = (*REFUSALS, "resource_closed")

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._turn = threading.RLock()
        self._parts: dict[str, tuple[str, ...]] = dict(WHOLES)
        self._closures: list[tuple[str, Document]] = []

    @property
    def rare_changes(self) -> dict[str, int]:
        """Count those of each kind that have made a change set."""
        with self._lock:
            return {name: self._counts[name] for name in self._rare_changes()}

    def make_each_rare_change(self) -> None:
        """Try each kind until it is applied, so that a short run does not depend on its random choices."""
        random = Random(f"{self._run.setting('seed')}/{self._run.step_id}/floor")
        before = self.rare_changes
        for name, operation in self._rare_changes().items():
            deadline = time.monotonic() + RECOVERY_SECONDS
            while self.rare_changes[name] == before[name] and not self.stopped.is_set():
                if time.monotonic() > deadline:
                    raise AcceptanceError(f"{name} did not rise in {RECOVERY_SECONDS} s of trying.")
                self._count(operation(random))

    def _rare_changes(self) -> dict[str, Operation]:
        return dict(zip(FLOOR_CHANGES, (self._redivide, self._close, self._reopen), strict=True))

    def _tally(self, name: str, count: int) -> None:
        with self._lock:
            self._counts[name] += count

    def _weights(self) -> dict[Operation, float]:
        return super()._weights() | {self._redivide: 1, self._close: 0.5, self._reopen: 0.5}

    def _redivide(self, random: Random) -> Told:
        id, pick = random.choice(list(LAYOUTS)), random.random()
        with self._turn:
            others = [parts for parts in LAYOUTS[id] if parts != self._parts[id]]
            parts = self._parts | {id: others[int(pick * len(others))]}
            return self._change(PARTS_CHANGED, id, parts, self._closures)

    def _close(self, random: Random) -> Told:
        id = random.choice((*self.rooms, *TUTORS))
        closure = self._slot(random).period | {"reason": self._name()}
        with self._turn:
            if len(self._closures) == MOST_CLOSURES:
                return self._reopen(random)
            return self._change(CLOSURES_ADDED, id, self._parts, [*self._closures, (id, closure)])

    def _reopen(self, random: Random) -> Told:
        with self._turn:
            if not self._closures:
                return self._close(random)
            (id, _), *others = self._closures
            return self._change(CLOSURES_REMOVED, id, self._parts, others)

    def _change(
        self, name: str, id: str, parts: dict[str, tuple[str, ...]], closures: list[tuple[str, Document]]
    ) -> Told:
        own = [closure for closed, closure in closures if closed == id]
        if id in TUTORS:
            told = self._write([put("staff", id, closures=own)])
        else:
            told = self._write([put("location", id, parts=list(parts.get(id, ())), closures=own)])
        if told.accepted:
            self._parts, self._closures = parts, closures
            self._tally(name, told.reply["source_sequence"] is not None)
        return told
