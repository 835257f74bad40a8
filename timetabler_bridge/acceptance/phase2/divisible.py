"""FLOOR: what divisible rooms and closures must refuse, each brought about on purpose."""

from timetabler_bridge.acceptance.changes import put
from timetabler_bridge.acceptance.checker.facts import Document
from timetabler_bridge.acceptance.client import Client
from timetabler_bridge.acceptance.errors import expect
from timetabler_bridge.acceptance.phase2.actions import (
    Slot,
    accepted,
    applied,
    begin,
    book,
    decided,
    refused,
    schedule,
)
from timetabler_bridge.acceptance.runner import Run

# The step has rooms of its own. What it leaves in them must not stand in the way of later changes of parts.
GYM, LEFT, RIGHT, ANNEX = "gym", "gym-left", "gym-right", "gym-annex"
CLOSED = (409, "resource_closed")


def parts_and_closures(run: Run) -> None:
    client, base = begin(run)
    client.write("build-gym", [*(put("location", id) for id in (LEFT, RIGHT, ANNEX)), _gym(LEFT, RIGHT)])
    client.catch_up()
    _halves_and_whole(client, base)
    _new_parts(client, base.later(days=1))
    _closure(client, base.later(days=2))
    _changes_under_commands(run, client, base.later(days=3))


def _halves_and_whole(client: Client, slot: Slot) -> None:
    accepted(schedule(client, "in-left", slot._replace(room=LEFT)))
    for attempt in (book, schedule):
        refused(attempt(client, "gym-over-left", slot._replace(room=GYM)))
    applied(client, book(client, "in-right", slot._replace(room=RIGHT)))


def _new_parts(client: Client, slot: Slot) -> None:
    applied(client, book(client, "in-gym", slot._replace(room=GYM)))
    accepted(schedule(client, "in-annex", slot._replace(room=ANNEX)))
    refused(client.try_write("widen-over-annex", [_gym(LEFT, RIGHT, ANNEX)]))
    accepted(schedule(client, "in-annex", slot.later(hours=2)._replace(room=ANNEX), request_id="clear-annex"))
    client.write("widen-gym", [_gym(LEFT, RIGHT, ANNEX)])
    client.catch_up()
    refused(book(client, "annex-under-gym", slot._replace(room=ANNEX)))


def _closure(client: Client, slot: Slot) -> None:
    accepted(schedule(client, "in-closure", slot._replace(room=GYM)))
    morning = slot.period | {"end": slot.later(hours=2).period["end"]}
    client.write("close-left", [put("location", LEFT, closures=[morning])])
    client.catch_up()
    for attempt in (book, schedule):
        refused(attempt(client, "gym-while-closed", slot.later(hours=1)._replace(room=GYM)), CLOSED)
    accepted(schedule(client, "beside-closure", slot.later(hours=1)._replace(room=RIGHT)))
    accepted(schedule(client, "in-closure", slot._replace(room=LEFT), request_id="stay-in-closure"))


def _changes_under_commands(run: Run, client: Client, slot: Slot) -> None:
    """Resource Booking has accepted these, so only Timetabler can turn them down."""
    shut = slot.later(hours=2)._replace(room=RIGHT)
    with run.target.frozen("booking-publisher"):
        accepted(book(client, "under-new-parts", slot._replace(room=GYM)))
        accepted(book(client, "under-new-closure", shut))
        client.write("narrow-and-close", [_gym(LEFT, RIGHT), put("location", RIGHT, closures=[shut.period])])
    for id, reason in (("under-new-parts", "claims_differ"), ("under-new-closure", "resource_closed")):
        last = decided(client, id)["last_request"]
        expect(f"The end of {id}", (last["outcome"], last["reason"]), ("rejected", reason))
    applied(client, book(client, "in-freed-annex", slot.later(days=-2)._replace(room=ANNEX)))


def _gym(*parts: str) -> Document:
    return put("location", GYM, parts=list(parts))
