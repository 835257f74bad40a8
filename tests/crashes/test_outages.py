"""A booking that was accepted before an outage is confirmed after it, though the outage outlasts its lease.

The suite shortens the lease, and stops each process of a split stack in turn. With `OUTAGE_SECONDS=600` the
clocks are the product's own, and the outages overlap on four stacks, so that the run takes about 15 minutes.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import httpx
import pytest

from tests.live import LiveScope
from tests.support import booking, eventually, location
from timetabler_bridge.launcher.stack import throwaway_stack

pytestmark = pytest.mark.own_stack

FULL_LENGTH = "OUTAGE_SECONDS" in os.environ
OUTAGE_SECONDS = float(os.environ.get("OUTAGE_SECONDS", 2.5))
SETTINGS = {} if FULL_LENGTH else {"BRIDGE_BOOKING_LEASE_SECONDS": "2"}

# A row stops from left to right, and returns from right to left. Each outage has a booking of its own, and
# the sweep that could void it is running, with Timetabler in reach, before that booking can go on.
OVERLAPPING = [
    ["adapter", "publisher", "commands", "booking-publisher", "engine-responses", "worker", "beat"],
    ["booking-web", "redis", "web"],
    ["booking-beat", "booking-worker", "postgres"],
    ["kafka"],
]
EVERY_PROCESS = [name for row in OVERLAPPING for name in row]
SWEEP_NEEDS = {"postgres", "redis", "booking-beat", "booking-worker"}
# How far a booking gets without each of these. The test itself holds it back during the other outages.
STRANDED_AT = {
    "adapter": "committed",
    "publisher": "committed",
    "commands": "published",
    "booking-web": "published",
    "booking-publisher": "pending",
    "kafka": "retrying",
}

# While another seems to have the publisher's lease on a scope's commands, none is sent.
HOLD_BACK = """
    UPDATE outbox_delivery
    SET holder = gen_random_uuid(), holder_pid = NULL, lease_expires_at = now() + interval '1 day'
    WHERE scope_id = %(scope)s AND holder IS NULL RETURNING 1
"""
LET_GO = "UPDATE outbox_delivery SET holder = NULL WHERE scope_id = %(scope)s RETURNING 1"
PROGRESS = """
    SELECT CASE state WHEN 'confirmed' THEN 'committed' ELSE status END
    FROM adapter_workflow workflow
    JOIN ledger_reservation reservation ON reservation.id = reservation_id
    JOIN outbox_changeset command ON command.id = command_id
    WHERE workflow.scope_id = %(scope)s AND workflow.closed_at IS NULL
"""
NOT_SWEPT_SINCE = """
    SELECT key FROM ledger_reservation
    WHERE scope_id = %(scope)s AND state = 'held' AND least(lease_expires_at, looked_up_at) < '{}'
"""
ROOMS_OF = (
    "SELECT locations FROM timetable_activity WHERE scope_id = %(scope)s AND key = 'booking:{}/2027-02-01'"
)


@pytest.fixture(scope="module")
def site():
    """Give the enforcing scopes of a numbered stack. The first call for each starts it."""
    sites = {}

    def scopes_of(number, count):
        if number not in sites:
            stack = cleanup.enter_context(throwaway_stack(split=True, settings=SETTINGS))
            assert sorted(process["name"] for process in stack.status()["processes"]) == sorted(EVERY_PROCESS)
            sites[number] = [cut_over(cleanup.enter_context(closing(LiveScope(stack)))) for _ in range(count)]
        return sites[number]

    with ExitStack() as cleanup:
        yield scopes_of


def cut_over(live):
    live.change(*map(location, EVERY_PROCESS)).raise_for_status()
    live.stack.manage("cutover", "run", "--scope", live.key, "--operator", "operator", "--reason", "A test")
    return live


def accept(name, live):
    eventually(lambda: live.rows("booking", HOLD_BACK))
    # A process whose database has just come back may refuse one request, which is safe to repeat.
    eventually(
        lambda: live.booking.put(f"bookings/{name}", json=booking(f"location:{name}")).status_code == 202
    )


def stop(name, live):
    live.stack.stop(name)
    if name in STRANDED_AT:
        live.rows("booking", LET_GO)
        eventually(lambda: live.rows("booking", PROGRESS) == [(STRANDED_AT[name],)])


def wait_for_the_sweep(live):
    [(now,)] = live.rows("booking", "SELECT now()")
    eventually(lambda: not live.rows("booking", NOT_SWEPT_SINCE.format(now)))


def decided(name, live):
    with suppress(httpx.HTTPError):
        status = live.booking.get(f"bookings/{name}").raise_for_status().json()["status"]
        return status != "pending" and status
    return None


def live_through(outages):
    """Take each named process down for the whole time, over a booking in the scope that goes with it."""
    for name, live in outages.items():
        accept(name, live)
    for name, live in outages.items():
        stop(name, live)
    began = time.monotonic()
    time.sleep(OUTAGE_SECONDS)

    down = set(outages)
    for name, live in reversed(outages.items()):
        if name != "postgres":
            assert live.rows("booking", PROGRESS) == [(STRANDED_AT.get(name, "pending"),)], name
        print(f"{name} was down for at least {time.monotonic() - began:.0f} s")
        live.stack.start(name)
        down.remove(name)
        if not down & SWEEP_NEEDS:
            for each in outages.values():
                wait_for_the_sweep(each)

    for name, live in outages.items():
        if name not in STRANDED_AT:
            assert live.rows("booking", PROGRESS) == [("pending",)], name
            live.rows("booking", LET_GO)
        assert eventually(lambda name=name, live=live: decided(name, live)) == "confirmed", name
        assert live.rows("timetabler", ROOMS_OF.format(name)) == [([name],)]
        print(f"The booking that waited for {name} is confirmed")


@pytest.mark.parametrize(
    "rows",
    [OVERLAPPING] if FULL_LENGTH else [[[name]] for name in EVERY_PROCESS],
    ids=["full length"] if FULL_LENGTH else EVERY_PROCESS,
)
def test_a_booking_accepted_before_an_outage_is_confirmed_after_it(site, rows):
    with ThreadPoolExecutor(len(rows)) as pool:
        runs = [
            pool.submit(live_through, dict(zip(row, site(number, len(row)), strict=True)))
            for number, row in enumerate(rows)
        ]
    for run in runs:
        run.result()
