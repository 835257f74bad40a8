"""Many clients that create, move, swap and cancel from both sides, on too few rooms."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from random import Random

from timetabler_bridge.acceptance.changes import delete
from timetabler_bridge.acceptance.checker.facts import Document, Told
from timetabler_bridge.acceptance.client import STALL_SECONDS, answer
from timetabler_bridge.acceptance.errors import AcceptanceError
from timetabler_bridge.acceptance.phase2.actions import ROOMS, TUTORS, Slot, activity, begin, book, cancel
from timetabler_bridge.acceptance.runner import Run

OWNERS = 14  # On each side. With the slots below, about half of all requests meet another's claim.
DAYS, HALF_HOURS = 3, 8
RETRY_SECONDS = 0.5
TRICKLE_SECONDS = 8  # Between one client's requests, on average.
# `invalid` is an edit of a booking that has not reached Timetabler, and `not_found` a cancellation of none.
REFUSALS = ("resource_conflict", "stale_version", "authority_unavailable", "busy", "invalid", "not_found")

Operation = Callable[[Random], Told]


class Traffic:
    """Clients share what they have learned and take no lock, so they also race for the same owners."""

    rooms: Sequence[str] = ROOMS
    refusals: Sequence[str] = REFUSALS

    def __init__(self, run: Run) -> None:
        self._run = run
        self._client, self._base = begin(run)
        self._names = (f"{run.step_id}-{number}" for number in itertools.count()).__next__
        self._lock = threading.Lock()
        self._activities = [self._name() for _ in range(OWNERS)]
        self._bookings = [self._name() for _ in range(OWNERS)]
        self._versions: Counter[str] = Counter()
        self._slots: dict[str, Slot] = {}
        self._counts: Counter[str] = Counter()
        self.operations = 0
        self.stopped = threading.Event()

    def clients(self, goal: int, until: Callable[[], bool] = lambda: True) -> list[Callable[[], None]]:
        """They go flat out until `goal` operations in all, and then trickle for as long as is wanted."""
        seed = f"{self._run.setting('seed')}/{self._run.step_id}"
        numbers = range(self._run.setting("clients"))
        return [partial(self._work, Random(f"{seed}/{number}"), goal, until) for number in numbers]

    @property
    def accepted(self) -> int:
        return self._counts["accepted"]

    def has_reached(self, operations: int) -> bool:
        return self.operations >= operations

    def drive(self, workers: Sequence[Callable[[], None]]) -> float:
        """Run workers side by side, and return the seconds taken. A failure or interrupt stops all."""
        self.stopped.clear()
        started = time.monotonic()
        with ThreadPoolExecutor(len(workers)) as pool:
            try:
                finished, _ = wait([pool.submit(worker) for worker in workers], return_when=FIRST_EXCEPTION)
            finally:
                self.stopped.set()
        seconds = time.monotonic() - started
        self._run.note(operations=self.operations, **dict(sorted(self._counts.items())))
        for future in finished:
            future.result()
        return seconds

    def insist(self, send: Callable[[], Told]) -> Told:
        """Repeat a request, under the same id, until its outcome is known."""
        deadline = time.monotonic() + 2 * STALL_SECONDS
        while (told := send()).unknown:
            if time.monotonic() > deadline or self.stopped.wait(RETRY_SECONDS):
                raise AcceptanceError(f"{told.id} got no usable answer. The last was {answer(told)}.")
            with self._lock:
                self._counts["retries"] += 1
        return told

    def _weights(self) -> dict[Operation, float]:
        return {
            self._schedule: 6,
            self._swap: 2,
            self._unschedule: 2,
            self._edit: 1,
            self._book: 7,
            self._cancel: 2,
        }

    def _work(self, random: Random, goal: int, until: Callable[[], bool]) -> None:
        weights = self._weights()
        while not (self.stopped.is_set() or (self.has_reached(goal) and until())):
            if self.has_reached(goal) and random.random() > RETRY_SECONDS / TRICKLE_SECONDS:
                self.stopped.wait(RETRY_SECONDS)
                continue
            [operation] = random.choices(list(weights), list(weights.values()))
            self._count(operation(random))

    def _count(self, told: Told) -> None:
        code = told.reply.get("code")
        if not told.accepted and code not in self.refusals:
            raise AcceptanceError(f"{told.id} was refused with {answer(told)}.")
        side = "timetabler" if told.kind == "write" else "booking"
        tally = ["accepted", f"accepted_{side}"] if told.accepted else ["refused", f"refused_{code}"]
        with self._lock:
            self.operations += 1
            self._counts.update(tally)
        if code in ("authority_unavailable", "busy"):  # Or an outage would use up the operations.
            self.stopped.wait(RETRY_SECONDS)

    # Timetabler's users

    def _schedule(self, random: Random) -> Told:
        return self._place({random.choice(self._activities): self._slot(random)})

    def _swap(self, random: Random) -> Told:
        ids = random.sample(self._activities, 2)
        slots = [self._slots.get(id) or self._slot(random) for id in reversed(ids)]
        return self._place(dict(zip(ids, slots, strict=True)))

    def _unschedule(self, random: Random) -> Told:
        id = random.choice(self._activities)
        self._slots.pop(id, None)
        return self._write([delete("activity", id)])

    def _edit(self, random: Random) -> Told:
        """Move or delete the activity that a booking became."""
        id, slot = random.choice(self._bookings), self._slot(random)
        owner = self._slots.get(id, slot).owner(id)
        return self._write([delete("activity", owner) if random.random() < 0.25 else activity(owner, slot)])

    def _place(self, slots: dict[str, Slot]) -> Told:
        told = self._write([activity(id, slot) for id, slot in slots.items()])
        if told.accepted:
            self._slots |= slots
        return told

    def _write(self, changes: list[Document]) -> Told:
        return self.insist(partial(self._client.try_write, self._name(), changes))

    # Resource Booking's users

    def _book(self, random: Random) -> Told:
        id, slot = random.choice(self._bookings), self._slot(random)
        rrule = "FREQ=DAILY;COUNT=2" if random.random() < 0.15 else ""
        told = self._request(id, partial(book, self._client, id, slot, rrule=rrule))
        if told.accepted:
            self._slots[id] = slot
        return told

    def _cancel(self, random: Random) -> Told:
        place = random.randrange(OWNERS)
        id = self._bookings[place]
        told = self._request(id, partial(cancel, self._client, id))
        if random.random() < 0.3 and told.accepted:  # Otherwise it stays, and may be brought back.
            self._bookings[place] = self._name()
        return told

    def _request(self, id: str, send: Callable[..., Told]) -> Told:
        told = self.insist(partial(send, version=self._versions[id] + 1))
        learned = told.reply.get("version") or told.reply.get("current_version") or 0
        self._versions[id] = max(self._versions[id], learned)
        return told

    def _slot(self, random: Random) -> Slot:
        start = self._base.later(days=random.randrange(DAYS), minutes=30 * random.randrange(HALF_HOURS)).start
        return Slot(
            start, random.choice(self.rooms), (random.choice(TUTORS),) if random.random() < 0.25 else ()
        )

    def _name(self) -> str:
        with self._lock:
            return self._names()
