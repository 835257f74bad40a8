"""Each way in which a deployment fails, with a scripted supervisor and the probe answered in this process."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db.migrations.recorder import MigrationRecorder

from apps.core.db.sql import run_sql
from apps.core.models import Alert, AuditEntry, Flags, Side
from apps.deployment import supervision, tasks
from apps.deployment.cluster import incomplete_settings
from apps.outbox.queries import due_streams
from tests.support import change_sets, location, manage, staff, write
from timetabler_bridge.kafka import KafkaSettings


@pytest.fixture(autouse=True)
def _publisher_in_this_process(db, supervisor, topics, settings, monkeypatch):
    settings.BRIDGE_DEPLOY_TIMEOUT_SECONDS = 0.3
    monkeypatch.setattr(supervision, "ROLL_CALL_SECONDS", 0.01)
    monkeypatch.setattr(tasks.answer_probe, "apply_async", lambda nonce, **_: tasks.answer_probe(*nonce))


@pytest.fixture
def approved(make_scope):
    scopes = sorted([make_scope(), make_scope()], key=str)
    for scope in scopes:
        write(scope, staff("s1"))
    return scopes


def failed_deploy():
    output = StringIO()
    with pytest.raises(CommandError, match="deploy_failed"):
        call_command("deploy", "--json", stdout=output, stderr=StringIO())
    return json.loads(output.getvalue())


def switches():
    flags = Flags.objects.filter(side=Side.TIMETABLER)
    return set(flags.values_list("capture", "publication", "activation_approved"))


@pytest.mark.parametrize(
    ("flags", "kafka"),
    [
        ({}, {}),
        ({"publication": True}, {}),
        ({"activation_approved": True}, {}),
        ({}, {"bootstrap_servers": ""}),
        ({}, {"security_protocol": "SASL_SSL"}),
    ],
)
def test_without_approval_no_publisher_runs_and_capture_goes_on(
    flags, kafka, scope, switch, set_kafka, supervisor
):
    switch(**flags)
    set_kafka(**kafka)

    attested = manage("deploy", "--operator", "operator", "--reason", "release")

    assert (attested["outcome"], attested["publishers"], supervisor.state) == ("stopped", 0, "STOPPED")
    assert (attested["reverse_delivery"], attested["scopes_without_capture"]) == (False, [])
    assert bool(attested["incomplete_settings"]) == bool(kafka)
    assert "startProcess" not in supervisor.calls
    assert AuditEntry.objects.get(action="deploy.stopped", reason="release").details == attested
    write(scope, staff("s1"), location("R1"))
    assert list(change_sets(scope).values_list("member_count", "status")) == [(2, "pending")]


@pytest.fixture
def faults(approved, supervisor, settings, set_kafka, monkeypatch, closed_port):
    def reverse_delivery_on(side):
        Flags.objects.filter(scope=approved[1], side=side).update(reverse_delivery=True)

    def cut_off_the_authority():
        settings.BRIDGE_PORTS = settings.BRIDGE_PORTS | {"Authority": ""}
        settings.BRIDGE_PEER_URL, settings.BRIDGE_PEER_TOKEN = f"http://127.0.0.1:{closed_port}", "token"

    return {
        "unmigrated": lambda: MigrationRecorder.Migration.objects.filter(app="sessions").delete(),
        "no broker set": lambda: set_kafka(bootstrap_servers=""),
        "no password": lambda: set_kafka(security_protocol="SASL_SSL", sasl_username="bridge"),
        "reverse on TT": lambda: reverse_delivery_on(Side.TIMETABLER),
        "reverse on RB": lambda: reverse_delivery_on(Side.BOOKING),
        "RB silent": cut_off_the_authority,
        "exits": lambda: setattr(supervisor, "state_once_started", "BACKOFF"),
        "hangs": lambda: setattr(supervisor, "state_once_started", "STARTING"),
        "deaf": lambda: monkeypatch.setattr(tasks.answer_probe, "apply_async", lambda *_, **__: None),
        "impostor": lambda: setattr(supervisor, "pid", -1),
        "old settings": lambda: monkeypatch.setattr(tasks, "settings_fingerprint", lambda: "old"),
        "broker down": lambda: set_kafka(bootstrap_servers=f"127.0.0.1:{closed_port}"),
        "no topic": lambda: setattr(settings, "BRIDGE_TOPICS", {"change-sets": "never-created"}),
        "twins": lambda: supervisor.names.append("publisher-2"),
    }


@pytest.mark.parametrize(
    ("fault", "step", "message"),
    [
        ("unmigrated", "migrations", "sessions.0001_initial"),
        ("no broker set", "configuration", "BRIDGE_KAFKA_BOOTSTRAP_SERVERS"),
        ("no password", "configuration", "BRIDGE_KAFKA_SASL_PASSWORD"),
        ("reverse on TT", "reverse_delivery", "Reverse delivery is on"),
        ("reverse on RB", "reverse_delivery", "Reverse delivery is on"),
        ("RB silent", "reverse_delivery", "Authority did not answer"),
        ("exits", "start", "exited as it started"),
        ("hangs", "start", "did not start in time"),
        ("deaf", "liveness", "did not answer a probe"),
        ("impostor", "liveness", "supervisor does not run"),
        ("old settings", "liveness", "other Kafka settings"),
        ("broker down", "liveness", "cannot use the broker"),
        ("no topic", "liveness", "create_topics"),
        ("twins", "singleton", "is 2, and must be 1"),
    ],
)
def test_every_failure_stops_the_publisher_and_withdraws_approval(
    fault, step, message, faults, approved, supervisor
):
    assert len(due_streams()) == 2
    faults[fault]()

    attested = failed_deploy()

    assert (attested["failed_step"], attested["left_unsafe"]) == (step, [])
    assert message in attested["failure"]
    assert (attested["publishers"], supervisor.state) == (0, "STOPPED")
    assert attested["withdrawn_scopes"] == [scope.key for scope in approved]
    assert switches() == {(True, False, False)}
    assert due_streams() == []
    assert AuditEntry.objects.get(action="deploy.failed").details == attested
    assert Alert.objects.get(name="deploy_failed", resolved_at=None).details["step"] == step


@pytest.mark.parametrize("fault", ["silent", "unset", "unknown program", "stuck"])
def test_approval_is_withdrawn_even_if_the_publisher_cannot_be_stopped(
    fault, approved, supervisor, settings, closed_port
):
    target, name, value = {
        "silent": (settings, "BRIDGE_SUPERVISOR_URL", f"http://127.0.0.1:{closed_port}"),
        "unset": (settings, "BRIDGE_SUPERVISOR_URL", ""),
        "unknown program": (settings, "BRIDGE_PUBLISHER_PROCESS", "another"),
        "stuck": (supervisor, "state_once_stopped", "STOPPING"),
    }[fault]
    setattr(target, name, value)

    attested = failed_deploy()

    assert (attested["failed_step"], attested["publishers"]) == ("stop", None)
    assert attested["left_unsafe"][0].startswith("A publisher may still run.")
    assert switches() == {(True, False, False)}


def test_approval_is_withdrawn_on_a_schema_that_is_behind_the_code(approved):
    run_sql("SET CONSTRAINTS ALL IMMEDIATE")
    run_sql("ALTER TABLE core_flags DROP COLUMN engine_responses")
    MigrationRecorder.Migration.objects.filter(app="sessions").delete()

    assert failed_deploy()["left_unsafe"] == []

    assert switches() == {(True, False, False)}


def test_approval_is_withdrawn_from_all_scopes_or_none(approved, supervisor, transactional_db):
    run_sql(f"ALTER TABLE core_flags ADD CONSTRAINT fault CHECK (scope_id <> {approved[1].pk}) NOT VALID")
    supervisor.state_once_started = "FATAL"
    try:
        attested = failed_deploy()
    finally:
        run_sql("ALTER TABLE core_flags DROP CONSTRAINT fault")

    assert switches() == {(True, True, True)}
    assert attested["left_unsafe"][0].startswith("Publication could not be turned off")
    assert supervisor.state == "STOPPED"


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interruption_or_a_bug_fails_closed(error, approved, supervisor, monkeypatch):
    def probe():
        raise error

    monkeypatch.setattr(supervision, "probe_publisher", probe)

    with pytest.raises(error):
        manage("deploy")

    assert (switches(), supervisor.state) == ({(True, False, False)}, "STOPPED")


def test_a_good_deployment_restarts_the_publisher_and_resolves_the_alert(scope, switch, supervisor):
    switch(publication=True, activation_approved=True)
    supervisor.state_once_started = "FATAL"
    failed_deploy()
    supervisor.state_once_started, supervisor.calls = "RUNNING", []
    switch(publication=True, activation_approved=True)

    attested = manage("deploy")

    assert (attested["outcome"], attested["approved_scopes"]) == ("publishing", [scope.key])
    assert [call for call in supervisor.calls if call.endswith("Process")] == ["stopProcess", "startProcess"]
    assert Alert.objects.get(name="deploy_failed").resolved_at


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"bootstrap_servers": "a:9092, [::1]:9093,b"}, []),
        ({"bootstrap_servers": "a:9092,"}, ["BOOTSTRAP_SERVERS"]),
        ({"bootstrap_servers": "a:port"}, ["BOOTSTRAP_SERVERS"]),
        ({"bootstrap_servers": "ssl://a:9092"}, ["BOOTSTRAP_SERVERS"]),
        ({"sasl_password": "unused"}, ["SECURITY_PROTOCOL"]),
        ({"security_protocol": "SASL_SSL"}, ["SASL_MECHANISM", "SASL_USERNAME", "SASL_PASSWORD"]),
        ({"security_protocol": "SSL", "ca_file": "missing.pem"}, ["CA_FILE"]),
        ({"security_protocol": "SSL", "key_file": __file__}, ["CERT_FILE"]),
    ],
)
def test_incomplete_settings_are_named(changes, named):
    kafka = KafkaSettings(**{"bootstrap_servers": "a:9092"} | changes)
    assert incomplete_settings(kafka) == [f"BRIDGE_KAFKA_{name}" for name in named]


def test_a_stop_is_remembered_until_a_deployment_publishes(approved, supervisor, settings, tmp_path):
    settings.BRIDGE_PUBLISHER_STOP_FILE = str(stop_file := tmp_path / "publisher.stopped")
    stop_file.touch()
    assert (manage("deploy")["outcome"], stop_file.exists()) == ("publishing", False)

    supervisor.state_once_started = "BACKOFF"
    assert (failed_deploy()["failed_step"], stop_file.exists()) == ("start", True)

    stop_file.unlink()
    assert (manage("deploy")["outcome"], stop_file.exists()) == ("stopped", True)


def test_a_stop_that_cannot_be_remembered_still_happens_and_is_reported(
    approved, supervisor, settings, tmp_path
):
    settings.BRIDGE_PUBLISHER_STOP_FILE = str(tmp_path / "no such folder" / "publisher.stopped")

    [warning] = failed_deploy()["left_unsafe"]

    assert "BRIDGE_PUBLISHER_STOP_FILE" in warning
    assert (supervisor.state, switches()) == ("STOPPED", {(True, False, False)})
