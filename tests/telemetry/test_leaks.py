"""A marker in a payload, and in each secret, must reach no log, metric, trace or Sentry event."""

import dataclasses
import logging
import uuid

import pytest
import structlog
from celery import shared_task
from django.db import IntegrityError

from apps.adapter.inbox import receive_records
from apps.core.db.sql import run_sql
from apps.core.models import Side
from apps.core.telemetry import metrics, tracing
from apps.outbox.publisher import publish_pending
from tests.support import location, read_topic, record, request_body, write
from timetabler_bridge.kafka import KafkaBroker

MARKER = f"marker{uuid.uuid4().hex}"


@pytest.fixture
def secrets(settings, telemetry, api):
    settings.SECRET_KEY = f"{MARKER}-signing"
    settings.BRIDGE_PEER_TOKEN = f"{MARKER}-peer"
    return [
        MARKER,
        settings.BRIDGE_METRICS_TOKEN,
        settings.BRIDGE_SENTRY_DSN,
        settings.CELERY_BROKER_URL,
        settings.DATABASES["default"]["PASSWORD"] or MARKER,
        api.client.defaults["HTTP_AUTHORIZATION"].removeprefix("Bearer "),
    ]


def post_marked(api):
    api.client.raise_request_exception = False
    return api.client.post(
        f"/api/v1/timetable/changes?note={MARKER}",
        request_body(location("B1", name=MARKER)),
        content_type="application/json",
        headers={"User-Agent": MARKER, "Cookie": f"a={MARKER}", "X-Correlation-ID": "c-1"},
    )


def test_the_search_finds_a_leak_in_every_outlet(telemetry, db):
    leaked = uuid.uuid4().hex
    with tracing.span("careless", name_of_room=leaked):
        structlog.get_logger().error("careless", name_of_room=leaked)
    metrics.REFUSALS.labels(leaked).inc()
    assert telemetry.outlets_with(leaked) == {"logs", "metrics", "traces", "sentry"}


def test_delivered_refused_and_quarantined_payloads_stay_out(telemetry, secrets, api, scope, broker, topics):
    assert post_marked(api).status_code == 200
    assert api.change({"type": "location", "id": "B2", "state": {MARKER: MARKER}}).status_code == 400
    assert api.get(MARKER).status_code == api.get(f"timetable/receipts/{MARKER}").status_code == 404
    api.client.generic(MARKER, f"/{MARKER}")
    assert api.client.get("/admin/", headers={"Host": MARKER}).status_code == 400
    publish_pending(scope=scope, side=Side.TIMETABLER, broker=broker)
    [published] = read_topic(topics["change-sets"], scope.key)
    receive_records([published, record(scope.key, MARKER.encode()), record(MARKER, MARKER.encode())])

    assert MARKER.encode() in published.value
    assert len(telemetry.logged("alert_opened")) == 2
    assert telemetry.outlets_with(*secrets, MARKER.upper()) == set()


def test_a_crash_is_reported_by_its_class_and_stack_alone(telemetry, secrets, api, monkeypatch):
    def crash(*_, **__):
        raise RuntimeError(secrets) from KeyError(secrets)

    monkeypatch.setattr("apps.timetable.write.pipeline.store_states", crash)
    assert post_marked(api).status_code == 500

    [line], [error] = telemetry.logged("request_crashed"), telemetry.errors()
    assert line["correlation_id"] == error["tags"]["correlation_id"] == "c-1"
    assert [cause["type"] for cause in line["exception"]] == ["RuntimeError", "KeyError"]
    assert error["exception"]["values"][-1]["stacktrace"]["frames"][-1]["function"] == "crash"
    assert "RuntimeError" in [span.status.message for span in telemetry.spans()]
    assert telemetry.outlets_with(*secrets) == set()


def test_a_row_that_the_database_refuses_stays_out(telemetry, secrets, api, scope):
    run_sql("ALTER TABLE timetable_location ADD CHECK (name = '') NOT VALID")
    with pytest.raises(IntegrityError, match=MARKER):
        write(scope, location("B1", name=MARKER))

    assert post_marked(api).status_code == 500
    assert telemetry.errors()[0]["exception"]["values"][0]["type"] == "CheckViolation"
    assert telemetry.outlets_with(*secrets) == set()


def test_a_failed_task_is_counted_and_its_values_stay_out(telemetry, secrets, monkeypatch):
    @shared_task(name=f"failing-{uuid.uuid4().hex}")
    def fail(value):
        raise ValueError(value)

    monkeypatch.setattr("config.celery.close_old_connections", lambda: None)  # Ours holds the test's rows.
    fail.apply([secrets])
    assert telemetry.errors()[0]["extra"]["task"] == fail.name
    assert telemetry.metric("bridge_tasks_total", task=fail.name, outcome="failed") == 1
    assert telemetry.outlets_with(*secrets) == set()


def test_a_failed_send_is_counted_and_its_password_stays_out(telemetry, secrets, scope, settings, topics):
    # The test broker takes no SASL, so it refuses this client.
    sasl = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "PLAIN", "sasl_username": "bridge"}
    refused = KafkaBroker(dataclasses.replace(settings.BRIDGE_KAFKA, **sasl, sasl_password=MARKER))
    write(scope, location("B1", name=MARKER))
    publish_pending(scope=scope, side=Side.TIMETABLER, broker=refused)

    assert telemetry.metric("bridge_publish_errors_total", scope=scope.key) == 1
    assert telemetry.metric("bridge_outbox_retrying", scope=scope.key) == 1
    assert [line for line in telemetry.logged() if line.get("logger", "").startswith("kafka")] == []
    assert telemetry.outlets_with(*secrets) == set()


@pytest.mark.parametrize(
    ("arguments", "wording"),
    [
        (["No %s: %s, try %d", "redis://:pw@host", OSError("pw"), 3], "No [withheld]: OSError, try 3"),
        (["Task %(name)s failed", {"name": "pw"}], "Task [withheld] failed"),
        (["Invalid header: pw"], "Invalid header[withheld]"),
        (["Lost redis://:pw@host"], "Lost redis[withheld]"),
        ([ValueError("pw")], "ValueError"),
    ],
)
def test_a_library_keeps_its_wording_and_loses_its_values(telemetry, arguments, wording):
    logging.getLogger("gunicorn.error").error(*arguments)
    assert [line["event"] for line in telemetry.logged()] == [wording]
