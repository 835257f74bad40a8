"""An accepted request waits out an outage, and an alert names it if it is turned down after all."""

from datetime import timedelta
from unittest import mock

import pytest

from apps.adapter import hold_recovery, rejections, waiting_requests
from apps.adapter.hold_recovery import scopes_with_open_work, settle_hold, settle_hold_manually
from apps.booking.models import Opening
from apps.core.alerts import close_alert
from apps.core.consumers.parked_records import retry_record
from apps.core.errors import NotAllowedNow
from apps.core.flags import set_flags
from apps.core.models import Alert, HeldRecord, Side
from apps.core.ports import timetabler
from apps.inspection.stored_state import inspect_scopes
from apps.ledger.models import Reservation
from apps.ledger.queries import known_reservation
from apps.outbox.models import Replay
from apps.outbox.publisher import publish_pending
from apps.outbox.replay import replay_change_set
from apps.timetable.booking_commands import consumer
from apps.timetable.models import ReservationReceipt
from apps.timetable.port import LocalTimetabler
from tests.enforcing import commands, pump, send
from tests.shared_bookings.tools import (
    FIRST,
    TOO_LONG,
    WEEKLY,
    assert_sound,
    claims,
    go_mirror_only,
    hour,
    outcomes,
    silent,
    sweep,
)
from tests.support import OPERATOR, activity, booking, deleted, deliver, record, refusal, write
from timetabler_bridge.kafka import SendFailed
from timetabler_bridge.paths import ROOT
from timetabler_bridge.ports import CANARY

pytestmark = pytest.mark.usefixtures("enforcing")

DAY = 24 * 3600


def publish(scope, *, fails=False):
    """Take the publisher's turn at the commands, and return the records that it offered to Kafka."""
    send_one = mock.Mock(side_effect=SendFailed("unavailable") if fails else None)
    publish_pending(scope=scope, side=Side.BOOKING, broker=mock.Mock(send=send_one))
    return [record(scope.key, call.kwargs["value"]) for call in send_one.call_args_list]


def alerts(name):
    return list(Alert.objects.filter(name=name, resolved_at=None).order_by("pk"))


def rejected():
    return [alert.subject for alert in alerts("booking_rejected")]


def release(api, id="b"):
    workflow = api.get(f"workflows/{id}").json()
    return api.post(f"reservations/{workflow['id']}/release", {"fencing_token": workflow["fencing_token"]})


@pytest.fixture(autouse=True)
def endless_turns(monkeypatch):
    for module in ("adapter.hold_recovery", "outbox.publisher", "core.consumers.runner"):
        monkeypatch.setattr(f"apps.{module}.TURN_SECONDS", 3600)


@pytest.mark.parametrize("stage", ["unsent", "retrying", "dead letter", "unread", "parked", "quarantined"])
def test_a_request_keeps_its_room_for_days_wherever_its_command_waits(api, scope, settings, stage):
    settings.BRIDGE_PUBLISH_MAX_ATTEMPTS = 1 if stage == "dead letter" else 400
    id = api.put("bookings/b", booking("location:R")).json()["last_request"]["workflow_id"]
    sent = [] if stage == "unsent" else publish(scope, fails=stage in ("retrying", "dead letter"))
    if stage == "parked":
        consumer.command_runner.park(scope, sent)
    if stage == "quarantined":
        with mock.patch.object(consumer, "apply_commands", side_effect=KeyError):
            consumer.receive_commands(sent)

    for seconds in (600, DAY, 5 * DAY):  # Each time the lease has run out, as if the worker had been down.
        sweep(scope, after_seconds=seconds)
        assert 0 < known_reservation(scope, id).margin_ms <= 120_000
    assert refusal(api.change(activity("A", "R")))[:2] == (409, "resource_conflict")
    [waiting] = alerts("booking_waiting")
    assert (waiting.details["booking_id"], waiting.details["requests"]) == ("b", 1)

    if stage == "quarantined":
        retry_record(record_id=HeldRecord.objects.get().pk, by=OPERATOR)
    elif stage in ("retrying", "dead letter"):
        replay_change_set(scope=scope, side=Side.BOOKING, sequence=1, by=OPERATOR)
    if stage in ("parked", "quarantined"):
        consumer.command_runner.sweep()
    else:
        consumer.receive_commands(sent if stage == "unread" else publish(scope))
    deliver(scope)
    assert api.get("bookings/b").json()["status"] == "confirmed"
    assert list(scopes_with_open_work()) == [scope]
    sweep(scope, after_seconds=0)
    assert not Alert.objects.filter(resolved_at=None).exists()
    assert_sound(scope)


