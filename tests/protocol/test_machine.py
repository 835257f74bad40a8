"""Both sides' real use cases, in any order, over a network that loses, repeats, delays and reorders.

For a longer search, set `MACHINE_SEED` to any number and `MACHINE_EXAMPLES` to how many histories to try.
"""

import os
import uuid
from contextlib import ExitStack
from datetime import date
from functools import partial
from unittest import mock

import msgspec
import pytest
from django.db import connections
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from apps.adapter.hold_recovery import holds, recover_overdue_holds
from apps.adapter.inbox import change_set_runner, receive_records
from apps.booking import bookings
from apps.booking.models import Booking
from apps.core.flags import set_flags, set_mode
from apps.core.models import Mode, Side
from apps.reconciliation.reconciler import seed_mirror
from apps.timetable.booking_commands.consumer import command_runner
from apps.timetable.catalogue.closures import add_closure, remove_closure
from apps.timetable.catalogue.merges import merge_entities
from apps.timetable.models import Activity, Location
from tests.enforcing import commands, enforce, pump, send
from tests.protocol.network import FATES, Network
from tests.protocol.oracle import Oracle
from tests.protocol.protections import (
    any_claims_will_do,
    claims_stop_at_the_room_named,
    commands_ignore_closures,
    new_parts_reserve_nothing,
    writes_ignore_closures,
)
from tests.protocol.time_passes import leases_run_out, lookups_fall_due
from tests.support import (
    OPERATOR,
    activity,
    booking,
    change_sets,
    deleted,
    deliver,
    location,
    record,
    rolled_back,
    staff,
    write,
)
from timetabler_bridge.states import Closure, Key

DAYS = (date(2027, 2, 1), date(2027, 2, 8))
HOURS = (("09:00", "10:00"), ("10:00", "11:00"), ("09:30", "10:30"))
# Three rooms in a row. Either pair of neighbours opens into one, and so do all three.
RESOURCES = {
    "R": location("R"),
    "S": location("S"),
    "U": location("U"),
    "RS": location("RS", parts=["R", "S"]),
    "SU": location("SU", parts=["S", "U"]),
    "hall": location("hall", parts=["RS", "U"]),
    "online": location("online", exclusive=False),
    "T": staff("T"),
}
# What each room's parts may become. Some of these make a cycle with others, and are refused.
LAYOUTS = {
    "R": (["U"], [], ["S"], ["hall"]),
    "RS": (["R"], ["R", "S"], ["R", "S", "U"], []),
    "SU": (["U"], ["S", "U"], ["R", "U"], ["U", "online"]),
    "hall": (["U"], ["RS", "U"], ["RS", "SU"], ["R", "S"]),
}
CLOSED_HOURS = (("09:00", "11:00"), ("09:00", "09:30"), ("10:00", "10:15"))

days = st.sampled_from(DAYS)
hours = st.sampled_from(HOURS)
places = st.sampled_from(
    [("R",), ("RS",), ("S",), ("SU",), ("hall",), ("U",), ("R", "T"), ("S", "online"), ("hall", "R")]
)
divisible = st.sampled_from(["RS", "SU", "hall", "R"])
likely_free = st.sampled_from([("11:00", "12:00"), ("12:00", "13:00"), *HOURS[1:]])
booking_ids = st.sampled_from("ab")
activity_ids = st.sampled_from(["A", "B", f"booking:a/{DAYS[0]}", f"booking:b/{DAYS[0]}"])
share_keys = st.sampled_from([None, "joint"])
any_one = st.integers(0, 5)
fates = st.lists(st.sampled_from(FATES), max_size=2)
# A write's calls are its reserve and its confirm. Most are held up, so that others run in between.
write_fates = st.sampled_from([["reply waits"], ["arrives", "waits"], ["reply waits", "late"]]) | fates


def times(day, hours):
    return [f"{day}T{hour}" for hour in hours]


def keys_of(place):
    return [f"{kind_of(id)}:{id}" for id in place]


def lesson(id, place, day, hours, share_key=None):
    rooms, tutors = [id for id in place if id != "T"], [id for id in place if id == "T"]
    return activity(id, *rooms, staff=tutors, at=times(day, hours), share_key=share_key)


def kind_of(id):
    return RESOURCES[id]["type"]


