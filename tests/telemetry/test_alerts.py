from datetime import timedelta

import pytest
from django.utils import timezone

from apps.console.monitoring.watches import check_adapters, check_outbox_lag
from apps.core.flags import set_flags
from apps.core.models import Alert, Side
from apps.outbox.publisher import publish_pending
from tests.factories import RunFactory
from tests.support import OPERATOR, change_sets, deliver, location, write


def after(seconds):
    return timezone.now() + timedelta(seconds=seconds)


def open_alerts(scope):
    return list(Alert.objects.filter(scope=scope, resolved_at=None))


@pytest.fixture
def publish(scope, broker):
    return lambda: publish_pending(scope=scope, side=Side.TIMETABLER, broker=broker)


def test_outbox_lag_names_the_scope_lag_depth_and_ids_then_resolves(telemetry, scope, publish):
    write(scope, location("B1"), request_id="r-1")
    write(scope, location("B2"))
    oldest = change_sets(scope).first()

    check_outbox_lag(now=oldest.captured_at + timedelta(seconds=60))
    assert open_alerts(scope) == []

    for seconds in (61, 90):
        check_outbox_lag(now=oldest.captured_at + timedelta(seconds=seconds))
    [alert] = open_alerts(scope)
    assert (alert.name, alert.severity) == ("outbox_lag", "high")
    assert alert.details == {
        "environment": "test",
        "scope": scope.key,
        "lag_seconds": 90,
        "depth": 2,
        "status": "pending",
        "last_error": "",
        "sequence": 1,
        "event_id": str(oldest.transaction_id),
        "request_id": "r-1",
        "correlation_id": oldest.correlation_id,
    }
    assert len(telemetry.logged("alert_opened")) == 1
    assert telemetry.metric("bridge_outbox_depth", scope=scope.key) == 2
    assert telemetry.metric("bridge_outbox_lag_seconds", scope=scope.key) > 0
    assert telemetry.metric("bridge_alerts_open", scope=scope.key, alert="outbox_lag") == 1

    publish()
    publish()  # A turn may end after its first record.
    check_outbox_lag(now=after(90))
    assert open_alerts(scope) == []
    assert telemetry.metric("bridge_outbox_lag_seconds", scope=scope.key) == 0


def test_a_scope_whose_publication_is_off_is_not_lagging(scope):
    write(scope, location("B1"))
    check_outbox_lag(now=after(90))
    assert len(open_alerts(scope)) == 1
    set_flags(scope=scope, side=Side.TIMETABLER, by=OPERATOR, publication=False)
    check_outbox_lag(now=after(90))
    assert open_alerts(scope) == []


@pytest.mark.parametrize("remedy", ["catch up", "switch off"])
def test_a_stalled_adapter_is_reported_until_it_goes_on(scope, publish, remedy):
    write(scope, location("B1"))
    publish()
    check_adapters(now=after(1000))
    assert open_alerts(scope) == []

    check_adapters(now=after(1100))
    [alert] = open_alerts(scope)
    assert (alert.name, alert.details["depth"]) == ("adapter_stalled", 1)

    if remedy == "catch up":
        deliver(scope)
    else:
        set_flags(scope=scope, side=Side.BOOKING, by=OPERATOR, application=False)
    check_adapters(now=after(1110))
    assert open_alerts(scope) == []


def test_an_adapter_that_is_always_a_step_behind_is_not_stalled(scope, publish):
    for step in range(3):
        deliver(scope)
        write(scope, location(f"B{step}"))
        publish()
        check_adapters(now=after(step * 100))
        assert open_alerts(scope) == []


def test_each_hash_mismatch_is_a_high_severity_event_and_is_counted(telemetry, api, scope):
    names = ["first-body", "first-body", "second-body", "third-body"]
    replies = [api.change(location("B1", name=name), request_id="r-1") for name in names]
    assert [reply.status_code for reply in replies] == [200, 200, 409, 409]

    events = telemetry.logged("receipt_hash_mismatch")
    assert [(e["level"], e["severity"], e["request_id"], e["correlation_id"]) for e in events] == [
        ("error", "high", "r-1", reply["X-Correlation-ID"]) for reply in replies[2:]
    ]
    for outcome, count in {"applied": 1, "repeat": 1, "hash_mismatch": 2}.items():
        assert telemetry.metric("bridge_writes_total", scope=scope.key, outcome=outcome) == count
    assert [alert.name for alert in open_alerts(scope)] == ["receipt_hash_mismatch"]
    assert telemetry.outlets_with(*names) == set()


def test_a_scrape_gives_what_the_last_complete_reconciliation_found(telemetry, scope):
    for state, missing in [("complete", 7), ("complete", 2), ("failed", 0)]:
        run = RunFactory(scope=scope, state=state, missing=missing, finished_at=timezone.now())
    assert telemetry.metric("bridge_reconciliation_findings", scope=scope.key, kind="missing") == 2
    ended = telemetry.metric("bridge_reconciliation_timestamp_seconds", scope=scope.key)
    assert ended < run.finished_at.timestamp()
