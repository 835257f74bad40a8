"""`recover` leaves a ledger that matches the timetable, keeps accepted bookings, and says what was lost."""

from functools import partial
from unittest import mock

import pytest

from apps.adapter.inbox import change_set_runner, receive_records
from apps.booking.models import Booking
from apps.core import ports
from apps.core.db.sql import run_sql
from apps.core.errors import NotAllowedNow
from apps.core.models import Alert, Scope
from apps.core.restore_check import check_for_restore
from apps.reconciliation.reconciler import reconcile, seed_mirror
from tests.cutover.support import LATER, book, both, refused, run
from tests.enforcing import pump, send
from tests.protocol.network import Crash
from tests.restores.support import BOOKING, BOTH, TIMETABLER, behind, dump, flow, restart, restore
from tests.shared_bookings.tools import assert_sound, hour
from tests.support import OPERATOR, activity, change_sets, deleted, location, manage, record, write

DAY = "/2027-02-01"


def occupied(api):
    rows = api.occupancy()
    return sorted((row["owner"].removesuffix(DAY), row["resource"][-2:], row["start"][11:13]) for row in rows)


def shut_the_gates(scope):
    """Make it a real scope that has no evidence."""
    run_sql("SET session_replication_role = replica")
    Scope.objects.filter(pk=scope.pk).update(sandbox=False)
    run_sql("RESET session_replication_role")


def assert_recovered(scope, api, broker):
    """The scope works in both directions, and a later check finds nothing."""
    assert (both(scope), behind(scope)) == (("enforcing", "enforcing"), set())
    write(scope, activity("After", "R1", at=hour(20)))
    assert book(api, "after", "R1", at=hour(21)) == "pending"
    flow(scope, broker)
    assert api.get("bookings/after").json()["status"] == "confirmed"
    assert not change_set_runner.waiting(scope).exists()
    assert_sound(scope)
    restart()
    check_for_restore(scope)
    assert behind(scope) == set()


def test_a_restored_ledger_learns_what_it_forgot_without_the_gates(enforcing, api, broker):
    book(api, "pending", "R3")
    backup = dump()
    pump(enforcing)
    for number in range(3):
        write(enforcing, activity("A2", "R2", name=f"Token {number}"))
    book(api, "forgotten", at=LATER)
    flow(enforcing, broker)
    restore(backup, BOOKING)
    shut_the_gates(enforcing)

    report = run(enforcing, "recover")

    assert (report["lost_booking_requests"], report["lost_timetable_changes"]) == (["forgotten"], [])
    assert report["to_check"] == [f"activity:booking:forgotten{DAY}: The activity's booking is gone."]
    assert (book(api, "x"), book(api, "x", at=LATER)) == ("resource_conflict", "resource_conflict")
    assert api.get("bookings/pending").json()["status"] == "confirmed"
    write(enforcing, deleted("activity", "A2"))
    assert book(api, "forgotten", at=LATER) == "pending"
    assert_recovered(enforcing, api, broker)
    assert run(enforcing, "recover")["to_check"] == []


@pytest.fixture
def timetabler_restored(enforcing, api, broker):
    """Since the backup, bookings were made, moved and cancelled, and one took a room that a class left."""
    book(api, "cancelled", "R2")
    book(api, "moved", "R3")
    flow(enforcing, broker)
    backup = dump()
    write(enforcing, activity("A1", "R1", at=LATER), location("R4"))
    api.delete("bookings/cancelled", version=2)
    flow(enforcing, broker)
    book(api, "moved", "R2", version=2)
    flow(enforcing, broker)
    for key, room in (("new", "R3"), ("clashing", "R1"), ("roomless", "R4")):
        assert book(api, key, room) == "pending"
    flow(enforcing, broker)
    book(api, "unechoed", "R2", at=LATER)
    send(enforcing)
    book(api, "unsent", "R3", at=LATER)
    lost = [record(enforcing.key, each.payload) for each in change_sets(enforcing)][:-1]
    restore(backup, TIMETABLER)
    return lost


