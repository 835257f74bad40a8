import hashlib
import json
import logging
import os
import subprocess
import sys

import pytest

from apps.deployment.cluster import classify_host
from tests.support import manage, read_topic, recorded_sql, staff, write
from timetabler_bridge.paths import ROOT

MARKER = "marker7f3a"
ALL_OFF = {"publication": False, "activation_approved": False, "reverse_delivery": False}


def test_the_diagnostic_prints_its_fields_alone_and_changes_nothing(
    scope, supervisor, topics, broker, settings, caplog, outbox_rows
):
    write(scope, staff("s1", name=MARKER))
    broker.send(topic=topics["engine-requests"], key=MARKER, value=MARKER.encode(), headers={})
    before = outbox_rows()
    caplog.set_level(logging.DEBUG, logger="kafka")
    caplog.clear()

    with recorded_sql() as queries:
        report = manage("kafka_diagnostic")

    assert [line for line in caplog.messages if topics["engine-responses"] in line] == []
    assert report.pop("topic_count") >= len(topics)
    assert report == {
        "host_sha256": hashlib.sha256(b"127.0.0.1").hexdigest(),
        "loopback_tcp_available": True,
        "broker_metadata": "available",
        "broker_count": 1,
        "topic_metadata": "available",
        "expected_topic": topics["change-sets"],
        "expected_topic_exists": True,
        "topic_faults": [],
        "legacy_host_class": "loopback",
        "flags": ALL_OFF,
        "publisher_stopped": False,
    }
    assert [query.split()[0] for query in queries] == ["SELECT"]
    assert supervisor.calls == ["getAllProcessInfo"]
    assert outbox_rows() == before
    assert read_topic(topics["change-sets"], scope.key) == []


def test_the_diagnostic_follows_the_flags_and_creates_no_topic(scope, switch, supervisor, settings):
    settings.BRIDGE_TOPICS = {"change-sets": f"{settings.BRIDGE_KAFKA_PREFIX}.absent"}
    switch(publication=True)
    supervisor.state = "STOPPED"

    for _ in range(2):
        report = manage("kafka_diagnostic")
        assert (report["expected_topic_exists"], report["publisher_stopped"]) == (False, True)
        assert report["flags"] == ALL_OFF | {"publication": True}


@pytest.mark.parametrize(
    ("broker_setting", "expected"),
    [
        ({}, "unavailable"),
        ({"BRIDGE_KAFKA_SECURITY_PROTOCOL": "SASL_SSL", "BRIDGE_KAFKA_CA_FILE": __file__}, "unavailable"),
        ({"BRIDGE_KAFKA_BOOTSTRAP_SERVERS": f"127.0.0.1:{MARKER}"}, "not_configured"),
    ],
    ids=["broker down", "bad certificate", "bad address"],
)
def test_no_host_or_credential_appears_when_everything_fails(broker_setting, expected, closed_port):
    address = f"127.0.0.1:{closed_port}"
    variables = {
        "DJANGO_SETTINGS_MODULE": "config.settings",
        "BRIDGE_ENVIRONMENT": "staging",
        "BRIDGE_LOG_LEVEL": "DEBUG",
        "BRIDGE_DATABASE_URL": f"postgresql://{MARKER}:{MARKER}@{address}/{MARKER}",
        "BRIDGE_SUPERVISOR_URL": f"http://{MARKER}:{MARKER}@{address}",
        "BRIDGE_KAFKA_BOOTSTRAP_SERVERS": address,
        "BRIDGE_KAFKA_SECURITY_PROTOCOL": "SASL_PLAINTEXT",
        "BRIDGE_KAFKA_SASL_MECHANISM": "PLAIN",
        "BRIDGE_KAFKA_SASL_USERNAME": MARKER,
        "BRIDGE_KAFKA_SASL_PASSWORD": MARKER,
    }

    result = subprocess.run(
        [sys.executable, "manage.py", "kafka_diagnostic", "--json"],
        env=os.environ | variables | broker_setting,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )

    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads(result.stdout)
    assert (report["broker_metadata"], report["publisher_stopped"]) == (expected, None)
    assert (report["flags"], bool(report["loopback_tcp_available"])) == (dict.fromkeys(ALL_OFF), False)
    assert [secret for secret in (MARKER, "127.0.0.1", f":{closed_port}") if secret in result.stdout] == []


def test_hosts_are_classified_without_being_resolved():
    hosts = ["", "localhost", "::1", "10.1.2.3", "100.200.1.1", "kafka.example"]
    assert list(map(classify_host, hosts)) == ["unset", "loopback", "loopback", "private", "public", "name"]
