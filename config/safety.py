"""The settings with which a process refuses to start."""

import os
from collections.abc import Iterator, Mapping
from email.utils import parseaddr
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from config.connections import skips_verification

ENVIRONMENTS = ("development", "test", "staging", "production")
ROLES = ("all", "timetabler", "booking")
LOG_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")
KAFKA_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
# Celery prefers these to its settings, and would use them with no check of a certificate.
CELERY_URL_VARIABLES = ("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL")
POSITIVE = (
    "BRIDGE_MAX_ENVELOPE_BYTES",
    "BRIDGE_MAX_MEMBERS",
    "BRIDGE_MAX_ALLOCATIONS",
    "BRIDGE_PUBLISH_MAX_ATTEMPTS",
    "BRIDGE_PUBLISH_MAX_DELAY_SECONDS",
    "BRIDGE_PUBLISH_LEASE_SECONDS",
    "BRIDGE_KAFKA_PARTITIONS",
    "BRIDGE_LEASE_SECONDS",
    "BRIDGE_BOOKING_LEASE_SECONDS",
    "BRIDGE_PEER_TIMEOUT_SECONDS",
    "BRIDGE_DEPLOY_TIMEOUT_SECONDS",
    "BRIDGE_CUTOVER_WAIT_SECONDS",
    "BRIDGE_HEARTBEAT_TIMEOUT_SECONDS",
    "BRIDGE_OIDC_SESSION_HOURS",
    "BRIDGE_OIDC_LAPSE_DAYS",
)
OIDC = ("BRIDGE_OIDC_ISSUER", "BRIDGE_OIDC_CLIENT_ID", "BRIDGE_OIDC_CLIENT_SECRET")


def refuse_unsafe_settings(settings: Mapping[str, Any]) -> None:
    """Raise one error that names every fault, and no value."""
    faults = list(_general_faults(settings))
    if settings["BRIDGE_ENVIRONMENT"] == "production":
        faults += _production_faults(settings)
    if faults:
        raise ImproperlyConfigured("Refusing to start:\n" + "\n".join(f"- {fault}" for fault in faults))


def _general_faults(settings: Mapping[str, Any]) -> Iterator[str]:
    for name, value, allowed in (
        ("BRIDGE_ENVIRONMENT", settings["BRIDGE_ENVIRONMENT"], ENVIRONMENTS),
        ("BRIDGE_ROLE", settings["BRIDGE_ROLE"], ROLES),
        ("BRIDGE_LOG_LEVEL", settings["BRIDGE_LOG_LEVEL"], LOG_LEVELS),
        ("BRIDGE_KAFKA_SECURITY_PROTOCOL", settings["BRIDGE_KAFKA"].security_protocol, KAFKA_PROTOCOLS),
    ):
        if value not in allowed:
            yield f"{name} must be one of {', '.join(allowed)}."
    for name in POSITIVE:
        if not settings[name] > 0:
            yield f"{name} must be above zero."
    kafka = settings["BRIDGE_KAFKA"]
    for name, number in (
        ("BRIDGE_KAFKA_REPLICATION", kafka.replication),
        ("BRIDGE_KAFKA_RETENTION_SECONDS", kafka.retention_seconds),
        ("BRIDGE_KAFKA_SEND_TIMEOUT_SECONDS", kafka.send_timeout_seconds),
    ):
        if not number > 0:
            yield f"{name} must be above zero."
    if not 1 <= kafka.min_in_sync_replicas <= kafka.replication:
        yield "BRIDGE_KAFKA_MIN_IN_SYNC_REPLICAS must be from 1 to BRIDGE_KAFKA_REPLICATION."
    if settings["BRIDGE_REDIS_CA_FILE"] and not settings.get("CELERY_BROKER_URL", "").startswith("rediss://"):
        yield "BRIDGE_REDIS_CA_FILE needs a BRIDGE_REDIS_URL that starts with rediss://."
    if settings["BRIDGE_PUBLIC_URL"] and not settings["BRIDGE_PUBLIC_URL"].startswith(
        ("http://", "https://")
    ):
        yield "BRIDGE_PUBLIC_URL must start with https:// or http://."
    if settings["BRIDGE_MAIL_SERVER"] and "@" not in parseaddr(settings["DEFAULT_FROM_EMAIL"])[1]:
        yield "BRIDGE_EMAIL_URL needs BRIDGE_EMAIL_FROM, the address from which mail is sent."
    if len({bool(settings[name]) for name in OIDC}) > 1:
        yield f"Set all of {', '.join(OIDC)}, or none."
    if (issuer := settings["BRIDGE_OIDC_ISSUER"]) and not issuer.startswith(("http://", "https://")):
        yield "BRIDGE_OIDC_ISSUER must start with https:// or http://."
    if "postgresql" not in settings["DATABASES"]["default"].get("ENGINE", ""):
        yield "BRIDGE_DATABASE_URL must name a PostgreSQL database."
    if settings["BRIDGE_ROLE"] != "all" and not (
        settings["BRIDGE_PEER_URL"] and settings["BRIDGE_PEER_TOKEN"]
    ):
        yield "A split role needs BRIDGE_PEER_URL and BRIDGE_PEER_TOKEN."


