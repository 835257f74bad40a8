"""What users of the two sides do in a scope that enforces, and how they see what came of it."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import msgspec

from timetabler_bridge.acceptance.changes import put
from timetabler_bridge.acceptance.checker.facts import BookingStore, Document, Told
from timetabler_bridge.acceptance.client import STALL_SECONDS, Client, answer, wait_for
from timetabler_bridge.acceptance.errors import expect
from timetabler_bridge.acceptance.relay import LONGEST_CALL_SECONDS, Fault, Leg
from timetabler_bridge.acceptance.runner import Run
from timetabler_bridge.acceptance.witnesses import inspect
from timetabler_bridge.kafka import KafkaBroker

SCOPE = "shared"
ROOMS = ("room-1", "room-2", "room-3", "room-4")
# The rooms that open into one, with their parts at the start. The two wings share a room.
WHOLES = {
    "west-wing": ("room-1", "room-2"),
    "east-wing": ("room-2", "room-3"),
    "hall": ("room-3", "room-4"),
}
STAGE = "stage"  # It may become a part of the hall, and nobody books it by itself.
TUTORS = ("tutor-1", "tutor-2", "tutor-3")
HOUR = timedelta(hours=1)
CONFLICT, UNAVAILABLE = (409, "resource_conflict"), (503, "authority_unavailable")
BUSY = (503, "busy")
INSPECTION_PAUSE_SECONDS = 1


class Slot(NamedTuple):
    """An hour in a room, from a time on the scope's wall clock."""

    start: datetime
    room: str = ROOMS[0]
    tutors: tuple[str, ...] = ()

    @classmethod
    def at(cls, start: str) -> "Slot":
        return cls(datetime.fromisoformat(start))

    @property
    def period(self) -> dict[str, str]:
        return {"start": self.start.isoformat(), "end": (self.start + HOUR).isoformat()}

    def later(self, **distance: float) -> "Slot":
        return self._replace(start=self.start + timedelta(**distance))

    def owner(self, booking_id: str) -> str:
        return f"booking:{booking_id}/{self.start.date()}"


def begin(run: Run) -> tuple[Client, Slot]:
    """Give a step the scope's client, and the first slot of a year that no other step uses."""
    year = 2030 + [step.id for step in run.record.plan.steps].index(run.step_id)
    return run.scope(SCOPE), Slot.at(f"{year}-01-05T09:00")


def activity(id: str, slot: Slot) -> Document:
    return put("activity", id, locations=[slot.room], staff=list(slot.tutors), occurrences=[slot.period])


def schedule(client: Client, id: str, slot: Slot, *, request_id: str = "") -> Told:
    return client.try_write(request_id or id, [activity(id, slot)])


def book(client: Client, id: str, slot: Slot, *, version: int = 1, rrule: str = "", day: str = "") -> Told:
    resources = [f"location:{slot.room}", *(f"staff:{tutor}" for tutor in slot.tutors)]
    body = {"version": version, "title": id, "resources": resources, **slot.period}
    return client.send("booking", id, "PUT", _route(id, day), body | ({"rrule": rrule} if rrule else {}))


def cancel(client: Client, id: str, *, version: int, day: str = "") -> Told:
    return client.send("cancel", id, "DELETE", f"{_route(id, day)}?version={version}", {"version": version})


def _route(id: str, day: str) -> str:
    return f"bookings/{id}/occurrences/{day}" if day else f"bookings/{id}"


def reserve(client: Client, id: str, slot: Slot, *, lease_seconds: int = 600) -> int:
    """Hold a slot at the authority for an activity that is never written, and return the token."""
    period = {edge: f"{moment}Z" for edge, moment in slot.period.items()}  # Steps begin in winter.
    wishes = {f"activity:{id}": {"resources": [f"location:{slot.room}"], "periods": [period]}}
    body = {"wishes": wishes, "lease_seconds": lease_seconds}
    return int(accepted(client.send("hold", id, "PUT", f"reservations/{id}", body)).reply["fencing_token"])


