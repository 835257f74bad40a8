"""The state machine: both sides' users, with the network, the workers and the operator between them."""

from contextlib import ExitStack
from functools import partial
from unittest import mock

from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
)

from apps.adapter.hold_recovery import holds, recover_overdue_holds
from apps.adapter.inbox import change_set_runner, receive_records
from apps.core.flags import set_flags, set_mode
from apps.core.models import Mode, Side
from apps.reconciliation.reconciler import seed_mirror
from apps.timetable.booking_commands.consumer import command_runner
from tests.enforcing import commands, pump, send
from tests.protocol.booking_users import BookingUsers
from tests.protocol.campus import (
    DAYS,
    HOURS,
    any_one,
    booking_ids,
    divisible,
    fates,
    lesson,
    likely_free,
    places,
    write_fates,
)
from tests.protocol.network import Network
from tests.protocol.oracle import Oracle
from tests.protocol.time_passes import leases_run_out, lookups_fall_due
from tests.protocol.timetabler_users import TimetablerUsers
from tests.support import (
    OPERATOR,
    change_sets,
    deliver,
    record,
    rolled_back,
    write,
)
from timetabler_bridge.references import occurrence_of


class Bridge(TimetablerUsers, BookingUsers, RuleBasedStateMachine):
    def __init__(self, scope):
        super().__init__()
        self.scope, self.network = scope, Network()
        self.oracle = Oracle(scope.pk, non_exclusive=["location:online"])
        self.last_write, self.sent, self.sound = None, set(), True
        self.cancelled, self.edited, self.closed = set(), set(), []
        self.paused_for, self.rightful_alerts = None, set()
        self.weekly = {}  # The last weekly form of each class.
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
        under_way=st.sampled_from(["parts", "displacement", None, "closure", None]),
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
        elif under_way == "displacement":
            self.a_request_meets_a_displacement(0, ["U"], ["reply waits"], is_first=False, sent=None)

    @invariant()
    def nothing_is_double_booked_or_unclaimed(self):
        self.sound = False
        self.oracle.check_safe()
        self.sound = True

    # Left to chance, the room that changes would seldom be one that a waiting command names.

    @rule(id=booking_ids, room=divisible, hours=likely_free, which=st.integers(0, 3), sent=st.none() | fates)
    def parts_change_under_a_command(self, id, room, hours, which, sent):
        self.book(id, [room], hours, weekly=False, sent=None)
        self.change_parts(room, which, [], displacing=False)
        if sent is not None:
            self.a_command_arrives(0, False, sent)

    @rule(id=booking_ids, place=places, hours=likely_free, which=st.integers(0, 3), sent=st.none() | fates)
    def a_room_closes_under_a_command(self, id, place, hours, which, sent):
        self.book(id, place, hours, weekly=False, sent=None)
        self.close((place[0], "S", "hall", place[-1])[which], DAYS[0], hours)
        if sent is not None:
            self.a_command_arrives(0, False, sent)

    @rule(
        which=any_one,
        place=st.none() | places,
        fates=write_fates,
        is_first=st.booleans(),
        sent=st.none() | fates,
    )
    def a_request_meets_a_displacement(self, which, place, fates, is_first, sent):
        """The date's user moves or cancels it just before the write, or while that is under way."""
        for one in self._booked(which)[:1]:
            id, day = occurrence_of(one["id"])
            move = partial(self.change_or_revive_date, id, day, place, ("12:00", "13:00"), sent)
            steps = [
                move if place else partial(self.cancel, id, day, sent),
                partial(self._write, fates, one | {"id": "B"}, displacing=True),
            ]
            for step in steps if is_first else steps[::-1]:
                step()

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

    def _send(self, command, fates):
        self.sent.add(command.pk)
        self.network.begin("command", partial(send, self.scope, command), fates)