def _production_faults(settings: Mapping[str, Any]) -> Iterator[str]:
    kafka = settings["BRIDGE_KAFKA"]
    if settings["DEBUG"]:
        yield "BRIDGE_DEBUG must be off."
    if _is_weak(settings["SECRET_KEY"], length=50):
        yield "BRIDGE_SECRET_KEY must be at least 50 random characters."
    if not settings["ALLOWED_HOSTS"] or "*" in settings["ALLOWED_HOSTS"]:
        yield "BRIDGE_ALLOWED_HOSTS must list the site's host names."
    if not settings["BRIDGE_HTTPS"]:
        yield "BRIDGE_HTTPS must be on."
    if not kafka.bootstrap_servers:
        yield "BRIDGE_KAFKA_BOOTSTRAP_SERVERS must be set."
    if not kafka.security_protocol.endswith("SSL"):
        yield "BRIDGE_KAFKA_SECURITY_PROTOCOL must be SSL or SASL_SSL."
    if kafka.security_protocol.startswith("SASL") and not (
        kafka.sasl_mechanism in SASL_MECHANISMS and kafka.sasl_username and kafka.sasl_password
    ):
        yield (
            f"SASL needs BRIDGE_KAFKA_SASL_MECHANISM ({', '.join(SASL_MECHANISMS)}), "
            "BRIDGE_KAFKA_SASL_USERNAME and BRIDGE_KAFKA_SASL_PASSWORD."
        )
    if kafka.retention_seconds <= settings["BRIDGE_BOOKING_WAIT_SECONDS"]:
        yield "BRIDGE_KAFKA_RETENTION_SECONDS must be more than BRIDGE_BOOKING_WAIT_SECONDS."
    if skips_verification(settings.get("CELERY_BROKER_URL", "")):
        yield "BRIDGE_REDIS_URL must not turn off the check of the server's certificate or host name."
    for name in filter(os.environ.get, CELERY_URL_VARIABLES):
        yield f"{name} must not be set, since it would replace BRIDGE_REDIS_URL."
    for name in ("BRIDGE_PEER_TOKEN", "BRIDGE_METRICS_TOKEN"):
        if settings[name] and _is_weak(settings[name], length=32):
            yield f"{name} must be at least 32 random characters."
    if "booking" in settings["BRIDGE_SIDES"] and _is_weak(settings["BRIDGE_EVIDENCE_KEY"], length=32):
        yield "BRIDGE_EVIDENCE_KEY must be at least 32 random characters."
    if settings["BRIDGE_PEER_URL"] and urlsplit(settings["BRIDGE_PEER_URL"]).scheme != "https":
        yield "BRIDGE_PEER_URL must use https."
    if settings["BRIDGE_OIDC_ISSUER"].startswith("http://"):
        yield "BRIDGE_OIDC_ISSUER must use https."
    if mail := settings["BRIDGE_MAIL_SERVER"]:
        if mail["password"] and not (mail["use_tls"] or mail["use_ssl"]):
            yield "BRIDGE_EMAIL_URL must use smtp+tls or smtp+ssl, since it has a password."
        if not settings["BRIDGE_PUBLIC_URL"].startswith("https://"):
            yield "BRIDGE_EMAIL_URL needs a BRIDGE_PUBLIC_URL that uses https, for the links in mail."


def _is_weak(secret: str, *, length: int) -> bool:
    return len(secret) < length or len(set(secret)) < 8
