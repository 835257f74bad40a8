import pytest
from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder


@pytest.mark.parametrize(
    ("token", "header"),
    [
        ("right", ""),
        ("right", "Bearer wrong"),
        ("right", "Basic right"),
        ("right", "Bearer é"),
        ("", "Bearer "),
    ],
)
def test_metrics_are_closed_without_the_token(client, settings, token, header):
    settings.BRIDGE_METRICS_TOKEN = token
    assert client.get("/metrics", headers={"Authorization": header}).status_code == 401


def test_without_postgres_a_process_is_alive_and_scraped_but_not_ready(telemetry, client, db):
    def refuse(*_):
        raise OperationalError

    assert (client.get("/readyz").status_code, telemetry.metric("bridge_database_up")) == (200, 1)
    with connection.execute_wrapper(refuse):
        assert client.get("/healthz").status_code == 200
        reply = client.get("/readyz")
        assert (reply.status_code, reply.json()) == (503, {"status": "database_unavailable"})
        assert telemetry.metric("bridge_database_up") == 0


def test_a_process_is_not_ready_before_its_migrations(client, db):
    MigrationRecorder(connection).migration_qs.filter(app="outbox").delete()
    reply = client.get("/readyz")
    assert (reply.status_code, reply.json()) == (503, {"status": "migrations_pending"})
