import pytest
from django.db.models.functions import Now

from apps.core.errors import Unavailable
from apps.core.flags import set_flags, set_mode
from apps.core.models import Side
from apps.core.ports import PortRefused, timetabler
from apps.cutover.tasks import sweep_reverse_delivery
from apps.ledger.models import Reservation
from apps.timetable.port import LocalTimetabler
from tests.cutover.support import LATER, book, both, claims, is_fully_claimed, perform, refused, run
from tests.enforcing import pump, send
from tests.support import OPERATOR, activity, write


def status_of(api, key="b"):
    return api.get(f"bookings/{key}").json()["status"]


def test_a_rollback_drains_commands_and_keeps_protection_until_it_resumes(enforcing, api):
    assert book(api) == "pending"

    assert run(enforcing, "rollback run")["mode"] == "paused"

    assert (status_of(api), both(enforcing, "reverse_delivery")) == ("confirmed", (False, False))
    assert (book(api, "c", at=LATER), api.change(activity("A2")).json()["code"]) == ("paused", "paused")
    assert is_fully_claimed(enforcing)
    assert "A rollback is under way" in refused(enforcing, "cutover run")[0]
    assert run(enforcing, "rollback resume")["mode"] == "enforcing"
    assert (book(api, "c"), book(api, "c", at=LATER)) == ("resource_conflict", "pending")


def test_ingress_stays_on_until_a_cancellation_has_arrived_but_a_stuck_hold_is_voided(
    enforcing, api, settings
):
    book(api)
    pump(enforcing)
    api.delete("bookings/b", version=2)
    book(api, "stuck", at=LATER)
    settings.BRIDGE_CUTOVER_WAIT_SECONDS = 0

    assert "holds (1), open workflows (1)" in refused(enforcing, "rollback run --to mirror-only")[0]

    assert "not_allowed_now" in refused(enforcing, "rollback ingress-off")[0]
    assert (status_of(api), status_of(api, "stuck")) == ("pending", "rejected")
    assert both(enforcing, "reverse_delivery") == (True, True)
    pump(enforcing)
    run(enforcing, "rollback run --to mirror-only")
    assert status_of(api) == "cancelled"


def test_a_booking_whose_lease_will_be_renewed_gets_its_time_to_drain(enforcing, api):
    book(api)
    Reservation.objects.filter(state="held").update(lease_expires_at=Now())

    run(enforcing, "rollback run")

    assert status_of(api) == "confirmed"


def test_mirror_only_closes_the_resources_and_a_second_cutover_seeds_afresh(enforcing, api):
    book(api)
    run(enforcing, "rollback run --to mirror-only")

    assert (book(api, "c", at=LATER), run(enforcing, "cutover status")["opened"]) == ("mirror_only", [])
    assert api.change(activity("A2", "R2")).json()["code"] == "resource_conflict"
    assert "not_allowed_now" in refused(enforcing, "rollback run --to resume")[0]
    write(enforcing, activity("A1", "R1", at=LATER))
    run(enforcing, "cutover run")
    assert is_fully_claimed(enforcing)
    assert (book(api, "c", "R1", at=LATER), book(api, "c", "R1")) == ("resource_conflict", "pending")


def test_resuming_is_refused_once_timetabler_has_been_mirror_only(enforcing):
    run(enforcing, "rollback run")
    set_mode(scope=enforcing, side=Side.TIMETABLER, mode="mirror_only", by=OPERATOR)
    write(enforcing, activity("Unclaimed", "R2"))

    assert "mirror-only since" in refused(enforcing, "rollback run --to resume")[0]
    assert both(enforcing) == ("paused", "paused")


def test_timetabler_gives_up_the_authority_only_after_resource_booking(enforcing):
    signed = {"operator": "operator", "reason": "a test"}
    timetabler().set_ingress(enforcing.key, on=False, **signed)
    timetabler().set_mode(enforcing.key, mode="paused", **signed)
    with pytest.raises(PortRefused, match="must be mirror-only before"):
        timetabler().set_mode(enforcing.key, mode="mirror_only", **signed)


def test_bookings_can_be_paused_while_timetabler_is_silent(enforcing, api, monkeypatch):
    def silent(*_, **__):
        raise Unavailable()

    protected = claims(enforcing)
    with monkeypatch.context() as patch:
        patch.setattr(LocalTimetabler, "status", silent)
        patch.setattr(LocalTimetabler, "set_mode", silent)
        assert "port_unavailable" in refused(enforcing, "rollback run")[0]
    assert (book(api), claims(enforcing)) == ("paused", protected)
    perform(enforcing, "rollback", "pause settle ingress-off resume")


def test_turning_off_only_timetablers_ingress_pauses_shared_bookings(enforcing, api):
    sweep_reverse_delivery()
    set_flags(scope=enforcing, side=Side.TIMETABLER, by=OPERATOR, reverse_delivery=False)
    assert book(api, "just-before") == "pending"
    send(enforcing)

    sweep_reverse_delivery()

    assert (book(api, at=LATER), status_of(api, "just-before")) == ("paused", "pending")
    assert api.change(activity("A2", "R2")).json()["code"] == "resource_conflict"
    run(enforcing, "cutover run")
    assert both(enforcing, "reverse_delivery") == (False, False)
    run(enforcing, "cutover ingress-on")
    assert book(api, at=LATER) == "pending"
