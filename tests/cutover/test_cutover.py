import pytest
from django.db import connection

from apps.booking.models import Resource
from apps.core.db import locks
from apps.core.db.sql import run_sql
from apps.core.models import AuditEntry, Flags, Side
from apps.cutover import modes
from apps.cutover.gates import GateClosed
from apps.cutover.models import CUTOVER, Step, StepRecord
from apps.cutover.procedures import queue_step, situation_of
from apps.cutover.tasks import perform_queued_step
from apps.ledger.models import Claim
from apps.ledger.reservations import next_token
from apps.timetable.models import Activity
from apps.timetable.port import LocalTimetabler
from tests.cutover.support import LATER, book, both, claims, is_fully_claimed, perform, refused, run
from tests.support import OPERATOR, activity, booking, deleted, deliver, location, stored_rows, write

TO_SEED = "gates pause drain reconcile verify seed"


def test_a_cutover_claims_every_class_and_leaves_no_canary(term, api):
    write(term, location("Field", exclusive=False), activity("F1", "Field"), activity("F2", "Field"))
    write(term, *(activity(id, "R2", share_key="exam", at=LATER) for id in ("E1", "E2")))
    api.put("resources/den", {"name": "Den"})
    api.put("bookings/own", booking("local:den"))
    deliver(term)
    occupancy, own, earlier_token = api.occupancy(), Claim.objects.get(), next_token()

    assert run(term, "cutover run") == {"mode": "enforcing", "conflicts": []}

    assert api.occupancy() == occupancy
    assert not Resource.objects.filter(key__contains="canary").exists()
    assert Claim.objects.filter(pk=own.pk).exists()
    assert {holder for *_, holder in claims(term)} == {"open", "share:exam", "activity:A1", own.holder}
    assert is_fully_claimed(term)
    assert min(both(term, "token_floor")) == max(both(term, "token_floor")) > earlier_token
    assert [(each.step, each.outcome) for each in StepRecord.objects.order_by("pk")] == [
        (step, "done") for step in CUTOVER
    ]
    assert AuditEntry.objects.filter(action__startswith="cutover.", actor="operator").count() == len(CUTOVER)
    assert (book(api, "over", "R1"), book(api, "free", "R2")) == ("resource_conflict", "pending")
    before = stored_rows()
    assert run(term, "cutover run")["mode"] == "enforcing"
    assert stored_rows() == before


def test_clashes_seed_nothing_and_leave_the_scope_where_they_can_be_fixed(term, api):
    half_past = ("2027-02-01T09:30", "2027-02-01T11:00")
    write(term, activity("A2", "R1", staff=["s1"], at=half_past), activity("A3", "R1", at=LATER))

    message, report = refused(term, "cutover run")

    clash = {"owners": ["activity:A1", "activity:A2"], "resource": "location:R1", "count": 2}
    clash |= {"start": "2027-02-01T09:30:00Z", "end": "2027-02-01T10:00:00Z"}
    assert report == {"mode": "mirror_only", "conflicts": [clash]}
    assert "clashes_found" in message
    assert api.get("clashes").json() == {"results": [clash], "next": None}
    assert (claims(term), both(term, "token_floor")) == ([], (0, 0))
    assert "not_allowed_now" in refused(term, "cutover seed")[0]
    write(term, deleted("activity", "A2"))
    assert run(term, "cutover run")["mode"] == "enforcing"


def test_steps_are_allowed_only_in_turn_and_resources_open_in_groups(term, api):
    for step in CUTOVER[:-1]:
        ahead = CUTOVER[CUTOVER.index(step) + 1 :]
        allowed = situation_of(term).allowed
        assert step in allowed
        assert not set(ahead) & set(allowed)
        assert "not_allowed_now" in refused(term, ahead[0].command)[0]
        run(term, step.command)
    assert book(api) == "mirror_only"
    assert "location:R9" in refused(term, "cutover open location:R9")[0]
    run(term, "cutover open location:R2")
    assert (book(api), book(api, "other", "R1", at=LATER)) == ("pending", "mirror_only")
    assert run(term, "cutover status")["opened"] == ["location:R2"]


def test_a_side_that_does_not_attest_enforcement_keeps_shared_writes_paused(term, api, monkeypatch):
    perform(term, "cutover", TO_SEED)
    with monkeypatch.context() as patch:
        patch.setattr(LocalTimetabler, "set_mode", lambda *_, **__: None)
        assert "reports that its mode is paused" in refused(term, "cutover enforce-timetabler")[0]
    run(term, "cutover enforce-timetabler")
    assert (book(api), api.change(activity("A2", "R2")).json()["code"]) == ("paused", "paused")

    Flags.objects.filter(scope=term, side=Side.TIMETABLER).update(mode="paused")
    assert "Timetabler must enforce first" in refused(term, "cutover enforce-booking")[0]
    assert both(term) == ("paused", "paused")


def test_an_ordinary_scope_needs_both_gates_at_the_start_and_again_at_enforcement(
    term, make_scope, monkeypatch
):
    ordinary = make_scope(sandbox=False)
    assert "phase 1 gate is closed" in refused(ordinary, "cutover run")[0]
    assert both(ordinary) == ("mirror_only", "mirror_only")
    perform(term, "cutover", TO_SEED)

    def second_is_closed(scope, phase):
        if phase == 2:
            raise GateClosed()

    for step in ("enforce-timetabler", "enforce-booking"):
        with monkeypatch.context() as patch:
            patch.setattr(modes, "require_gate", second_is_closed)
            assert "gate_closed" in refused(term, f"cutover {step}")[0]
        run(term, f"cutover {step}")


def test_a_drain_that_cannot_finish_says_what_it_waits_for(term, settings):
    settings.BRIDGE_CUTOVER_WAIT_SECONDS = 0
    assert "change sets not yet applied (1)" in refused(term, "cutover run")[0]
    assert run(term, "rollback run --to mirror-only")["mode"] == "mirror_only"


def test_a_class_that_the_mirror_cannot_know_of_blocks_the_cutover(term):
    Activity.objects.update(locations=["R2"])
    assert "backfill_term" in refused(term, "cutover run")[0]
    assert claims(term) == []


def test_a_second_operator_is_turned_away(term, monkeypatch):
    monkeypatch.setattr("apps.core.db.locks.WAIT_SECONDS", 0)
    other = connection.copy()
    try:
        other.cursor().execute("SELECT pg_advisory_lock(%s::int, %s::int)", [locks.PROCEDURE, term.pk])
        assert "procedure_busy" in refused(term, "cutover run")[0]
    finally:
        other.close()
    assert run_sql("SELECT count(*) FROM cutover_steprecord") == [(0,)]


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_worker_performs_a_queued_step_unless_an_operator_has_moved_on(enforcing, overtaken):
    queued = queue_step(scope=enforcing, step=Step.ROLLBACK_PAUSE, by=OPERATOR)
    assert (situation_of(enforcing).under_way, situation_of(enforcing).allowed) == (queued, [])
    if overtaken:
        run(enforcing, "cutover ingress-on")
    perform_queued_step(enforcing.pk)
    queued.refresh_from_db()
    assert (queued.outcome, both(enforcing)[0]) == (
        ("failed", "enforcing") if overtaken else ("done", "paused")
    )
