"""CROSS-12: how much of their leases holds use under heavy traffic, with the site's own settings."""

from collections.abc import Iterable

import msgspec

from timetabler_bridge.acceptance.checker.facts import ReservationRow
from timetabler_bridge.acceptance.phase2.actions import accepted, await_quiet, begin, end_hold, reserve
from timetabler_bridge.acceptance.phase2.traffic import Traffic
from timetabler_bridge.acceptance.runner import Run
from timetabler_bridge.acceptance.witnesses import inspect


def load(run: Run) -> None:
    """The token of a hold before the traffic marks off the reservations that the margin is taken from."""
    client, slot = begin(run)
    mark = reserve(client, "before-load", slot.later(days=30))
    accepted(end_hold(client, "before-load", mark))
    traffic = Traffic(run)
    seconds = traffic.drive(traffic.clients(run.setting("load_operations")))
    run.note(sending_ms=round(1000 * seconds))
    await_quiet(run, client)
    stored = inspect(run.target, "booking", [client.scope]).scopes[client.scope]["reservations"]
    holds = [
        row for row in msgspec.convert(stored, list[ReservationRow]) if row.token > mark and row.lease_ms
    ]
    if (used := lease_used(holds)) is not None:
        run.note(holds=len(holds), longest_hold_ms=max(map(_needed_ms, holds)), lease_used_per_mille=used)


def lease_used(holds: Iterable[ReservationRow]) -> int | None:
    """Return the largest share of its lease that a hold needed."""
    return max((1000 * _needed_ms(row) // row.lease_ms for row in holds if row.lease_ms), default=None)


def method(run: Run) -> str:
    return (
        f"Against the site's own leases: {run.setting('site_lease_seconds')} s for a write and "
        f"{run.setting('site_booking_lease_seconds')} s for a booking, with no renewal counted. "
        "A hold is timed until Timetabler captures its change set, at the end of the local transaction. "
        "One that is never committed is timed until it is released."
    )


def _needed_ms(hold: ReservationRow) -> int:
    """A commit falls between a hold's start and its end. If the two clocks say otherwise, the end counts."""
    if hold.used_ms is None:
        return hold.lease_ms or 0
    if hold.committed_ms is not None and 0 <= hold.committed_ms <= hold.used_ms:
        return hold.committed_ms
    return hold.used_ms
