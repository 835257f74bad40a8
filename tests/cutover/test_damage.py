"""Cutting over and rolling back when a database, a gate or a side is not as it should be."""

from dataclasses import replace

from apps.adapter.hold_recovery import holds, settle_hold
from apps.booking.models import Booking, Occurrence, Opening
from apps.core.errors import Unavailable
from apps.core.flags import set_mode
from apps.core.models import Side
from apps.cutover import gates
from apps.cutover.gates import gate_status
from apps.cutover.models import CUTOVER
from apps.ledger.models import Claim
from apps.timetable.models import Location
from apps.timetable.port import LocalTimetabler
from tests.cutover.support import book, both, claims, perform, refused, run
from tests.enforcing import pump
from tests.support import OPERATOR, activity, deleted, location, write

BOOKED = "booking:b/2027-02-01"


def test_drift_in_a_seeded_ledger_is_left_to_the_next_seed(term):
    perform(term, "cutover", "gates pause drain reconcile verify seed")
    seeded = claims(term)
    Claim.objects.filter(resource__key="location:R1").delete()

    assert run(term, "cutover run")["mode"] == "enforcing"
    assert claims(term) == seeded


def test_a_room_that_became_exclusive_without_capture_blocks_the_cutover(term):
    write(term, location("Field", exclusive=False), activity("F1", "Field"), activity("F2", "Field"))
    Location.objects.filter(key="Field").update(exclusive=True)

    assert "bootstrap_resources" in refused(term, "cutover run")[0]
    assert claims(term) == []


def test_a_seed_keeps_the_room_of_a_booking_that_timetabler_has_forgotten(enforcing, api):
    book(api)
    # As if its commit had been lost in a restore of Timetabler's database, and its echo had not.
    settle_hold(enforcing, holds(enforcing).get().key, void_reason="lost")
    start, end = Booking.objects.values_list("start", "end").get(key="b")
    Occurrence.objects.filter(booking__key="b").update(
        status="confirmed", title="Meeting", resources=["location:R2"], start=start, end=end
    )
    run(enforcing, "rollback run --to mirror-only")
    write(enforcing, activity("A2", "R2"))

    assert [clash["owners"] for clash in refused(enforcing, "cutover run")[1]["conflicts"]] == [
        ["activity:A2", BOOKED]
    ]
    write(enforcing, deleted("activity", "A2"))
    run(enforcing, "cutover run")

    assert book(api, "c") == "resource_conflict"
    api.delete("bookings/b", version=2)
    pump(enforcing)
    assert book(api, "c") == "pending"


def test_a_gate_that_closes_after_enforcement_opens_no_more_resources(term, monkeypatch):
    for step in CUTOVER[:-1]:
        run(term, step.command)
    monkeypatch.setattr(gates, "gate_status", lambda *asked: replace(gate_status(*asked), sandbox=False))

    assert "gate_closed" in refused(term, "cutover run")[0]
    assert not Opening.objects.exists()


def test_a_silent_timetabler_is_not_taken_for_mirror_only(term, monkeypatch):
    def silent(*_, **__):
        raise Unavailable("No answer.")

    set_mode(scope=term, side=Side.TIMETABLER, mode="paused", by=OPERATOR)
    with monkeypatch.context() as patch:
        patch.setattr(LocalTimetabler, "status", silent)
        message = refused(term, "rollback run --to mirror-only")[0]
    assert "not_allowed_now" in message
    assert "nothing to roll back" not in message

    run(term, "rollback run --to mirror-only")
    assert both(term) == ("mirror_only", "mirror_only")
