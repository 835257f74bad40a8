"""The steps in which every process is healthy: races, fencing, echoes, time and tenants."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from timetabler_bridge.acceptance.changes import delete
from timetabler_bridge.acceptance.checker.facts import Told
from timetabler_bridge.acceptance.client import Client
from timetabler_bridge.acceptance.errors import expect
from timetabler_bridge.acceptance.phase2.actions import (
    ROOMS,
    TUTORS,
    Slot,
    accepted,
    activity,
    applied,
    begin,
    book,
    cancel,
    end_hold,
    ended,
    expect_holders,
    first_struck,
    record_of,
    redeliver,
    refused,
    reserve,
    schedule,
    stall,
)
from timetabler_bridge.acceptance.runner import Run

Contender = Callable[[Client, str, Slot], Told]


def race(first: Contender, second: Contender, run: Run) -> None:
    """Send two overlapping requests at once, for a room or, every other round, for a tutor."""
    client, base = begin(run)
    for number in range(run.setting("races")):
        one = base.later(days=number)._replace(tutors=TUTORS[: number % 2])
        slots = [one, one.later(minutes=30)._replace(room=ROOMS[number % 2])]
        ids = [f"{run.step_id}-{number}{letter}" for letter in "ab"]
        with ThreadPoolExecutor() as pool:
            contenders = zip((first, second), ids, slots, strict=True)
            sent = [pool.submit(send, client, id, slot) for send, id, slot in contenders]
        loser, winner = sorted((each.result() for each in sent), key=lambda told: told.accepted)
        refused(loser)
        slot = slots[ids.index(accepted(winner).id)]
        if winner.kind == "booking":
            applied(client, winner)
        owner = slot.owner(winner.id) if winner.kind == "booking" else f"activity:{winner.id}"
        expect_holders(client, slot, owner)
    run.note(races=run.setting("races"))


def timetabler_against_booking(run: Run) -> None:
    race(schedule, book, run)
    client, base = begin(run)
    slot = base.later(hours=4)
    with ThreadPoolExecutor() as pool, run.relay.injecting(stall("reply", "reserve")) as fault:
        write = pool.submit(schedule, client, "uncommitted", slot)
        first_struck(fault)
        refused(book(client, "under-a-hold", slot))
    accepted(write.result())


timetabler_against_itself = partial(race, schedule, schedule)
booking_against_itself = partial(race, book, book)


def all_or_none(run: Run) -> None:
    client, base = begin(run)
    a, b, taken = (base.later(days=day) for day in range(3))
    applied(client, book(client, "obstacle", taken))
    refused(client.try_write("bulk", [activity("a", a), activity("b", b), activity("c", taken)]))
    refused(book(client, "blocked-series", a, rrule="FREQ=DAILY;COUNT=3"))
    refused(client.try_write("inner-clash", [activity("a", a), activity("b", a)]))
    expect_holders(client, a)
    client.write("pair", [activity("a", a), activity("b", b)])
    client.write("swap", [activity("a", b), activity("b", a)])
    expect_holders(client, a, "activity:b")
    expect_holders(client, b, "activity:a")


def stale_fencing(run: Run) -> None:
    client, slot = begin(run)
    with ThreadPoolExecutor() as pool, run.relay.injecting(stall("reply", "reserve")) as fault:
        slow = pool.submit(schedule, client, "fenced", slot, request_id="slow")
        overtaken = first_struck(fault)["reservation_id"]
        accepted(schedule(client, "fenced", slot.later(hours=1), request_id="fast"))
    accepted(slow.result())
    expect("The overtaken reservation", ended(client, overtaken)["state"], "released")

    slot = slot.later(days=1)
    token = reserve(client, "token", slot)
    for how in ("confirm", "release"):
        refused(end_hold(client, "token", token - 1, how), (409, "stale_fencing_token"))
    refused(book(client, "past-a-stale-release", slot))
    accepted(end_hold(client, "token", token))
    outlive_a_cancellation(run, "revived", slot)


def outlive_a_cancellation(run: Run, id: str, slot: Slot) -> None:
    """Book, cancel and book again, and then deliver the cancellation a second time."""
    client, _ = begin(run)
    accepted(book(client, id, slot))
    cancelled = applied(client, cancel(client, id, version=2))
    applied(client, book(client, id, slot, version=3))
    redeliver(run, client, "booking-commands", [record_of(run, "booking-commands", cancelled)])
    applied(client, book(client, f"after-{id}", slot.later(days=1)))  # Commands are taken in order.
    expect_holders(client, slot, slot.owner(id))
    refused(schedule(client, f"over-{id}", slot))


def echo(run: Run) -> None:
    client, slot = begin(run)
    booking = applied(client, book(client, "echoed", slot))
    redeliver(run, client, "change-sets", [record_of(run, "change-sets", booking)] * 2)
    moved = slot.later(hours=2)
    accepted(schedule(client, slot.owner("echoed"), moved, request_id="edit-echoed"))
    expect_holders(client, moved, slot.owner("echoed"))
    expect_holders(client, slot)
    expect("The version after three echoes and one edit", client.get("bookings/echoed")["version"], 2)
    expect("The version of the newest command", client.get("workflows/echoed")["version"], 1)
    client.write("delete-echoed", [delete("activity", slot.owner("echoed"))])
    expect_holders(client, moved)
    expect("The booking that Timetabler deleted", client.get("bookings/echoed")["status"], "cancelled")


def recurrence(run: Run) -> None:
    """London's clocks go forward on 28 March 2027, and back on 31 October."""
    client, _ = begin(run)
    weekly = "FREQ=WEEKLY;COUNT=3"
    for id, first, starts in (
        ("spring", "2027-03-22T09:00", ["03-22T09:00", "03-29T08:00", "04-05T08:00"]),
        ("skipped-hour", "2027-03-21T01:30", ["03-21T01:30", "03-28T01:30", "04-04T00:30"]),
        ("repeated-hour", "2027-10-24T01:30", ["10-24T00:30", "10-31T00:30", "11-07T01:30"]),
    ):
        found = applied(client, book(client, id, Slot.at(first), rrule=weekly))["occurrences"]
        expect(f"The starts of {id}", [each["start"] for each in found], [f"2027-{s}:00Z" for s in starts])
    expect("The end of the repeated hour", found[1]["end"], "2027-10-31T02:30:00Z")
    second = Slot.at("2027-03-29T09:00")
    refused(schedule(client, "summer-time", second))
    accepted(schedule(client, "winter-time", second.later(hours=1)))
    applied(client, cancel(client, "spring", version=2, day="2027-03-29"))
    accepted(schedule(client, "summer-time", second))
    applied(client, book(client, "spring", Slot.at("2027-03-22T08:30"), version=3, rrule=weekly))
    expect_holders(client, second, "activity:summer-time")


def tenants(run: Run) -> None:
    client, slot = begin(run)
    workflow = applied(client, book(client, "private", slot))["last_request"]["workflow_id"]
    other = run.scope("other")
    for route in ("bookings/private", f"workflows/{workflow}", f"reservations/{workflow}"):
        expect(f"Whether its own scope finds {route}", bool(client.get(route)))
        expect(f"What another scope finds at {route}", other.get(route), {})
    refused(cancel(other, "private", version=2), (404, "not_found"))
    void = {"reservation_id": workflow, "reason": "trespass"}
    expect("A key at the port", client.send("port", "void", "POST", "timetable/port/void", void).status, 403)
    arguments = ("reader", "--scope", client.scope, "--right", "bookings.read")
    for key, status in (("tb_unknown", 401), (run.target.install_key("create_key", *arguments), 403)):
        stranger = Client(client.scope, api_key=key, urls=run.target.urls, journal=run.journal)
        stranger.step, free = run.step_id, slot.later(days=1)
        with closing(stranger):
            tried = [cancel(stranger, "private", version=2), schedule(stranger, "trespass", free)]
        expect("The answers to a key without the right", [told.status for told in tried], [status] * 2)
    expect_holders(client, slot, slot.owner("private"))