KEPT = [
    ("activity:A1", "R1", "09"),
    ("booking:moved", "R2", "09"),
    ("booking:new", "R3", "09"),
    ("booking:unechoed", "R2", "14"),
    ("booking:unsent", "R3", "14"),
]


def assert_bookings_kept(report, api):
    assert occupied(api) == KEPT
    assert report["displaced"] == [
        f"booking:clashing{DAY}: It clashes with activity:A1.",
        f"booking:roomless{DAY}: Its room or person is gone.",
    ]
    assert {"activity:A1", "location:R4"} <= set(report["lost_timetable_changes"])
    assert (len(report["reinstated"]), report["to_check"]) == (5, [])
    statuses = [api.get(f"bookings/{key}").json()["status"] for key in ("unsent", "clashing", "cancelled")]
    assert statuses == ["confirmed", "cancelled", "cancelled"]
    assert Alert.objects.filter(name="booking_displaced").count() == 2


def test_a_restored_timetable_gets_the_accepted_bookings_back(timetabler_restored, enforcing, api, broker):
    assert_bookings_kept(run(enforcing, "recover"), api)

    receive_records(timetabler_restored)  # An adapter that was behind meets the lost records only now.

    assert occupied(api) == KEPT
    assert_recovered(enforcing, api, broker)


def test_a_recovery_that_dies_after_each_change_in_turn_is_finished_by_the_next(
    timetabler_restored, enforcing, api, broker, monkeypatch
):
    shut_the_gates(enforcing)
    answer, survived = ports._answer, set()

    def die_once(implementation, operation, *rest):
        reply = answer(implementation, operation, *rest)
        moment = (operation.name, b'"state":null' in rest[1], b"enforcing" in rest[1])
        if operation.name not in ("status", "memory", "set_canary") and moment not in survived:
            survived.add(moment)
            raise Crash
        return reply

    monkeypatch.setattr(ports, "_answer", die_once)
    while True:
        try:
            report = run(enforcing, "recover")
            break
        except Crash:
            assert book(api, "meanwhile", "R1", at=LATER) == "paused"
            change_set_runner.sweep()
    monkeypatch.setattr(ports, "_answer", answer)

    assert {"void", "reinstate", "snapshot", "end_restore", "set_ingress"} <= {name for name, *_ in survived}
    assert_bookings_kept(report, api)
    assert_recovered(enforcing, api, broker)


def test_no_seed_or_repair_undoes_bookings_while_a_recovery_is_unfinished(
    timetabler_restored, enforcing, api, broker
):
    with mock.patch("apps.cutover.recovery.end_open_work", side_effect=Crash), pytest.raises(Crash):
        run(enforcing, "recover")
    for undo in (seed_mirror, partial(reconcile, repair=True)):
        with pytest.raises(NotAllowedNow, match="recover"):
            undo(scope=enforcing, by=OPERATOR)

    assert_bookings_kept(run(enforcing, "recover"), api)
    assert_recovered(enforcing, api, broker)


def test_both_sides_restored_to_different_times(enforcing, api, broker):
    earlier = dump()
    book(api)
    flow(enforcing, broker)
    later = dump()
    write(enforcing, activity("Lost", "R3"))
    write(enforcing, activity("Lost too", "R3", at=LATER))
    flow(enforcing, broker)
    beyond_a_gap = record(enforcing.key, change_sets(enforcing).last().payload)
    restore(earlier, TIMETABLER)
    restore(later, BOOKING)
    receive_records([beyond_a_gap])

    report = run(enforcing, "recover")

    assert {"activity:Lost", "activity:Lost too"} <= set(report["lost_timetable_changes"])
    assert occupied(api) == [("activity:A1", "R1", "09"), ("booking:b", "R2", "09")]
    assert_recovered(enforcing, api, broker)