def test_a_lease_is_renewed_before_it_ends_and_while_timetabler_is_out_of_reach(api, scope):
    id = api.put("bookings/b", booking("location:R")).json()["last_request"]["workflow_id"]
    with silent(LocalTimetabler, "verdict"):
        for seconds in (70, DAY):
            sweep(scope, after_seconds=seconds)
            assert known_reservation(scope, id).margin_ms > 60_000
    assert (Reservation.objects.get().last_error, alerts("hold_unsettled")) == ("port_unavailable", [])


def test_renewal_does_not_hide_a_slow_hold_from_an_acceptance_run(transactional_db, api, scope):
    api.put("bookings/b", booking("location:R"))
    sweep(scope, after_seconds=70)
    pump(scope)
    api.delete("bookings/b", version=2)

    slow, cancellation = inspect_scopes(side=Side.BOOKING, keys=[scope.key])["scopes"][scope.key][
        "reservations"
    ]

    assert (slow["used_ms"] >= 70_000, slow["lease_ms"], cancellation["lease_ms"]) == (True, 120_000, None)


@pytest.mark.parametrize("bound", [0, DAY])
def test_renewal_ends_at_the_bound(api, scope, settings, bound):
    settings.BRIDGE_BOOKING_LEASE_SECONDS, settings.BRIDGE_BOOKING_WAIT_SECONDS = 3600, bound
    api.put("bookings/b", booking("location:R"))
    life = bound or 3600

    sweep(scope, after_seconds=life - 600)
    hold = Reservation.objects.get()
    assert hold.state == "held"
    assert abs(hold.lease_expires_at - hold.created_at - timedelta(seconds=life)) < timedelta(seconds=1)

    sweep(scope, after_seconds=601)
    assert (outcomes(scope), claims(scope), rejected()) == (["lease_expired"], [], ["b, version 1"])


def test_a_crowd_of_waiting_requests_costs_few_lookups_and_starves_no_other_hold(api, scope, monkeypatch):
    monkeypatch.setattr(hold_recovery, "TURN_HOLDS", 5)
    monkeypatch.setattr(hold_recovery, "TURN_FRUITLESS_LOOKUPS", 2)
    for day in range(1, 9):
        api.put(f"bookings/{day}", booking("location:R", at=hour(9, day)))
    api.put("reservations/abandoned", {"wishes": {"activity:A": {}}})

    sweep(scope, after_seconds=600)

    assert outcomes(scope) == [*["held"] * 8, "lease_expired"]
    waiting = Reservation.objects.filter(state="held")
    assert all(known_reservation(scope, hold.key).margin_ms > 0 for hold in waiting)
    assert sum(hold.lookups for hold in waiting) == 2
    for _ in range(3):
        sweep(scope, after_seconds=0)
    assert [hold.lookups for hold in waiting.all()] == [1] * 8


def test_commands_that_kafka_lost_are_sent_again_in_order(api, scope, monkeypatch):
    monkeypatch.setattr(waiting_requests, "RESEND_WINDOW", 2)
    api.put("bookings/b", booking("location:R"))
    api.put("bookings/b", booking("location:S", version=2))
    api.delete("bookings/b", version=3)
    lost = [each.value for each in publish(scope)]
    sweep(scope, after_seconds=30)
    assert publish(scope) == []

    for expected in (lost[:2], lost[2:]):
        sweep(scope, after_seconds=120)
        again = publish(scope)
        assert [each.value for each in again] == expected
        consumer.receive_commands(again)

    deliver(scope)
    assert (outcomes(scope), api.get("bookings/b").json()["status"]) == (["confirmed"] * 3, "cancelled")


def test_an_unanswered_command_is_sent_again_ever_less_often(api, scope):
    api.put("bookings/b", booking("location:R"))
    publish(scope)
    for seconds, copies in ((300, 1), (200, 0), (200, 1), (600, 0), (200, 1), (DAY, 1), (3000, 0), (700, 1)):
        sweep(scope, after_seconds=seconds)
        assert len(publish(scope)) == copies

    for _ in range(3):  # With the publisher stopped, one copy waits and no more.
        sweep(scope, after_seconds=DAY)
    assert Replay.objects.filter(outcome="pending").count() == 1


def test_a_parked_command_is_not_sent_again(api, scope):
    api.put("bookings/b", booking("location:R"))
    set_flags(scope=scope, side=Side.TIMETABLER, by=OPERATOR, reverse_delivery=False)
    consumer.receive_commands(publish(scope))

    sweep(scope, after_seconds=DAY)

    assert publish(scope) == []


def voided_in_timetabler(api, scope):
    timetabler().void(scope.key, reservation_id=Reservation.objects.latest("pk").key, reason="unheard_of")
    sweep(scope, after_seconds=10)


