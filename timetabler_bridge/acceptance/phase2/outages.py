"""The faults of the services and of the network. Each is seen to bite, and the product to recover unaided."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from timetabler_bridge.acceptance.byte_relay import Network, relaying_bytes
from timetabler_bridge.acceptance.client import wait_for
from timetabler_bridge.acceptance.errors import AcceptanceError, expect
from timetabler_bridge.acceptance.phase2.actions import admitted, begin, book
from timetabler_bridge.acceptance.phase2.traffic import Traffic
from timetabler_bridge.acceptance.replicas import await_in_sync, await_leader
from timetabler_bridge.acceptance.runner import Run
from timetabler_bridge.acceptance.target import Service

Proof = dict[str, int | str]
# Work that was handed out before an outage may still carry a booking through, but not one after another.
MOST_BOOKINGS_THROUGH = 3
RECOVERY_SECONDS = 300
POLL_SECONDS = 0.5


class Outages:
    """Each method brings about one fault while the traffic runs, and returns what it saw."""

    def __init__(self, run: Run, traffic: Traffic) -> None:
        self._run, self._target, self._traffic = run, run.target, traffic
        self.ports = threading.Lock()  # Held during a port fault, and by an outage that must meet none.
        self._client, base = begin(run)
        self._free_slots = (base.later(days=120, hours=number) for number in itertools.count())
        self._names = (f"{run.step_id}-probe-{number}" for number in itertools.count())

    def lose_leader(self, topic: str) -> Proof:
        """Kill the node that leads the scope's partition. A booking must be confirmed without it."""
        leader_of = self._leader_of(topic)
        lost = leader_of()
        with self._target.halted(lost):
            started = time.monotonic()
            elected = leader_of(besides=lost)
            election_ms = round(1000 * (time.monotonic() - started))
            self._see_confirmed(self._book())
        return {"lost": lost, "elected": elected, "election_ms": election_ms}

    def lose_quorum(self, topic: str, seconds: float) -> Proof:
        """Kill every node but the partition's leader, which must acknowledge nothing by itself."""
        survivor = self._leader_of(topic)()
        self._see_confirmed(self._book())  # With an earlier fault's backlog, the next could be turned away.
        with self._target.halted(*(node for node in self._target.kafka_nodes if node != survivor)):
            waiting = self._book()
            self._pause(seconds)
            expect(f"The stage of {waiting} with no quorum", self._stage(waiting), "awaiting_publication")
        self._see_confirmed(waiting)
        return {"survivor": survivor, "held_up": waiting}

    def stop_redis(self, seconds: float) -> Proof:
        """Redis carries only the sweeps, so a booking that meets no other fault is confirmed without it."""
        with self.ports:
            self._see_confirmed(self._book())  # Whatever an earlier fault has left for a sweep goes first.
            with self._target.stopped("redis"):
                self._pause(seconds)
                self._see_confirmed(confirmed := self._book())
                faults = {fault["code"] for fault in self._client.get("health")["faults"]}
                expect("Whether the verdict names Redis", "redis_unavailable" in faults)
        return {"confirmed": confirmed}

    def cut_off_kafka(self, process: str, seconds: float) -> Proof:
        """Every booking passes through the process, so one that is confirmed has found a way round."""
        with self._relayed(process, "kafka") as network:
            with network.partitioned():
                waiting = self._hold_up_a_booking(seconds)
                self._await_silence(process, network)
            self._see_confirmed(waiting)
        return {"held_up": waiting, "held_bytes": network.held_bytes}

    def cut_off_database(self, process: str, seconds: float) -> Proof:
        """The process may be cut off with locks that a booking needs, so none is made until afterwards."""
        with self._relayed(process, "postgres") as network:
            with network.partitioned():
                self._await_silence(process, network)
                self._pause(seconds)
            self._see_confirmed(self._book())
            self._client.catch_up()  # This asks both web servers, where a booking needs only one.
        return {"held_bytes": network.held_bytes}

    @contextmanager
    def _relayed(self, process: str, service: Service) -> Iterator[Network]:
        """Restart a process behind a relay, and see it at work there."""
        restart = partial(self._target.restart, process)
        try:
            with relaying_bytes(self._target.divert(process, service)) as network:
                restart()
                self._see_confirmed(self._book())
                wait_for(f"A connection from {process} to the relay", lambda: network.carried_bytes)
                yield network
        finally:
            self._target.end_diversion(process)
            restart()

    def _await_silence(self, process: str, network: Network) -> None:
        wait_for(f"A message for the partition to hold, to or from {process}", lambda: network.held_bytes)

    def _leader_of(self, topic: str) -> Callable[..., str]:
        topics = self._run.before[0].topics
        await_in_sync(self._target, topics.values())
        partition = self._run.topic(topic).partition_of(self._client.scope)
        return partial(await_leader, self._target, topics[topic], partition)

    def _hold_up_a_booking(self, seconds: float) -> str:
        for _ in range(MOST_BOOKINGS_THROUGH):
            id = self._book()
            self._pause(seconds)
            if self._booking_status(id) == "pending":
                return id
        raise AcceptanceError("The fault did not bite: bookings were confirmed all through it.")

    def _book(self) -> str:
        request = partial(book, self._client, next(self._names), next(self._free_slots))
        return admitted(partial(self._traffic.insist, request)).id

    def _see_confirmed(self, id: str) -> None:
        """The traffic moves the scope on whatever becomes of this booking, so the wait has a fixed end."""
        deadline = time.monotonic() + RECOVERY_SECONDS
        while (status := self._booking_status(id)) == "pending" and time.monotonic() < deadline:
            self._pause(POLL_SECONDS)
        expect(f"The status of {id}, whose stage is {self._stage(id)}", status, "confirmed")

    def _booking_status(self, id: str) -> str:
        return str(self._client.get(f"bookings/{id}")["status"])

    def _stage(self, id: str) -> str:
        return str(self._client.get(f"workflows/{id}")["stage"])

    def _pause(self, seconds: float) -> None:
        if self._traffic.stopped.wait(seconds):
            raise AcceptanceError("The traffic stopped during a fault.")
