"""The steps that each bring about one kind of trouble, at a chosen point."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from timetabler_bridge.acceptance.client import Client, wait_for
from timetabler_bridge.acceptance.errors import expect
from timetabler_bridge.acceptance.phase2.actions import (
    UNAVAILABLE,
    accepted,
    applied,
    begin,
    book,
    cancel,
    decided,
    end_hold,
    ended,
    expect_holders,
    first_struck,
    refused,
    reserve,
    schedule,
    stall,
)
from timetabler_bridge.acceptance.relay import Fault
from timetabler_bridge.acceptance.runner import OPERATOR, Run


def timeouts(run: Run) -> None:
    client, slot = begin(run)
    for fault in (Fault("request", "reserve", drop=True), Fault("reply", "reserve", drop=True)):
        with run.relay.injecting(fault):
            refused(schedule(client, "retried", slot), UNAVAILABLE)
        expect_holders(client, slot)
    with run.relay.injecting(Fault("request", "confirm", drop=True)) as lost:
        reply = accepted(schedule(client, "retried", slot)).reply
        first_struck(lost)
        envelope = client.get(f"outbox/change-sets/{reply['source_sequence']}")["envelope"]
        hold = ended(client, envelope["reservation_id"])
        expect("The hold whose confirmation was lost", hold["state"], "confirmed")
    expect("The reply to a repeat", schedule(client, "retried", slot).reply, reply)

    slot = slot.later(days=1)
    with run.relay.injecting(Fault("reply", "reservation", drop=True)) as lost:
        accepted(book(client, "parked", slot))
        first_struck(lost)
        expect("A booking that cannot be checked", book(client, "parked", slot).reply["status"], "pending")
    expect("The version after two repeats", applied(client, book(client, "parked", slot))["version"], 1)


def crashes(run: Run) -> None:
    """Strand a request at every transition, kill the processes that owe the next ones, and help nothing."""
    client, base = begin(run)
    slots = (base.later(days=day) for day in range(7))
    committed = {id: next(slots) for id in ("echo-sent", "echo-unsent", "unconfirmed")}
    uncommitted = {id: next(slots) for id in ("command-sent", "command-unsent")}
    writes = {id: next(slots) for id in ("write-unconfirmed", "write-reserved")}
    with ThreadPoolExecutor(8) as pool, ExitStack() as trouble:

        def strand(id: str, process: str, stage: str) -> None:
            trouble.enter_context(run.target.frozen(process))
            accepted(book(client, id, (committed | uncommitted)[id]))
            _await_stage(client, id, stage)

        def stalled(fault: Fault) -> Fault:
            return trouble.enter_context(run.relay.injecting(fault))

        client.catch_up()
        strand("echo-sent", "adapter", "awaiting_echo")
        wait_for("The echo's publication", lambda: len(set(client.position()[:2])) == 1)
        strand("echo-unsent", "publisher", "awaiting_echo")
        confirming = stalled(stall("request", "confirm", drop=True))
        accepted(book(client, "unconfirmed", committed["unconfirmed"]))
        first_struck(confirming)
        strand("command-sent", "commands", "awaiting_timetabler")
        strand("command-unsent", "booking-publisher", "awaiting_publication")
        sent = []
        faults = (stall("request", "confirm", drop=True), stall("reply", "reserve", drop=True))
        for (id, slot), fault in zip(writes.items(), faults, strict=True):
            stalled(fault)
            sent.append(pool.submit(schedule, client, id, slot))
            first_struck(fault)
        victims = ("web", "commands", "publisher", "adapter", "booking-publisher")
        list(pool.map(run.target.kill, victims))
    for write, (id, slot) in zip(sent, writes.items(), strict=True):
        write.result()
        accepted(schedule(client, id, slot))
        expect_holders(client, slot, f"activity:{id}")
    for id, slot in (committed | uncommitted).items():
        expect(f"The status of {id}", decided(client, id)["status"], "confirmed")
        expect_holders(client, slot, slot.owner(id))
    applied(client, cancel(client, "echo-sent", version=2))
    run.note(transitions=len(committed | uncommitted | writes), kills=len(victims))


def lease_expiry(run: Run) -> None:
    client, slot = begin(run)
    with run.relay.injecting(Fault("request", "void", drop=True)) as unreachable:
        token = reserve(client, "expiring", slot, lease_seconds=1)
        wait_for("A void", lambda: any(call["reservation_id"] == "expiring" for call in unreachable.struck))
        hold = client.get("reservations/expiring")
        expect("A hold past its lease", (hold["state"], hold["margin_ms"] <= 0), ("held", True))
        refused(book(client, "too-early", slot))
    hold = ended(client, "expiring")
    expect("The hold once it is voided", (hold["state"], hold["reason"]), ("released", "lease_expired"))
    refused(end_hold(client, "expiring", token, "confirm"), (409, "not_allowed_now"))
    applied(client, book(client, "after-expiry", slot))


def rollback(run: Run) -> None:
    """Roll back with a booking in flight and resume, and then roll back to mirror-only."""
    client, slot = begin(run)
    free = slot.later(days=1)
    accepted(book(client, "in-flight", slot))
    operate(run, client, "rollback", "run", mode="paused")
    expect("A booking after the rollback", client.get("bookings/in-flight")["status"] == "pending", False)
    for attempt in (book, schedule):
        refused(attempt(client, "while-paused", free), (503, "paused"))
    operate(run, client, "rollback", "resume", mode="enforcing")
    applied(client, book(client, "resumed", free))
    refused(schedule(client, "over-resumed", free))
    operate(run, client, "rollback", "run", "--to", "mirror-only", mode="mirror_only")
    refused(book(client, "while-mirror-only", slot.later(days=2)), (409, "mirror_only"))
    refused(schedule(client, "over-resumed", free))


def operate(run: Run, client: Client, *words: str, mode: str) -> None:
    """Take a cutover or rollback step, and see both sides end in a mode."""
    run.target.manage("booking", *words, "--scope", client.scope, *OPERATOR)
    modes = [client.get("status", side=side)["mode"] for side in run.target.urls]
    expect(f"The modes after {' '.join(words)}", modes, [mode] * 2)


def _await_stage(client: Client, booking_id: str, stage: str) -> None:
    wait_for(f"{stage} for {booking_id}", lambda: client.get(f"workflows/{booking_id}")["stage"] == stage)
