"""Production refuses to start with an unsafe setting. These tests load settings, and connect to nothing."""

import os
import runpy
import secrets
from unittest import mock

import pytest
from django.core.exceptions import ImproperlyConfigured

from timetabler_bridge.paths import ROOT

SAFE = {
    **{name: secrets.token_hex(32) for name in ("SECRET_KEY", "EVIDENCE_KEY", "METRICS_TOKEN", "PEER_TOKEN")},
    "ALLOWED_HOSTS": "localhost",
    "DATABASE_URL": "postgres://127.0.0.1:1/unused",
    "REDIS_URL": "redis://127.0.0.1:1/0",
    "PEER_URL": "https://127.0.0.1:1",
    "KAFKA_BOOTSTRAP_SERVERS": "127.0.0.1:1",
    "KAFKA_SECURITY_PROTOCOL": "sasl_ssl",
    "KAFKA_SASL_MECHANISM": "scram-sha-512",
    "KAFKA_SASL_USERNAME": "bridge",
    "KAFKA_SASL_PASSWORD": secrets.token_hex(16),
    "OIDC_ISSUER": "https://127.0.0.1:1",
    "OIDC_CLIENT_ID": "bridge",
    "OIDC_CLIENT_SECRET": secrets.token_hex(16),
}
MAIL = {
    "EMAIL_URL": "smtp+tls://a%40b:c+d@127.0.0.1",
    "EMAIL_FROM": "Rooms <rooms@example.org>",
    "PUBLIC_URL": "https://localhost",
}


def load(others=(), **changes):
    variables = {f"BRIDGE_{name}": value for name, value in (SAFE | changes).items()}
    with mock.patch.dict(os.environ, variables | dict(others), clear=True):
        return runpy.run_path(str(ROOT / "config" / "settings.py"))


def test_an_unnamed_environment_is_production_and_starts_when_safe():
    loaded = load()

    assert loaded["BRIDGE_ENVIRONMENT"] == "production"
    assert (loaded["DEBUG"], loaded["SECURE_SSL_REDIRECT"], loaded["SESSION_COOKIE_SECURE"]) == (
        False,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ENVIRONMENT", "prod"),
        ("ROLE", "both"),
        ("DEBUG", "true"),
        ("SECRET_KEY", "short"),
        ("SECRET_KEY", "x" * 64),
        ("EVIDENCE_KEY", "short"),
        ("ALLOWED_HOSTS", "*"),
        ("ALLOWED_HOSTS", ""),
        ("HTTPS", "false"),
        ("OIDC_ISSUER", "http://127.0.0.1:1"),
        ("OIDC_ISSUER", "127.0.0.1:1"),
        ("OIDC_CLIENT_SECRET", ""),
        ("DATABASE_URL", "sqlite://:memory:"),
        ("KAFKA_BOOTSTRAP_SERVERS", ""),
        ("KAFKA_SECURITY_PROTOCOL", "PLAINTEXT"),
        ("KAFKA_SECURITY_PROTOCOL", "SASL_PLAINTEXT"),
        ("KAFKA_SASL_MECHANISM", "none"),
        ("KAFKA_SASL_PASSWORD", ""),
        ("KAFKA_REPLICATION", "0"),
        ("KAFKA_MIN_IN_SYNC_REPLICAS", "0"),
        ("KAFKA_MIN_IN_SYNC_REPLICAS", "4"),
        ("KAFKA_RETENTION_SECONDS", "604800"),
        ("KAFKA_SEND_TIMEOUT_SECONDS", "0"),
        ("BOOKING_WAIT_SECONDS", "3000000"),
        ("REDIS_URL", "rediss://127.0.0.1:1/0?ssl_cert_reqs=none"),
        ("REDIS_URL", "rediss://127.0.0.1:1/0?ssl_cert_reqs=CERT_OPTIONAL"),
        ("REDIS_URL", "rediss://127.0.0.1:1/0?ssl_check_hostname=False"),
        ("REDIS_URL", "rediss://127.0.0.1:1/0;rediss://127.0.0.1:1/1?ssl_cert_reqs=none"),
        ("REDIS_CA_FILE", "authority.pem"),
        ("PEER_TOKEN", "short"),
        ("PEER_URL", "http://127.0.0.1:1"),
        ("EMAIL_URL", "dummymail://"),
        ("EMAIL_URL", "smtp://127.0.0.1:port"),
        ("EMAIL_URL", "smtp://bridge:secret@127.0.0.1:1"),
        ("EMAIL_FROM", ""),
        ("PUBLIC_URL", "localhost"),
        ("PUBLIC_URL", "http://localhost"),
        ("PUBLISH_MAX_ATTEMPTS", "0"),
        ("PUBLISH_LEASE_SECONDS", "0"),
        ("MAX_MEMBERS", "-1"),
        ("LEASE_SECONDS", "0"),
        ("BOOKING_LEASE_SECONDS", "0"),
        ("PEER_TIMEOUT_SECONDS", "-1"),
        ("DEPLOY_TIMEOUT_SECONDS", "0"),
        ("CUTOVER_WAIT_SECONDS", "0"),
    ],
)
def test_each_unsafe_setting_is_refused_by_name(name, value):
    with pytest.raises(ImproperlyConfigured, match=f"BRIDGE_{name}"):
        load(**MAIL | {name: value})


def test_a_mail_servers_url_gives_its_login_its_encryption_and_the_usual_port():
    server = load(**MAIL)["BRIDGE_MAIL_SERVER"]
    assert (server["username"], server["password"]) == ("a@b", "c+d")
    assert (server["host"], server["port"], server["use_tls"]) == ("127.0.0.1", 587, True)


def test_celerys_own_variable_cannot_replace_the_checked_url():
    with pytest.raises(ImproperlyConfigured, match="CELERY_BROKER_URL"):
        load({"CELERY_BROKER_URL": "rediss://127.0.0.1:1/0"})


@pytest.mark.parametrize(
    ("changes", "replicas"),
    [
        ({}, (3, 2)),
        ({"ENVIRONMENT": "development"}, (1, 1)),
        ({"ENVIRONMENT": "development", "KAFKA_REPLICATION": "3"}, (3, 2)),
        ({"KAFKA_REPLICATION": "5", "KAFKA_MIN_IN_SYNC_REPLICAS": "3"}, (5, 3)),
    ],
)
def test_replicas_default_to_what_the_environment_needs(changes, replicas):
    kafka = load(**changes)["BRIDGE_KAFKA"]

    assert (kafka.replication, kafka.min_in_sync_replicas) == replicas


def test_one_refusal_lists_every_fault_and_no_value():
    with pytest.raises(ImproperlyConfigured) as refused:
        load(SECRET_KEY="hunter2", DEBUG="true", ROLE="booking", PEER_URL="")

    assert all(f"BRIDGE_{name}" in str(refused.value) for name in ("SECRET_KEY", "DEBUG", "PEER_URL"))
    assert "hunter2" not in str(refused.value)


def test_the_database_is_measured_and_keeps_the_options_of_its_url():
    url = "postgres://127.0.0.1:1/unused?sslmode=require&connect_timeout=9"
    database = load(DATABASE_URL=url)["DATABASES"]["default"]

    assert database["ENGINE"] == "apps.core.db.postgresql"
    assert database["OPTIONS"].items() >= {("sslmode", "require"), ("connect_timeout", 9)}


def test_the_sides_of_a_split_site_share_no_cookie():
    sides = [load(ROLE=role) for role in ("timetabler", "booking")]

    assert len({side[name] for side in sides for name in ("SESSION_COOKIE_NAME", "CSRF_COOKIE_NAME")}) == 4
