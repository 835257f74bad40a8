"""Reconciling a scope that enforces: mappings, activities, the outbox, the ledger, workflows and bookings."""

from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.db.models import F
from django.utils import timezone

from apps.booking.models import Booking, Occurrence, Workflow
from apps.core.errors import BridgeError
from apps.core.flags import set_mode
from apps.core.models import AuditEntry, Flags, Mode, Side
from apps.core.ports import PortRefused, PortUnavailable, timetabler
from apps.ledger.models import Claim, Ownership, Reservation
from apps.outbox.models import Aggregate, Replay
from apps.reconciliation import owners
from apps.reconciliation.models import Finding
from apps.timetable import inspection
from apps.timetable.models import Activity, Owner, ReservationReceipt
from apps.timetable.port import LocalTimetabler
from tests.admin.people import make_user, signed_in
from tests.enforcing import commands, enforce, pump, send
from tests.factories import DeliveryFactory
from tests.reconciliation.tools import found, open_alerts, repair, report
from tests.support import OPERATOR, activity, booking, change_sets, deleted, deliver, location, manage, write

BOOKED = "booking:b/2027-02-01"
TEN, NOON = ("2027-02-01T10:00", "2027-02-01T11:00"), ("2027-02-01T12:00", "2027-02-01T13:00")
APPROVAL = ("--operator", "operator", "--reason", "Ticket 7")


@pytest.fixture(autouse=True)
def _booked(api, scope):
    """Room R has booking b at nine and activity A at ten."""
    write(scope, location("R"), location("S"))
    enforce(scope)
    write(scope, activity("A", "R", at=TEN))
    api.put("bookings/b", booking("location:R"))
    pump(scope)


def claims():
    return sorted(Claim.objects.values_list("owner", "resource__key", "during__startswith", "hold"), key=str)


def age(**fields):
    past = timezone.now() - timedelta(minutes=5)
    Reservation.objects.filter(state="held").update(created_at=past, **dict.fromkeys(fields, past))


def published(scope):
    commands(scope).update(status="published", attempts=1)


def unheard(scope, monkeypatch):
    """Timetabler commits the waiting commands, and its confirmation is lost."""
    with monkeypatch.context() as patch:
        patch.setattr("apps.timetable.booking_commands.handler.tell_authority_of_all", lambda *_: None)
        send(scope)


def test_a_vanished_activity_keeps_its_claims_and_is_restored_only_on_approval(api, scope):
    before, token = claims(), Owner.objects.get(key=BOOKED).fencing_token
    Activity.objects.filter(key=BOOKED).delete()
    with pytest.raises(CommandError, match="Reconcile first"):
        manage("reconcile", "--scope", scope.key, "--restore", BOOKED, *APPROVAL)

    assert found(repair(scope).last) == {f"activity:{BOOKED}": ("missing", "no_activity")}
    assert "reconciliation_diverged" in open_alerts(scope)
    assert api.change(activity("B", "R")).status_code == 409
    with pytest.raises(PortRefused, match="needs approval"):
        timetabler().reemit(scope.key, versions={BOOKED: 1}, operator="operator", reason="")
    with pytest.raises(CommandError, match="needs --operator"):
        manage("reconcile", "--scope", scope.key, "--restore", BOOKED)
    assert not Activity.objects.filter(key=BOOKED).exists()

    for _ in range(2):
        assert manage("reconcile", "--scope", scope.key, "--restore", BOOKED, *APPROVAL)["missing"] == 0
        deliver(scope)
    assert Activity.objects.get(key=BOOKED).locations == ["R"]
    assert Ownership.objects.get(owner=BOOKED).fencing_token > token
    assert (claims(), open_alerts(scope), api.get("bookings/b").json()["version"]) == (before, {}, 1)
    assert AuditEntry.objects.get(action="activity.restore").reason == "Ticket 7"


