"""What operators are told about reservations: refusals by cause, ingress, echoes and late confirmations."""

from datetime import timedelta

import pytest
from django.utils import timezone

from apps.adapter.hold_recovery import recover_overdue_holds
from apps.adapter.port import LocalAuthority
from apps.console.monitoring.confirmations import check_confirmations
from apps.core.errors import Unavailable
from apps.core.models import Alert
from apps.core.telemetry.refusals import count_refusal
from apps.ledger.models import Reservation
from apps.timetable.booking_commands.consumer import receive_commands
from apps.timetable.port import LocalTimetabler
from tests.enforcing import commands, enforce, pump, send
from tests.support import activity, booking, deliver, location, record, write

CLOCKS_GO_BACK = ("2027-10-31T01:15", "2027-10-31T01:45")
ALL_THAT_NIGHT = ("2027-10-31T00:30", "2027-10-31T02:30")


@pytest.fixture(autouse=True)
def _enforcing(scope):
    write(scope, location("R"), location("S"))
    enforce(scope)


def unavailable(*_, **__):
    raise Unavailable()


def test_refusals_are_told_apart_by_cause_with_ids_alone(
    telemetry, api, scope, monkeypatch, django_capture_on_commit_callbacks, settings
):
    settings.BRIDGE_BOOKING_WAIT_SECONDS = 0
    secret = {"title": "private-title"}
    write(scope, activity("A", "R", name="private-name"), activity("N", "R", at=CLOCKS_GO_BACK))
    api.put("bookings/b", booking("location:R", **secret))
    api.change(activity("B", "R"))
    deliver(scope)
    api.put("bookings/b", booking("location:R", **secret))
    api.put("bookings/b", booking("location:R", at=CLOCKS_GO_BACK, **secret))
    api.put("bookings/b", booking("location:R", at=ALL_THAT_NIGHT, **secret))
    api.put("bookings/b", booking("location:S", **secret))
    Reservation.objects.update(lease_expires_at=timezone.now() - timedelta(minutes=1))
    with django_capture_on_commit_callbacks(execute=True):
        recover_overdue_holds(scope)
    monkeypatch.setattr(LocalAuthority, "reserve", unavailable)
    assert api.change(activity("C", "S")).status_code == 503

    lines = telemetry.logged("reservation_refused")
    assert [(line["code"], line["cause"]) for line in lines] == [
        ("resource_conflict", "stale_feed"),
        ("resource_conflict", "contention"),
        ("resource_conflict", "contention"),
        ("resource_conflict", "clock_or_zone"),
        ("resource_conflict", "contention"),
        ("lease_expired", "stalled_write"),
        ("authority_unavailable", "authority_fault"),
    ]
    assert [(row["resource"], row["owner"]) for row in lines[0]["conflicts"]] == [
        ("location:R", "activity:A")
    ]
    assert all(line["correlation_id"] for line in lines)
    for code, cause, count in [("resource_conflict", "contention", 3), ("superseded", "contention", 0)]:
        labels = {"scope": scope.key, "code": code, "cause": cause}
        assert telemetry.metric("bridge_reservation_refusals_total", **labels) == count
    assert telemetry.outlets_with("private-title", "private-name") == set()


@pytest.mark.parametrize("skew", [-600, 600])
def test_an_expired_lease_is_a_clock_error_when_the_clocks_differ(telemetry, scope, monkeypatch, skew):
    now = timezone.now
    with monkeypatch.context() as patch:
        patch.setattr(timezone, "now", lambda: now() - timedelta(seconds=skew))
        count_refusal(scope, "lease_expired")
    [line] = telemetry.logged("reservation_refused")
    assert (line["cause"], line["skew_seconds"]) == ("clock_or_zone", pytest.approx(skew, rel=0.5))


def test_commands_holds_and_echoes_are_counted(telemetry, api, scope, django_capture_on_commit_callbacks):
    def metric(name, **labels):
        return telemetry.metric(f"bridge_{name}", scope=scope.key, **labels)

    api.put("bookings/b", booking("location:R"))
    assert (metric("holds"), metric("workflows_open"), metric("holds_ambiguous")) == (1, 1, 0)
    assert metric("hold_margin_seconds") > 0
    with django_capture_on_commit_callbacks(execute=True):
        pump(scope)
    command = commands(scope).get()
    send(scope, command)
    receive_commands([record(scope.key, bytes(command.payload).replace(b"Meeting", b"Altered"))])

    assert [metric("commands_total", outcome=each) for each in ("applied", "repeat", "hash_mismatch")] == [
        1
    ] * 3
    assert (metric("reservations_total", outcome="applied"), metric("lease_margin_seconds_count")) == (1, 1)
    assert (metric("echoes_total"), metric("command_delay_seconds_count"), metric("holds")) == (1, 2, 0)


def test_an_overdue_confirmation_is_described_in_full_and_resolves_itself(api, scope, monkeypatch):
    def alerts(seconds):
        check_confirmations(now=hold.created_at + timedelta(seconds=seconds))
        return [
            alert.details for alert in Alert.objects.filter(resolved_at=None, name="confirmation_overdue")
        ]

    api.put("bookings/b", booking("location:R"))
    hold = Reservation.objects.get()
    assert alerts(31) == []  # Timetabler has committed nothing yet.
    with monkeypatch.context() as patch:
        patch.setattr(LocalTimetabler, "verdict", unavailable)
        assert [(a["receipt"], a["last_error"]) for a in alerts(31)] == [("unknown", "port_unavailable")]
    monkeypatch.setattr(LocalAuthority, "conclude", unavailable)
    send(scope)

    assert alerts(30) == []
    assert alerts(31) == [
        {
            "environment": "test",
            "scope": scope.key,
            "age_seconds": 31,
            "receipt": "applied",
            "owners": ["booking:b/2027-02-01"],
            "reservation_id": hold.key,
            "source_sequence": 2,
            "correlation_id": commands(scope).get().correlation_id,
            "resources": ["location:R"],
            "start": "2027-02-01T09:00:00+00:00",
            "end": "2027-02-01T10:00:00+00:00",
            "lookups": 0,
            "looked_up_at": hold.looked_up_at.isoformat(),
            "last_error": "",
            "runbook": "docs/runbooks.md#confirmation_overdue",
        }
    ]
    assert api.change(activity("A", "R")).status_code == 409
    deliver(scope)
    assert alerts(60) == []