def end_hold(client: Client, id: str, token: int, how: str = "release") -> Told:
    return client.send("hold", id, "POST", f"reservations/{id}/{how}", {"fencing_token": token})


def admitted(send: Callable[[], Told]) -> Told:
    """Send a booking request again, when it is told to, for as long as the scope's backlog turns it away."""
    deadline = time.monotonic() + 2 * STALL_SECONDS
    while answer(told := send()) == BUSY and time.monotonic() < deadline:
        time.sleep(told.retry_after_seconds or 1)
    return accepted(told)


def accepted(told: Told) -> Told:
    expect(f"The refusal of {told.id}", None if told.accepted else answer(told), None)
    return told


def refused(told: Told, refusal: tuple[int, str] = CONFLICT) -> None:
    expect(f"The answer to {told.id}", answer(told), refusal)


def decided(client: Client, id: str) -> Document:
    """Wait until a booking has no open request, and return it."""
    route = f"bookings/{id}"
    wait_for(f"The outcome of {id}", lambda: client.get(route)["status"] != "pending", client.position)
    return client.get(route)


def applied(client: Client, told: Told) -> Document:
    """See a booking request through to its echo, and return the booking."""
    booking = decided(client, accepted(told).id)
    expect(f"The outcome of {told.id}", booking["last_request"]["outcome"], "applied")
    return booking


def ended(client: Client, reservation_id: str) -> Document:
    route = f"reservations/{reservation_id}"
    wait_for(f"The end of hold {reservation_id}", lambda: client.get(route)["state"] != "held")
    return client.get(route)


def expect_holders(client: Client, slot: Slot, *owners: str) -> None:
    """Once the mirror has caught up, these owners and no others occupy a slot's room."""
    client.catch_up()
    window = {"from": slot.period["start"], "to": slot.period["end"], "resource": f"location:{slot.room}"}
    rows = [(row["owner"], row["status"]) for row in client.get("occupancy", window)["results"]]
    expect(f"The holders of {slot.room} at {slot.start}", rows, [(owner, "confirmed") for owner in owners])


def stall(leg: Leg, operation: str, *, drop: bool = False) -> Fault:
    """Keep the next such call waiting until the fault is over."""
    return Fault(leg, operation, delay_seconds=LONGEST_CALL_SECONDS, drop=drop, most_calls=1)


def first_struck(fault: Fault) -> Document:
    wait_for(f"A call of {fault.operation}", lambda: fault.struck)
    return fault.struck[0]


def record_of(run: Run, topic: str, booking: Document) -> bytes:
    """Fetch the command, or the echo, of a booking's last request."""
    id = booking["last_request"]["workflow_id"]
    return next(r for _, r in [*run.topic(topic).read()] if msgspec.json.decode(r)["reservation_id"] == id)


def redeliver(run: Run, client: Client, topic: str, records: Sequence[bytes]) -> None:
    with closing(KafkaBroker(run.target.kafka)) as broker:
        for record in records:
            broker.send(topic=run.before[0].topics[topic], key=client.scope, value=record, headers={})


def await_quiet(run: Run, client: Client) -> None:
    """Wait for every hold and workflow to end by itself, and for the mirror to catch up.

    However long that takes, no accepted booking request may have expired on the way.
    """
    left: list[str | None] = []

    def is_quiet() -> bool:
        client.catch_up()
        found = inspect(run.target, "booking", [client.scope]).scopes[client.scope]
        store = msgspec.convert(found, BookingStore)
        expired = [(row.booking, row.version) for row in store.requests if row.outcome == "voided"]
        expect("The accepted requests that expired", expired, [])
        left[:] = [row.id for row in store.reservations if row.state == "held"]
        left.extend(row.workflow for row in store.requests if row.open)
        return not left

    with run.draining():
        # Repeats of a command may still be on their way. Commands keep their order, so this one follows them.
        id = f"last-of-{run.step_id}-{len(run.told)}"
        admitted(partial(book, client, id, begin(run)[1].later(days=60)))
        applied(client, cancel(client, id, version=2))
        wait_for("The end of open work", is_quiet, left.copy, poll_seconds=INSPECTION_PAUSE_SECONDS)
