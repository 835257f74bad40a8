"""Dying after every change that a procedure makes, and then running the same command again."""

import itertools
import subprocess
from contextlib import closing
from functools import partial

import pytest
from django.db import connection

from apps.booking.models import Resource
from apps.core.continuity import trust_database
from apps.core.models import Flags
from apps.cutover import canary, modes, procedures, steps
from apps.cutover.models import CUTOVER, Step, StepRecord
from apps.timetable.port import LocalTimetabler
from tests.cutover.support import LATER, SIGNED, book, both, is_fully_claimed, run
from tests.database import restored_afterwards
from tests.live import LiveScope
from tests.protocol.network import Crash
from tests.support import activity, booking, eventually, location, write
from timetabler_bridge.launcher.management import DJANGO

# The halves of a step's work. It also dies before `_finish`, with all done and nothing recorded.
DIES_AFTER = [
    (modes, "_read_back"),
    (steps, "seed_claims"),
    (steps, "set_token_floor"),
    (LocalTimetabler, "set_canary"),
    (canary, "place_booking"),
    (canary, "cancel_booking"),
]


def crashes(monkeypatch, attempt):
    """Yield after each way for `attempt` to die, and then undo all that it and the caller did."""
    left = 0

    def tick():
        nonlocal left
        left -= 1
        if left == 0:
            raise Crash

    def dying(real, *, before=False):
        def call(*arguments, **keywords):
            if before:
                tick()
            result = real(*arguments, **keywords)
            if not before:
                tick()
            return result

        return call

    for point in itertools.count(1):
        left = point
        with restored_afterwards():
            try:
                with monkeypatch.context() as patch:
                    for owner, name in DIES_AFTER:
                        patch.setattr(owner, name, dying(getattr(owner, name)))
                    patch.setattr(procedures, "_finish", dying(procedures._finish, before=True))
                    attempt()
            except Crash:
                connection.close()  # What follows sees only what was committed, and none of its locks.
                yield StepRecord.objects.latest("pk").step
            else:
                left = None
        for flags in Flags.objects.all():  # Undoing is a restore, which would otherwise be noticed.
            trust_database(flags.scope, flags.side)
        if left is None:
            return


def assert_safe(scope):
    timetabler, booking = both(scope)
    assert booking != "enforcing" or timetabler != "mirror_only"


def assert_whole(scope, api):
    assert (both(scope), both(scope, "reverse_delivery")) == (("enforcing",) * 2, (True, True))
    assert is_fully_claimed(scope)
    assert book(api, "after", "R1") == "resource_conflict"
    assert not [row for row in api.occupancy() if "canary" in row["owner"]]
    assert not Resource.objects.filter(key__contains="canary").exists()


def test_a_cutover_that_dies_anywhere_is_finished_by_running_it_again(
    transactional_db, term, api, monkeypatch
):
    """Each step is repeated alone. Where a mode was changing, `cutover run` must find its own way too."""
    died_in = set()
    for step in CUTOVER:
        line = "cutover open *" if step == Step.OPEN else step.command
        changes_a_mode = step in (Step.PAUSE, Step.ENFORCE_TIMETABLER, Step.ENFORCE_BOOKING)
        for dead in crashes(monkeypatch, partial(run, term, line)):
            died_in.add(dead)
            assert_safe(term)
            run(term, "cutover run" if changes_a_mode else line)
            assert not StepRecord.objects.filter(outcome="running").exists()
            if changes_a_mode or step in (Step.CANARY, Step.OPEN):
                run(term, "cutover open *")
                assert_whole(term, api)
        run(term, line)
    assert died_in == set(CUTOVER)


def test_a_blocked_cutover_that_dies_on_its_way_back_still_ends_mirror_only(
    transactional_db, term, monkeypatch
):
    write(term, activity("A2", "R1"))
    for step in ("gates", "pause", "drain", "reconcile"):
        run(term, f"cutover {step}")

    def blocked(line):
        with pytest.raises(Exception, match="clashes_found"):
            run(term, line)

    died_in = []
    for step in crashes(monkeypatch, lambda: blocked("cutover verify")):
        died_in.append(step)
        blocked("cutover run")
        assert (both(term), both(term, "seeded")) == (("mirror_only",) * 2, (False, False))
    assert set(died_in) == {"verify"}


@pytest.mark.parametrize("ending", ["resume", "mirror-only"])
def test_a_rollback_that_dies_anywhere_is_finished_by_running_it_again(
    transactional_db, enforcing, api, monkeypatch, ending
):
    book(api, at=LATER)
    line, died_in = f"rollback run --to {ending}", set()
    for step in crashes(monkeypatch, lambda: run(enforcing, line)):
        died_in.add(step)
        assert_safe(enforcing)
        run(enforcing, line)
        assert api.get("bookings/b").json()["status"] == "confirmed"
        if ending == "resume":
            assert_whole(enforcing, api)
        else:
            assert (both(enforcing), book(api, "after")) == (("mirror_only",) * 2, "mirror_only")
    assert died_in == {"rollback_pause", "settle", "ingress_off", ending.replace("-", "_")}


def test_the_real_command_is_killed_part_way_and_run_again(split_stack):
    with closing(LiveScope(split_stack)) as live:
        live.change(location("R1"), activity("A1", "R1")).raise_for_status()
        command = ["cutover", "run", "--scope", live.key, *SIGNED]
        record = "SELECT step, outcome FROM cutover_steprecord WHERE scope_id = %(scope)s"
        split_stack.stop("commands")  # So the canary cannot pass before the kill.
        with subprocess.Popen([*DJANGO, *command], env=split_stack.environment("booking")) as first:
            try:
                eventually(lambda: live.occupancy()[1:] or first.poll() is not None, pause=0.5)
            finally:
                first.kill()
        split_stack.start("commands")

        assert split_stack.manage_json(*command) == {"mode": "enforcing", "conflicts": []}

        assert {("canary", "interrupted"), ("canary", "done")} <= set(live.rows("booking", record))
        assert [row["owner"] for row in live.occupancy()] == ["activity:A1"]
        assert (
            live.booking.put("bookings/b", json=booking("location:R1")).json()["code"] == "resource_conflict"
        )
        assert (
            split_stack.manage_json("rollback", *command[1:], "--to", "mirror-only")["mode"] == "mirror_only"
        )