ENDINGS = {
    "lease_expired": lambda api, scope: sweep(scope, after_seconds=TOO_LONG),
    "released": lambda api, scope: release(api),
    "voided_by_operator": lambda api, scope: settle_hold_manually(
        reservation=Reservation.objects.get(), void=True, by=OPERATOR
    ),
    "invalid": lambda api, scope: (write(scope, deleted("location", "R")), send(scope)),
    "mirror_only": lambda api, scope: (go_mirror_only(scope), send(scope)),
    "unheard_of": voided_in_timetabler,
}


@pytest.mark.parametrize("reason", ENDINGS)
def test_a_request_that_is_turned_down_opens_one_alert_that_names_it(api, scope, reason, capsys):
    api.put("bookings/b", booking("location:R", title="A private title"))

    ENDINGS[reason](api, scope)

    [alert] = alerts("booking_rejected")
    named = {"booking_id": "b", "version": 1, "action": "create", "reason": reason}
    assert named.items() <= alert.details.items()
    assert alert.details["explanation"] == rejections.EXPLANATIONS.get(reason, rejections.UNEXPLAINED)
    assert "private" not in f"{alert.details} {capsys.readouterr().err}"
    close_alert(alert=alert, by=OPERATOR)
    send(scope, commands(scope).get())
    settle_hold(scope, alert.details["workflow_id"])
    sweep(scope, after_seconds=TOO_LONG)
    assert rejected() == []


def test_every_documented_reason_is_explained():
    page = (ROOT / "docs/reference/errors.md").read_text(encoding="utf-8")
    table = page.partition("| Reason | Meaning | What to do |")[2].partition("\n\n")[0]
    reasons = {code for row in table.splitlines()[2:] for code in row.split("|")[1].split("`")[1::2]}
    assert reasons == rejections.EXPLANATIONS.keys()


def test_a_request_is_not_closed_without_its_alert(api, scope):
    api.put("bookings/b", booking("location:R"))
    with mock.patch.object(rejections, "raise_alert", side_effect=KeyError), pytest.raises(KeyError):
        sweep(scope, after_seconds=TOO_LONG)
    assert api.get("bookings/b").json()["status"] == "pending"

    sweep(scope, after_seconds=0)

    assert (api.get("bookings/b").json()["status"], rejected()) == ("rejected", ["b, version 1"])


def test_the_alert_resolves_when_a_later_request_replaces_the_one_that_failed(api, scope):
    api.put("bookings/b", booking("location:R", rrule=WEEKLY))
    pump(scope)
    for version, day in ((2, "2027-02-01"), (3, "2027-02-08")):
        api.put(f"bookings/b/occurrences/{day}", {"version": version, "resources": ["location:S"]})
        release(api)
    api.put("bookings/c", booking("location:S", at=hour(15)))
    pump(scope)
    assert rejected() == ["b, version 2", "b, version 3"]

    api.put("bookings/b/occurrences/2027-02-08", {"version": 4, "resources": ["location:S"]})
    assert rejected() == ["b, version 2", "b, version 3"]
    pump(scope)
    assert rejected() == ["b, version 2"]

    api.delete("bookings/b", version=5)
    pump(scope)
    assert rejected() == []


def test_cutovers_canary_opens_no_alert_but_a_booking_with_a_name_like_it_does(api, scope):
    timetabler().set_canary(scope.key, present=True, operator="operator")
    deliver(scope)
    Opening.objects.get_or_create(scope=scope, pattern=f"location:{CANARY}")
    api.put(f"bookings/{CANARY}-1", booking(f"location:{CANARY}"))
    api.put(f"bookings/{CANARY}-party", booking("location:R"))

    sweep(scope, after_seconds=TOO_LONG)

    assert (outcomes(scope), rejected()) == (["lease_expired"] * 2, [f"{CANARY}-party, version 1"])


@pytest.mark.parametrize("path", ["bookings/b", "bookings/b/occurrences/2027-02-01"])
def test_no_route_voids_a_cancellation(booked, api, scope, path):
    api.delete(path, version=2)
    hold = Reservation.objects.get(state="held")

    assert refusal(release(api))[:2] == (409, "not_allowed_now")
    with pytest.raises(NotAllowedNow):
        settle_hold(scope, hold.key, void_reason="stuck_in_pause")
    with pytest.raises(NotAllowedNow):
        settle_hold_manually(reservation=hold, void=True, by=OPERATOR)
    api.post(f"reservations/{hold.key}/renew", {"fencing_token": hold.fencing_token, "lease_seconds": 1})
    sweep(scope, after_seconds=TOO_LONG)

    assert not ReservationReceipt.objects.filter(reservation_id=hold.key).exists()
    assert claims(scope) == [(FIRST, "R", 9, "confirmed")]
    pump(scope)
    assert (claims(scope), api.get("bookings/b").json()["status"]) == ([], "cancelled")
