"""A request's trip to Timetabler: following it, and ending it when an answer is lost."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from django.db import connection

from apps.adapter import tasks
from apps.adapter.hold_recovery import scopes_with_open_work
from apps.adapter.inbox import receive_records
from apps.adapter.port import LocalAuthority
from apps.core.consumers.loop import consume
from apps.core.flags import set_flags
from apps.core.models import AuditEntry, HeldRecord, Side
from apps.core.telemetry.correlation import HEADER
from apps.outbox.publisher import publish_pending
from apps.timetable.booking_commands.consumer import command_runner, receive_commands
from apps.timetable.models import Activity
from tests.enforcing import commands, pump, send
from tests.shared_bookings.tools import FIRST, assert_sound, claims, hour, outcomes, shown, silent, sweep
from tests.support import OPERATOR, booking, deliver, eventually, read_topic, record, refusal, stored_rows

pytestmark = pytest.mark.usefixtures("enforcing")


def test_a_workflow_is_found_by_every_id_and_only_in_its_scope(api, api_for, make_scope, scope):
    api.client.put(
        "/api/v1/bookings/b", booking("location:R"), content_type="application/json", headers={HEADER: "c-1"}
    )
    api.put("bookings/other", booking("location:S"))
    found = api.get("workflows/b").json()
    stranger, reader = api_for(make_scope()), api_for(scope, ["occupancy.read"])
    before = stored_rows()

    for id in (found["id"], found["command_id"], FIRST, "c-1"):
        assert api.get(f"workflows/{id}").json() == found
        assert stranger.get(f"workflows/{id}").status_code == 404
    assert (found["booking_id"], found["occurrences"]) == ("b", ["2027-02-01"])
    for id in ("nothing", "booking:b/2027-02-02", "booking:b/monday", "a%00", "x" * 600):
        assert refusal(api.get(f"workflows/{id}"))[0] in (400, 404)
    assert reader.get("workflows/b").status_code == 403
    assert stored_rows() == before


def test_a_commit_whose_confirmation_is_lost_is_found_by_lookup(api, scope):
    api.put("bookings/b", booking("location:R"))
    with silent(LocalAuthority, "confirm"):
        send(scope)
    assert claims(scope) == [(FIRST, "R", 9, "held")]

    sweep(scope, after_seconds=10)

    assert claims(scope) == [(FIRST, "R", 9, "confirmed")]
    deliver(scope)
    assert (api.get("bookings/b").json()["status"], Activity.objects.count()) == ("confirmed", 1)


def test_the_echo_alone_confirms(api, scope):
    api.put("bookings/b", booking("location:R"))
    with silent(LocalAuthority, "confirm"):
        pump(scope)

    assert not scopes_with_open_work().exists()
    assert_sound(scope)


def test_the_beat_task_voids_an_expired_hold_and_leaves_the_others(api, scope, settings, monkeypatch):
    api.put("bookings/fresh", booking("location:S"))
    settings.BRIDGE_BOOKING_LEASE_SECONDS, settings.BRIDGE_BOOKING_WAIT_SECONDS = -1, 0
    api.put("bookings/b", booking("location:R"))
    monkeypatch.setattr(tasks, "dispatch_on_commit", lambda task, *arguments: task(*arguments))

    tasks.sweep_workflows()

    assert outcomes(scope) == ["held", "lease_expired"]
    assert shown(api) == [("booking:fresh/2027-02-01", 9, "pending")]
    assert AuditEntry.objects.get(action="reservation.release").details == {"outcome": "voided"}


@pytest.mark.parametrize("obstacle", ["ingress", "authority"])
def test_commands_wait_in_order_for_an_obstacle_to_pass(api, scope, obstacle):
    api.put("bookings/b", booking("location:R"))
    api.put("bookings/b", booking("location:R", at=hour(10), version=2))
    if obstacle == "ingress":
        set_flags(scope=scope, side=Side.TIMETABLER, by=OPERATOR, reverse_delivery=False)
        send(scope)
    else:
        with silent(LocalAuthority, "reservation"):
            send(scope)
    assert outcomes(scope) == ["held", "held"]

    set_flags(scope=scope, side=Side.TIMETABLER, by=OPERATOR, reverse_delivery=True)
    command_runner.sweep()

    assert outcomes(scope) == ["confirmed", "confirmed"]


def test_a_bad_or_unreserved_command_is_quarantined_and_stops_nothing(api, scope, monkeypatch):
    api.put("bookings/b", booking("location:R"))
    payload = bytes(commands(scope).get().payload)
    with monkeypatch.context() as patch:
        patch.setattr(LocalAuthority, "reservations", lambda *_, **__: [])
        send(scope)
    receive_commands([record(scope.key, payload.replace(b"Meeting", b"Altered")), record(scope.key, payload)])

    held = HeldRecord.objects.order_by("pk").values_list("state", "reason")
    assert list(held) == [
        ("quarantined", "not_reserved"),
        ("quarantined", "hash_mismatch"),
        ("processed", ""),
    ]
    assert Activity.objects.get().name == "Meeting"


def test_a_booking_goes_to_timetabler_and_back_through_kafka(transactional_db, api, scope, broker, topics):
    def run_consumer():
        try:
            consume("commands", stop)
        finally:
            connection.close()

    api.put("bookings/b", booking("location:R"))
    publish_pending(scope=scope, side=Side.BOOKING, broker=broker)
    assert api.get("workflows/b").json()["stage"] == "awaiting_timetabler"
    stop = Event()
    with ThreadPoolExecutor(1) as pool:
        consumer = pool.submit(run_consumer)
        try:
            eventually(lambda: consumer.done() or outcomes(scope) == ["confirmed"])
        finally:
            stop.set()
        consumer.result()
    eventually(
        lambda: (
            publish_pending(scope=scope, side=Side.TIMETABLER, broker=broker)
            or api.get("status").json()["published_sequence"] == 2
        )
    )
    receive_records(read_topic(topics["change-sets"], scope.key))

    assert shown(api) == [(FIRST, 9, "confirmed")]
    assert api.get("workflows/b").json()["stage"] == "closed"
