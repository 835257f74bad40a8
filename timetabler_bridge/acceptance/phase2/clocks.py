"""CROSS-14: one side's processes run on another clock than the other side's, and than their own database."""

from datetime import timedelta
from itertools import cycle, islice

import msgspec

from timetabler_bridge.acceptance.checker.facts import InboxRow
from timetabler_bridge.acceptance.client import Client, wait_for
from timetabler_bridge.acceptance.errors import expect
from timetabler_bridge.acceptance.phase2.actions import (
    Slot,
    accepted,
    applied,
    begin,
    book,
    end_hold,
    ended,
    refused,
    reserve,
    schedule,
)
from timetabler_bridge.acceptance.phase2.rules import outlive_a_cancellation
from timetabler_bridge.acceptance.relay import Fault
from timetabler_bridge.acceptance.runner import Run
from timetabler_bridge.acceptance.witnesses import inspect

# Whose clock is wrong, and which way. The first two put each side ahead of the other.
SKEWS = (("timetabler", 1), ("booking", 1), ("timetabler", -1), ("booking", -1))


def skew_each_side(run: Run) -> None:
    """Tokens decide the order of writes, and the ledger's database times its leases, so nothing changes."""
    client, base = begin(run)
    for number, (side, sign) in enumerate(islice(cycle(SKEWS), run.setting("clock_skews"))):
        slot, seconds = base.later(days=3 * number), sign * run.setting("skew_seconds")
        moved = f"moved-{number}"
        accepted(schedule(client, moved, slot.later(hours=2)))
        with run.target.skewed(side, seconds):
            sequence = accepted(schedule(client, moved, slot, request_id=f"{moved}-in")).reply[
                "source_sequence"
            ]
            refused(book(client, f"over-{moved}", slot))
            applied(client, book(client, f"in-place-of-{moved}", slot.later(hours=2)))
            _expect_skew(run, client, sequence, seconds if side == "booking" else -seconds)
            _see_leases_kept(run, client, slot.later(hours=4), number)
            outlive_a_cancellation(run, f"skewed-{number}", slot.later(days=1))
        # By the clocks, this write may be older than the one that it replaces.
        accepted(schedule(client, moved, slot.later(hours=6), request_id=f"{moved}-out"))
        applied(client, book(client, f"over-{moved}", slot))
        run.note(clock_skews=number + 1)


def _expect_skew(run: Run, client: Client, sequence: int, booking_ahead_seconds: int) -> None:
    """Each side has stamped the change set by its own clock."""
    inbox = inspect(run.target, "booking", [client.scope]).scopes[client.scope]["inbox"]
    [row] = (row for row in msgspec.convert(inbox, list[InboxRow]) if row.sequence == sequence)
    share = (row.applied_at - row.captured_at) / timedelta(seconds=booking_ahead_seconds)
    expect("The difference between the sides' clocks, as a multiple of the skew", round(share), 1)


def _see_leases_kept(run: Run, client: Client, slot: Slot, number: int) -> None:
    """The sweep that voids a hold whose lease is over spares one whose lease is shorter than the skew."""
    live, brief = f"live-{number}", f"brief-{number}"
    with run.relay.injecting(Fault("request", "verdict")) as lookups:
        token = reserve(client, live, slot, lease_seconds=run.setting("skew_seconds") // 2)
        reserve(client, brief, slot.later(hours=1), lease_seconds=1)
        expect("The end of a hold past its lease", ended(client, brief)["reason"], "lease_expired")

        def is_swept() -> bool:
            expect("A hold within its lease", client.get(f"reservations/{live}")["state"], "held")
            return any(call["reservation_id"] == live for call in lookups.struck)

        wait_for(f"A look-up of hold {live}", is_swept)
    refused(book(client, f"over-{live}", slot))
    accepted(end_hold(client, live, token))