class Bridge(RuleBasedStateMachine):
    def __init__(self, scope):
        super().__init__()
        self.scope, self.network = scope, Network()
        self.oracle = Oracle(scope.pk, non_exclusive=["location:online"])
        self.last_write, self.sent, self.sound = None, set(), True
        self.cancelled, self.edited, self.closed = set(), set(), []
        self.paused_for, self.rightful_alerts = None, set()
        self.undo = ExitStack()
        self.undo.enter_context(rolled_back())
        self.undo.enter_context(mock.patch("apps.core.ports._answer", self.network))
        self.undo.callback(self.network.abandon)

    def teardown(self):
        with self.undo:
            if self.sound:
                self.come_to_rest()

    @initialize(
        busy=st.sampled_from([("SU", "R"), ("S", "R"), ("U", "RS"), None]),
        under_way=st.sampled_from(["parts", None, "closure", None]),
    )
    def begin(self, busy, under_way):
        """A short search leaves some rules almost untried, so a history may begin with a stale command."""
        if busy:
            write(self.scope, lesson("A", busy[:1], DAYS[0], HOURS[0]))
            self.book("a", busy[1:], HOURS[0], weekly=True, sent=None)
            pump(self.scope)
        if under_way == "parts":
            self.parts_change_under_a_command("b", "hall", HOURS[1], 3, None)
        elif under_way == "closure":
            self.a_room_closes_under_a_command("b", ["hall"], HOURS[1], 1, None)

    @invariant()
    def nothing_is_double_booked_or_unclaimed(self):
        self.sound = False
        self.oracle.check_safe()
        self.sound = True

    # Timetabler's users.

    @rule(id=activity_ids, place=places, day=days, hours=hours, share_key=share_keys, fates=write_fates)
    def schedule(self, id, place, day, hours, share_key, fates):
        self._write(fates, lesson(id, place, day, hours, share_key))

    @rule(which=any_one, place=places, hours=hours, fates=write_fates)
    def move(self, which, place, hours, fates):
        for one in self._activities(which)[:1]:
            self._write(fates, lesson(one["id"], place, DAYS[0], hours, one["state"]["share_key"]))

    @rule(which=any_one, fates=write_fates)
    def swap(self, which, fates):
        if len(pair := self._activities(which)[:2]) == 2:
            self._write(fates, pair[0] | {"id": pair[1]["id"]}, pair[1] | {"id": pair[0]["id"]})

    @rule(which=any_one, fates=write_fates)
    def teach_jointly(self, which, fates):
        if len(pair := self._activities(which)[:2]) == 2:
            state = pair[0]["state"] | {"share_key": "joint"}
            self._write(fates, *(one | {"state": state} for one in pair))

    @rule(which=any_one, fates=write_fates)
    def flip_share_key(self, which, fates):
        for one in self._activities(which)[:1]:
            one["state"]["share_key"] = None if one["state"]["share_key"] else "joint"
            self._write(fates, one)

    @rule(which=any_one, fates=write_fates)
    def delete(self, which, fates):
        for one in self._activities(which)[:1]:
            self._write(fates, deleted("activity", one["id"]))

    @rule(id=st.sampled_from(["S", "T", "RS"]), exists=st.booleans(), fates=write_fates)
    def delete_or_restore_resource(self, id, exists, fates):
        self.edited |= set("ab")
        self._write(fates, RESOURCES[id] if exists else deleted(kind_of(id), id))

    @rule(id=divisible, which=st.integers(0, 3), fates=write_fates)
    def change_parts(self, id, which, fates):
        closures = Location.objects.filter(scope=self.scope, key=id).values_list("closures", flat=True)
        self._write(fates, location(id, parts=LAYOUTS[id][which], closures=closures.first() or []))

    @rule(pair=st.sampled_from([("S", "U"), ("U", "R"), ("RS", "SU"), ("S", "RS")]), fates=write_fates)
    def merge_rooms(self, pair, fates):
        self._edit_catalogue(fates, merge_entities, kind="location", dropped=pair[0], kept=pair[1])

    @rule(id=st.sampled_from(list(RESOURCES)), day=days, hours=st.sampled_from(CLOSED_HOURS))
    def close(self, id, day, hours):
        self.closed.append({"keys": [Key(kind_of(id), id)], "closure": Closure(*times(day, hours))})
        self._edit_catalogue([], add_closure, **self.closed[-1])

    @precondition(lambda self: self.closed)
    @rule(which=any_one)
    def reopen(self, which):
        self._edit_catalogue([], remove_closure, **self.closed.pop(which % len(self.closed)))

    @precondition(lambda self: self.last_write)
    @rule(fates=fates)
    def repeat_last_write(self, fates):
        self.network.begin("write", self.last_write, fates)

    # Resource Booking's users. `sent` gives the fates of a command that leaves at once.

    @rule(id=booking_ids, place=places, hours=hours, weekly=st.booleans(), sent=st.none() | fates)
    def book(self, id, place, hours, weekly, sent):
        rrule = "FREQ=WEEKLY;COUNT=2" if weekly else None
        body = booking(*keys_of(place), at=times(DAYS[0], hours), rrule=rrule, version=self._next_version(id))
        self._request(bookings.place_booking, id, sent, body=msgspec.convert(body, bookings.BookingBody))

    @rule(id=booking_ids, day=days, place=st.none() | places, hours=hours, sent=st.none() | fates)
    def change_or_revive_date(self, id, day, place, hours, sent):
        start, end = times(day, hours)
        body = bookings.OccurrenceBody(self._next_version(id), None, place and keys_of(place), start, end)
        self._request(bookings.place_occurrence, id, sent, day=day, body=body)

    @rule(id=booking_ids, day=st.none() | days, sent=st.none() | fates)
    def cancel(self, id, day, sent):
        use_case = partial(bookings.cancel_occurrence, day=day) if day else bookings.cancel_booking
        self._request(use_case, id, sent, version=self._next_version(id))

    # Left to chance, the room that changes would seldom be one that a waiting command names.

    @rule(id=booking_ids, room=divisible, hours=likely_free, which=st.integers(0, 3), sent=st.none() | fates)
    def parts_change_under_a_command(self, id, room, hours, which, sent):
        self.book(id, [room], hours, weekly=False, sent=None)
        self.change_parts(room, which, [])
        if sent is not None:
            self.a_command_arrives(0, False, sent)

    @rule(id=booking_ids, place=places, hours=likely_free, which=st.integers(0, 3), sent=st.none() | fates)
    def a_room_closes_under_a_command(self, id, place, hours, which, sent):
        self.book(id, place, hours, weekly=False, sent=None)
        self.close((place[0], "S", "hall", place[-1])[which], DAYS[0], hours)
        if sent is not None:
            self.a_command_arrives(0, False, sent)

    # The network, the workers and the operator.

    @precondition(lambda self: self.network.standing)
    @rule(which=any_one)
    def a_job_goes_on(self, which):
        self.network.go_on(which)

    @precondition(lambda self: self.network.strays)
    @rule(which=any_one)
    def a_stray_call_arrives(self, which):
        self.network.deliver_stray(which)

    @rule(which=any_one, again=st.booleans(), fates=fates)
    def a_command_arrives(self, which, again, fates):
        newest_first = [c for c in commands(self.scope).reverse() if again or c.pk not in self.sent]
        if newest_first:
            self._send(newest_first[which % len(newest_first)], fates)

    @rule(which=st.none() | any_one)
    def change_sets_arrive(self, which):
        if which is None:
            deliver(self.scope)
        else:
            chosen = change_sets(self.scope).reverse()[which : which + 1]
            receive_records([record(self.scope.key, each.payload) for each in chosen])

    @rule(expired=st.integers(0, 3), for_good=st.booleans(), fates=fates)
    def the_sweep_settles(self, expired, for_good, fates):
        oldest = holds(self.scope).order_by("pk")[:expired]
        leases_run_out(holds(self.scope).filter(pk__in=oldest), for_good=for_good)
        lookups_fall_due(self.scope)
        self.network.begin("sweep", partial(recover_overdue_holds, self.scope), fates)

    @rule(side=st.sampled_from(Side.values), what=st.sampled_from(["writes", "ingress"]))
    def pause(self, side, what):
        if what == "writes":
            set_mode(scope=self.scope, side=side, mode=Mode.PAUSED, by=OPERATOR)
        else:
            set_flags(scope=self.scope, side=side, by=OPERATOR, reverse_delivery=False)
        self.paused_for = 0

    @invariant()
    def a_pause_lasts_three_steps(self):
        """Left to chance, most of a history would be refusals."""
        if self.paused_for == 3:
            self._resume()
        elif self.paused_for is not None:
            self.paused_for += 1

    @rule(fates=fates)
    def parked_commands_are_retried(self, fates):
        self.network.begin("drain", partial(command_runner.drain, self.scope), fates)

    # Two seeds would share the one connection's worksheet.
    @precondition(lambda self: all(job.name != "seed" for job in self.network.standing))
    @rule(fates=fates)
    def seed_from_a_snapshot(self, fates):
        self.rightful_alerts.add("reconciliation_failed")  # A seed that loses its snapshot asks for help.
        self.network.begin("seed", partial(seed_mirror, scope=self.scope, by=OPERATOR), fates)

    def come_to_rest(self):
        self._resume()
        for step in (
            self.network.heal,
            partial(command_runner.drain, self.scope),
            partial(send, self.scope),
            partial(deliver, self.scope),
            partial(change_set_runner.drain, self.scope),
            partial(self.the_sweep_settles, 1000, True, []),
        ):
            step()
            self.oracle.check_safe()
        self.oracle.check_at_rest(alerts=self.rightful_alerts)
        # A change of parts and a merge take a token for each activity in the room, as an edit does.
        self.edited |= {id for id in "ab" for key in self.oracle.rewritten if f":booking:{id}/" in key}
        for id in self.cancelled - self.edited:
            held = [row for row in self.oracle.timetable() if row.owner.startswith(f"booking:{id}/")]
            assert not held, f"Booking {id} was last cancelled, and still holds {held}"

    def _resume(self):
        if self.paused_for is not None:
            self.paused_for = None
            for side in Side.values:
                set_mode(scope=self.scope, side=side, mode=Mode.ENFORCING, by=OPERATOR)
                set_flags(scope=self.scope, side=side, by=OPERATOR, reverse_delivery=True)

    def _activities(self, first):
        """Give each activity as the change that would write it again, starting anywhere among them."""
        stored = Activity.objects.filter(scope=self.scope).order_by("key")
        states = list(stored.values("key", "name", "locations", "staff", "share_key", "occurrences"))
        changes = [{"type": "activity", "id": state.pop("key"), "state": state} for state in states]
        first %= len(changes) or 1
        return changes[first:] + changes[:first]

    def _write(self, fates, *changes):
        self.edited |= {id for id in "ab" for each in changes if each["id"].startswith(f"booking:{id}/")}
        self.last_write = partial(write, self.scope, *changes, request_id=str(uuid.uuid4()))
        self.network.begin("write", self.last_write, fates)

    def _edit_catalogue(self, fates, use_case, **arguments):
        self.rightful_alerts.add("catalogue_fields_cleared")  # A program's write may leave this edit out.
        self.last_write = partial(
            use_case, scope=self.scope, form_id=str(uuid.uuid4()), by=OPERATOR, **arguments
        )
        self.network.begin("write", self.last_write, fates)

    def _next_version(self, id):
        return 1 + sum(Booking.objects.filter(scope=self.scope, key=id).values_list("version", flat=True))

    def _request(self, use_case, id, sent, **arguments):
        def work():
            use_case(scope=self.scope, key=id, by=OPERATOR, **arguments)
            (self.cancelled.add if use_case is bookings.cancel_booking else self.cancelled.discard)(id)

        before = commands(self.scope).count()
        self.network.begin("request", work, [])
        if sent is not None:
            for command in commands(self.scope)[before:]:
                self._send(command, sent)

    def _send(self, command, fates):
        self.sent.add(command.pk)
        self.network.begin("command", partial(send, self.scope, command), fates)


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
    return lambda machine: machine.change_parts(room, 2, [])


def shut(room):
    return lambda machine: machine.close(room, DAYS[0], CLOSED_HOURS[1])


@pytest.mark.parametrize(
    ("remove_protection", "steps", "complaint"),
    [
        (claims_stop_at_the_room_named, [teach("A", "S"), request("hall")], "Overlap in the timetable"),
        (claims_stop_at_the_room_named, [teach("A", "RS"), teach("B", "SU")], "Overlap in the timetable"),
        (claims_stop_at_the_room_named, [teach("A", "hall")], "with no claim"),
        (new_parts_reserve_nothing, [teach("A", "RS"), teach("B", "U"), widen("RS")], "Overlap in the"),
        (new_parts_reserve_nothing, [teach("A", "RS"), widen("RS")], "with no claim"),
        (new_parts_reserve_nothing, [teach("A", "RS"), lambda m: m.change_parts("RS", 0, [])], "Claims:"),
        (any_claims_will_do, [request("RS"), widen("RS"), teach("A", "U")], "Overlap in the timetable"),
        (commands_ignore_closures, [request("hall"), shut("S")], "New time in a closure"),
        (writes_ignore_closures, [shut("RS"), teach("A", "SU")], "New time in a closure"),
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