DAMAGE = {
    "no_claim": lambda: Claim.objects.filter(owner=BOOKED).delete(),
    "claims": lambda: Claim.objects.filter(owner=BOOKED).update(holder="share:x"),
    "ledger_token": lambda: Owner.objects.filter(key=BOOKED).delete(),
    "uncaptured": lambda: Aggregate.objects.filter(aggregate_id=BOOKED).update(state_hash="0"),
    "occurrence": lambda: Occurrence.objects.update(resources=["location:S"], fencing_token=10**9),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_where_versions_differ_timetablers_state_is_emitted_again_once(api, scope, cause):
    before, other = claims(), Ownership.objects.get(owner="activity:A").fencing_token
    DAMAGE[cause]()
    emitted = change_sets(scope).count()

    first, last = repair(scope)
    assert [(f.aggregate_id, f.cause, f.repaired) for f in first.findings.all()] == [(BOOKED, cause, True)]
    deliver(scope)

    assert (found(last), found(repair(scope).first)) == ({}, {})
    assert change_sets(scope).count() == emitted + 1
    assert (claims(), Occurrence.objects.get().resources) == (before, ["location:R"])
    assert Ownership.objects.get(owner="activity:A").fencing_token == other
    audited = AuditEntry.objects.filter(action__in=["reconciliation.repair", "activity.reemit"])
    assert sorted(audited.values_list("side", "actor")) == [
        (side, OPERATOR.name) for side in sorted(Side.values)
    ]


def test_a_state_that_would_double_book_is_refused_and_the_rest_is_repaired(scope):
    before, nine = claims(), Activity.objects.get(key=BOOKED).occurrences
    Activity.objects.filter(key="A").update(occurrences=nine)
    Occurrence.objects.update(title="Wrong")

    [left] = repair(scope).last.findings.all()

    assert (str(left), left.cause, claims()) == ("activity:A", "uncaptured", before)
    refused = Finding.objects.filter(aggregate_id="A").earliest("pk")
    assert (refused.repaired, refused.evidence["refused"]) == (False, "resource_conflict")


def test_a_claim_of_nobody_is_ended_by_a_tombstone_under_a_reservation(api, scope):
    write(scope, activity("gone", "S"))
    Claim.objects.filter(owner="activity:gone").update(owner="activity:ghost", holder="activity:ghost")
    write(scope, deleted("activity", "gone"))
    first, last = repair(scope)
    assert (found(first), found(last)) == ({"activity:ghost": ("orphaned", "no_owner")}, {})
    assert [owner for owner, *_ in claims()] == ["activity:A", BOOKED]


def test_an_activity_that_timetabler_has_wholly_forgotten_keeps_its_claims(scope):
    before = claims()
    for rows in (Activity.objects.filter(key="A"), Owner.objects.filter(key="A")):
        rows.delete()
    Aggregate.objects.filter(aggregate_id="A").delete()

    assert found(repair(scope).last) == {"activity:A": ("ambiguous", "ledger_ahead")}
    assert claims() == before


def _forget_a_commit():
    Ownership.objects.filter(owner=BOOKED).update(fencing_token=F("fencing_token") + 1)
    DAMAGE["claims"]()


CONTRADICTIONS = {
    "ledger_ahead": _forget_a_commit,
    "unreadable": lambda: Activity.objects.filter(key=BOOKED).update(occurrences=[{"start": "soon"}]),
    "booking_behind": lambda: Owner.objects.filter(key=BOOKED).update(booking_version=9),
    "no_booking": lambda: Occurrence.objects.all().delete(),
}


@pytest.mark.parametrize("cause", CONTRADICTIONS)
def test_contradictions_are_reported_and_left_alone(scope, cause):
    CONTRADICTIONS[cause]()
    before = claims(), change_sets(scope).count()
    assert found(repair(scope).last) == {f"activity:{BOOKED}": ("ambiguous", cause)}
    assert (claims(), change_sets(scope).count()) == before
    with pytest.raises(CommandError, match="Differences from Timetabler: 1"):
        manage("reconcile", "--scope", scope.key)


def test_a_repair_does_not_void_a_booking_whose_lease_will_be_renewed(api, scope):
    id = api.put("bookings/c", booking("location:S")).json()["last_request"]["workflow_id"]
    age(lease_expires_at=True)

    repair(scope)

    assert Reservation.objects.get(key=id).state == "held"


def test_an_expired_hold_is_freed_only_through_void_and_nothing_else_moves(api, scope, monkeypatch, settings):
    settings.BRIDGE_BOOKING_WAIT_SECONDS = 0
    before = claims()
    id = api.put("bookings/c", booking("location:S")).json()["last_request"]["workflow_id"]
    age(lease_expires_at=True)
    assert found(report(scope)) == {f"reservation:{id}": ("orphaned", "expired_hold")}

    def unreachable(*_, **__):
        raise PortUnavailable()

    with monkeypatch.context() as patch:
        patch.setattr(LocalTimetabler, "void", unreachable)
        with pytest.raises(BridgeError):
            repair(scope)
    assert Reservation.objects.get(key=id).state == "held"

    assert found(repair(scope).last) == {}
    send(scope, commands(scope).last())  # The command arrives after all.
    assert ReservationReceipt.objects.get(reservation_id=id).outcome == "voided"
    assert (claims(), dict(Booking.objects.values_list("key", "status"))) == (
        before,
        {"b": "confirmed", "c": "rejected"},
    )
    assert AuditEntry.objects.filter(action="reservation.release", subject=id).count() == 1


def test_an_expired_hold_that_was_committed_is_confirmed(api, scope, monkeypatch):
    id = api.put("bookings/c", booking("location:S")).json()["last_request"]["workflow_id"]
    unheard(scope, monkeypatch)
    age(lease_expires_at=True)
    first, last = repair(scope)
    assert (found(first), found(last)) == ({f"reservation:{id}": ("stuck", "unsettled")}, {})
    assert Reservation.objects.get(key=id).state == "confirmed"


@pytest.mark.parametrize("cause", ["lost_command", "lost_cancellation"])
def test_a_lost_command_is_replayed_once(api, scope, cause):
    if cause == "lost_command":
        api.put("bookings/b", booking("location:S", version=2))
    else:
        api.delete("bookings/b", version=2)
    age()
    assert list(found(report(scope)).values()) == [("stuck", "unsent_command")]
    published(scope)
    assert list(found(report(scope)).values()) == [("stuck", cause)]

    counts = manage("reconcile", "--scope", scope.key, "--repair")
    assert counts == {"watermark": 3, "missing": 0, "stale": 1, "orphaned": 0}
    repair(scope)
    send(scope, Replay.objects.get(side="booking").change_set)
    deliver(scope)
    assert api.get("workflows/b").json()["outcome"] == "applied"


@pytest.mark.parametrize("way", ["repair", "command", "console"])
def test_a_dead_lettered_command_gets_a_new_budget(api, scope, way):
    DeliveryFactory(scope=scope, side="booking", published_sequence=1)
    api.delete("bookings/b", version=2)
    dead = commands(scope).filter(sequence=2)
    dead.update(status="dead_letter", attempts=9)
    if way == "repair":
        assert found(repair(scope).first) == {"command:2": ("stuck", "dead_command")}
    elif way == "command":
        manage("replay", "--scope", scope.key, "--stream", "booking", "--sequence", 2, "--wait", 0, *APPROVAL)
    else:
        console = signed_in(make_user(is_superuser=True))
        console.post(f"/admin/outbox/changeset/{dead.get().pk}/replay/", {"reason": "Back"})
    assert dead.get().status == "retrying"


def test_a_workflow_that_outlives_its_reservation_is_closed_unless_the_receipt_differs(scope):
    id = Workflow.objects.get().reservation.key
    Workflow.objects.update(closed_at=None)
    Reservation.objects.update(closed_at=timezone.now() - timedelta(minutes=5))
    Reservation.objects.filter(key=id).update(state="released")
    assert found(repair(scope).last) == {f"reservation:{id}": ("ambiguous", "receipt")}
    Reservation.objects.filter(key=id).update(state="confirmed")
    first, last = repair(scope)
    assert (found(first), found(last)) == ({f"reservation:{id}": ("stuck", "open_workflow")}, {})


def test_a_repair_never_supersedes_a_request_in_flight_nor_writes_while_paused(api, scope):
    Claim.objects.all().delete()
    api.delete("bookings/b", version=2)
    set_mode(scope=scope, side=Side.TIMETABLER, mode=Mode.PAUSED, by=OPERATOR)
    refusals = {f.aggregate_id: f.evidence["refused"] for f in repair(scope).first.findings.all()}
    assert refusals == {"A": "paused", BOOKED: "request_in_flight"}
    pump(scope)
    assert api.get("bookings/b").json()["status"] == "cancelled"


def test_no_stage_of_work_in_flight_is_drift(api, scope, monkeypatch):
    monkeypatch.setattr("apps.timetable.inspection.PAGE_IDS", 1)
    monkeypatch.setattr(owners, "MAX_INSPECTED", 1)
    for step in (
        lambda: api.put("bookings/b", booking("location:S", version=2, rrule="FREQ=DAILY;COUNT=2")),
        lambda: unheard(scope, monkeypatch),
        lambda: deliver(scope),
        lambda: write(scope, activity(BOOKED, "R", at=NOON), deleted("activity", "A")),
        lambda: deliver(scope),
        lambda: api.delete("bookings/b", version=4),
        lambda: send(scope),
        lambda: deliver(scope),
    ):
        step()
        assert found(report(scope)) == {}
    assert claims() == []


@pytest.mark.parametrize(("module", "read"), [(owners, "_holdings"), (inspection, "_read_rows")])
def test_a_write_between_two_reads_is_not_drift(scope, monkeypatch, module, read):
    real = getattr(module, read)

    def write_first(*arguments):
        monkeypatch.setattr(module, read, real)
        write(scope, activity("A", "S", at=NOON), activity(BOOKED, "S"))
        deliver(scope)
        return real(*arguments)

    monkeypatch.setattr(module, read, write_first)
    assert found(report(scope)) == {}
    assert Activity.objects.get(key="A").locations == ["S"]


def test_the_ledger_is_not_judged_once_timetabler_is_mirror_only(scope):
    Claim.objects.all().delete()
    assert report(scope).missing == 2

    Flags.objects.filter(side=Side.TIMETABLER).update(mode=Mode.MIRROR_ONLY, seeded=False)
    assert found(report(scope)) == {}
