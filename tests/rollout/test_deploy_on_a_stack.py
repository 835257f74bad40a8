"""Deployments against a real supervisor, publisher, Redis and broker."""

import json
import subprocess
import uuid

import psycopg
import pytest

from tests.live import http_client
from tests.support import eventually, request_body, staff
from timetabler_bridge.launcher.application import application_processes


@pytest.fixture
def client(stack):
    """A new sandbox's API. A failed deployment touches every scope, so their flags are put back."""
    created = stack.manage_json("create_scope", uuid.uuid4().hex, "--timezone", "UTC", "--sandbox")
    with (
        psycopg.connect(stack.variables()["BRIDGE_DATABASE_URL"], autocommit=True) as database,
        http_client(stack.timetabler_url, created["api_key"]) as client,
    ):
        flags = database.execute("SELECT publication, activation_approved, id FROM core_flags").fetchall()
        client.scope = created["scope"]
        yield client
        restore = "UPDATE core_flags SET publication = %s, activation_approved = %s WHERE id = %s"
        database.cursor().executemany(restore, flags)
        database.execute("DELETE FROM core_alert WHERE name = 'deploy_failed'")


def write_one(client):
    client.post("timetable/changes", json=request_body(staff(uuid.uuid4().hex))).raise_for_status()


def published(client):
    return client.get("status").json()["published_sequence"]


def test_a_failed_deployment_stays_closed_until_it_is_approved_and_deployed_again(stack, client):
    result = stack.manage("deploy", "--json", settings={"BRIDGE_KAFKA_PREFIX": "other"}, check=False)

    failed = json.loads(result.stdout)
    assert (result.returncode, failed["failed_step"], failed["publishers"]) == (1, "liveness", 0)
    assert "other Kafka settings" in result.stderr
    assert client.scope in failed["withdrawn_scopes"]
    stack.up()
    assert stack.pid("publisher") is None

    write_one(client)
    stack.start("publisher")
    stopped = stack.manage_json("deploy")
    assert (stopped["outcome"], stopped["publishers"], stack.pid("publisher")) == ("stopped", 0, None)
    assert stack.manage_json("kafka_diagnostic")["publisher_stopped"] is True
    assert published(client) == 0
    client.post("timetable/engine-requests", json={"request_id": "e-1", "problem": {}}).raise_for_status()
    eventually(lambda: client.get("timetable/engine-requests/e-1").json()["state"] == "sent")

    stack.manage("flags", "--scope", client.scope, "--on", "publication", "--on", "activation_approved")
    attested = stack.manage_json("deploy")
    assert (attested["outcome"], attested["publishers"]) == ("publishing", 1)
    assert attested["approved_scopes"] == [client.scope]
    eventually(lambda: published(client) == 1)


def test_a_publisher_that_supervisor_does_not_run_fails_the_deployment(stack, client):
    [own] = [each for each in application_processes(stack.home, stack.state) if each.name == "publisher"]
    stack.stop("publisher")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(own.command, env=own.environment, cwd=own.folder, **quiet) as stray:
        try:
            write_one(client)
            eventually(lambda: published(client) == 1)
            result = stack.manage("deploy", "--json", check=False)
        finally:
            stray.terminate()

    failed = json.loads(result.stdout)
    assert (result.returncode, failed["publishers"], stack.pid("publisher")) == (1, 1, None)
    assert "A publisher may still run" in result.stderr
    assert client.scope in failed["withdrawn_scopes"]