@pytest.mark.parametrize("steps", ["", "gates pause drain reconcile verify seed"])
def test_a_scope_that_never_enforced_is_not_cut_over_by_a_recovery(term, api, broker, steps):
    early = dump()
    write(term, activity("Lost", "R2"))
    flow(term, broker)
    for step in steps.split():
        run(term, f"cutover {step}")
    restore(early, TIMETABLER)
    shut_the_gates(term)

    report = run(term, "recover --open *")

    assert (report["mode"], report["opened"]) == ("mirror_only", [])
    assert report["lost_timetable_changes"] == ["activity:Lost"]
    assert "gate_closed" in refused(term, "cutover run")[0]
    assert "nothing to recover" in refused(term, "recover --open *")[0]
    write(term, activity("A2", "R3"))
    flow(term, broker)
    assert [owner for owner, *_ in occupied(api)] == ["activity:A1", "activity:A2"]


def test_a_rollback_to_mirror_only_is_not_undone(enforcing, api):
    backup = dump()
    run(enforcing, "rollback run --to mirror-only")
    restore(backup, BOOKING)

    assert (book(api), run(enforcing, "recover")["mode"]) == ("paused", "mirror_only")


def test_clashes_from_before_the_cutover_are_mended_and_then_it_enforces_again(term, api, broker):
    write(term, activity("Twin", "R1"))
    flow(term, broker)
    backup = dump()
    write(term, deleted("activity", "Twin"))
    run(term, "cutover run")
    flow(term, broker)
    restore(backup, TIMETABLER)
    shut_the_gates(term)

    message, report = refused(term, "recover")

    assert ("clashes_found" in message, report["mode"]) == (True, "mirror_only")
    assert [clash["owners"] for clash in report["conflicts"]] == [["activity:A1", "activity:Twin"]]
    write(term, deleted("activity", "Twin"))
    assert run(term, "recover")["opened"] == ["*"]
    assert_recovered(term, api, broker)


def test_a_ledger_from_before_the_cutover_is_told_what_to_open(term, api, broker):
    backup = dump()
    run(term, "cutover run")
    flow(term, broker)
    restore(backup, BOOKING)
    shut_the_gates(term)

    assert run(term, "recover --open location:*")["opened"] == ["location:*"]
    assert_recovered(term, api, broker)


def test_imported_bookings_that_wait_are_placed_before_any_room_opens(term, api, broker, tmp_path):
    def load(title, room):
        (tmp_path / "b.csv").write_text(f"Title,Room,Date,Start,End\n{title},{room},2027-02-01,09:00,10:00")
        assert manage("import_bookings", tmp_path / "b.csv", "--scope", term.key)["waiting"] == 1

    def die(scope):
        assert book(api, "meanwhile", "R3") == "mirror_only"
        raise Crash

    load("Known to Timetabler", "R2")
    backup = dump()
    run(term, "cutover run")
    flow(term, broker)
    restore(backup, BOOKING)
    load("New", "R3")
    shut_the_gates(term)
    with mock.patch("apps.cutover.recovery.place_waiting_bookings", die), pytest.raises(Crash):
        run(term, "recover --open *")

    report = run(term, "recover")

    assert (report["opened"], report["to_check"]) == (["*"], [])
    assert list(Booking.objects.values_list("status", flat=True)) == ["confirmed"] * 2
    assert sorted(room for _, room, _ in occupied(api)) == ["R1", "R2", "R3"]
    assert_recovered(term, api, broker)


def test_both_sides_in_one_database(enforcing, api, broker):
    backup = dump()
    book(api)
    flow(enforcing, broker)
    restore(backup, BOTH)

    assert run(enforcing, "recover")["lost_booking_requests"] == ["b"]
    assert_recovered(enforcing, api, broker)


def test_a_loss_that_only_the_adapters_cursor_shows_is_recovered_when_asked(term, api, broker):
    backup = dump()
    write(term, activity("Lost", "R2"))
    seed_mirror(scope=term, by=OPERATOR)  # So neither the inbox nor Kafka has it.
    restore(backup, TIMETABLER)

    report = run(term, "recover")

    assert (report["mode"], report["lost_timetable_changes"]) == ("mirror_only", ["activity:Lost"])
    write(term, activity("A2", "R3"))
    flow(term, broker)
    assert [owner for owner, *_ in occupied(api)] == ["activity:A1", "activity:A2"]
