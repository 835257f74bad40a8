"""Both sides' real use cases, in any order, over a network that loses, repeats, delays and reorders.

For a longer search, set `MACHINE_SEED` to any number and `MACHINE_EXAMPLES` to how many histories to try.
"""

import os

import pytest
from django.db import connections
from hypothesis import seed, settings
from hypothesis.stateful import (
    run_state_machine_as_test,
)

from tests.enforcing import enforce, pump
from tests.protocol.campus import (
    CLOSED_HOURS,
    DAYS,
    HOURS,
    RESOURCES,
)
from tests.protocol.machine import Bridge
from tests.protocol.oracle import UNFINISHED
from tests.protocol.protections import (
    any_claims_will_do,
    changed_dates_stand_alone,
    claims_stop_at_the_room_named,
    commands_ignore_closures,
    commands_may_be_blind,
    displacing_deletes_nothing,
    new_parts_reserve_nothing,
    notices_are_dropped,
    pending_dates_give_way,
    share_keys_save_nobody,
    skipped_dates_are_held,
    writes_ignore_closures,
)
from tests.support import (
    write,
)


@pytest.fixture
def new_machine(scope, monkeypatch):
    # A job may stand for any time, and only a rule may end a turn or a lease.
    for module in ("apps.adapter.hold_recovery", "apps.core.consumers.runner"):
        monkeypatch.setattr(f"{module}.TURN_SECONDS", 3600)
    for name in ("BRIDGE_LEASE_SECONDS", "BRIDGE_BOOKING_LEASE_SECONDS"):
        monkeypatch.setattr(f"django.conf.settings.{name}", 3600)
    write(scope, *RESOURCES.values())
    enforce(scope)
    connections["default"].inc_thread_sharing()
    yield lambda: Bridge(scope)
    connections["default"].dec_thread_sharing()


def test_no_history_double_books_and_every_one_settles(new_machine):
    examples = int(os.environ.get("MACHINE_EXAMPLES", 20))
    run_state_machine_as_test(
        seed(int(os.environ.get("MACHINE_SEED", 1)))(new_machine),
        settings=settings(max_examples=examples, stateful_step_count=30, report_multiple_bugs=False),
    )


def teach(id, room):
    return lambda machine: machine.schedule(id, [room], DAYS[0], HOURS[0], None, [])


def request(room):
    return lambda machine: machine.book("a", [room], HOURS[0], weekly=False, sent=None)


def widen(room):
    return lambda machine: machine.change_parts(room, 2, [], False)


def shut(room):
    return lambda machine: machine.close(room, DAYS[0], CLOSED_HOURS[1])


def settle(machine):
    pump(machine.scope)


def take(share_key=None):
    return lambda machine: machine.displace_a_booking(0, None, share_key, [])


def move_away(machine):
    machine.change_or_revive_date("a", DAYS[0], ["U"], HOURS[1], None)


def change_date(to):
    return lambda machine: machine.change_or_cancel_one_date("A", DAYS[1], to, False, [])


BOOKED = [request("R"), settle]
SHARED = [*BOOKED, lambda machine: machine.flip_share_key(0, [])]
CHANGED = [change_date((["S"], DAYS[1], HOURS[0]))]


def test_a_history_may_undo_a_changed_date_if_an_alert_says_so(new_machine):
    machine = new_machine()
    for step in (*CHANGED, teach("A", "R")):
        step(machine)
    unfinished = machine.oracle.ask(UNFINISHED)
    machine.teardown()
    assert ("alert", "class_dates_undone") in unfinished


def test_a_history_may_pass_closed_time_between_a_class_and_its_changed_date(new_machine):
    machine = new_machine()
    machine.teach_weekly("A", ["U"], HOURS[1], False, [])
    machine.close("U", DAYS[1], HOURS[1])
    change_date((["U"], DAYS[1], HOURS[1]))(machine)
    taken = {row.owner for row in machine.oracle.timetable()}
    machine.teach_weekly("A", ["U"], HOURS[1], False, [])
    left = {row.owner for row in machine.oracle.timetable()}
    machine.teardown()
    assert (len(taken), len(left)) == (2, 1)


@pytest.mark.parametrize(
    ("remove_protection", "steps", "complaint"),
    [
        (claims_stop_at_the_room_named, [teach("A", "S"), request("hall")], "Overlap in the timetable"),
        (claims_stop_at_the_room_named, [teach("A", "RS"), teach("B", "SU")], "Overlap in the timetable"),
        (claims_stop_at_the_room_named, [teach("A", "hall")], "with no claim"),
        (new_parts_reserve_nothing, [teach("A", "RS"), teach("B", "U"), widen("RS")], "Overlap in the"),
        (new_parts_reserve_nothing, [teach("A", "RS"), widen("RS")], "with no claim"),
        (
            new_parts_reserve_nothing,
            [teach("A", "RS"), lambda m: m.change_parts("RS", 0, [], False)],
            "Claims:",
        ),
        (any_claims_will_do, [request("RS"), widen("RS"), teach("A", "U")], "Overlap in the timetable"),
        (commands_ignore_closures, [request("hall"), shut("S")], "New time in a closure"),
        (writes_ignore_closures, [shut("RS"), teach("A", "SU")], "New time in a closure"),
        (displacing_deletes_nothing, [*BOOKED, take()], "Overlap in the timetable"),
        (share_keys_save_nobody, [*SHARED, take("joint")], "Displaced needlessly"),
        (pending_dates_give_way, [*BOOKED, move_away, take()], "Displaced while pending"),
        (commands_may_be_blind, [*BOOKED, take(), move_away], "Revived unawares"),
        (notices_are_dropped, [*BOOKED, take()], "Nobody is told"),
        (changed_dates_stand_alone, [*CHANGED, lambda m: m.delete(0, [])], "A stray changed date"),
        (skipped_dates_are_held, [change_date(None)], "A skipped date is held"),
    ],
)
def test_a_history_fails_once_its_protection_is_removed(
    new_machine, monkeypatch, remove_protection, steps, complaint
):
    def play():
        machine = new_machine()
        for step in steps:
            step(machine)
        machine.teardown()

    play()
    remove_protection(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        play()
