"""What we ask of PostgreSQL, Redis and the mail server on each connection, whatever their defaults are."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from django.core.exceptions import ImproperlyConfigured
from psycopg import IsolationLevel

# A host that vanishes is given up within a minute, whether we were waiting for it or sending to it.
LIBPQ_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives": 1,
    "keepalives_idle": 20,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 50_000,
}
# No wait for a lock is endless. A process that freezes between statements, or whose host is lost,
# loses its transaction.
SESSION_DEFAULTS = {
    "lock_timeout": "20s",
    "idle_in_transaction_session_timeout": "30s",
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "60s",
}
SESSION_PINS = {
    # A statement that has waited for a lock must see what the lock's holder committed.
    "default_transaction_isolation": r"read\ committed",
    # What we have acknowledged, or sent to Kafka, must outlive a crash of the server.
    "synchronous_commit": "on",
    # The driver and Django's SQL know only these forms of times and strings.
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "standard_conforming_strings": "on",
}
REDIS_VERIFICATION = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
SMTP_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}


def database_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Add ours to a database URL's options. Its own replace the defaults one by one, and never a pin."""
    session = [_switches(SESSION_DEFAULTS), str(given.get("options", "")), _switches(SESSION_PINS)]
    pins = {"options": " ".join(session), "isolation_level": IsolationLevel.READ_COMMITTED}
    return {**LIBPQ_DEFAULTS, **given, **pins}


def redis_url(given: str, *, ca_file: str) -> str:
    """Ask for verification in the URL itself, which every client reads. Celery's default is to skip it."""

    def verified(url: str) -> str:
        if urlsplit(url).scheme != "rediss":
            return url
        authority = {"ssl_ca_certs": ca_file} if ca_file else {}
        parts = urlsplit(url)
        query = REDIS_VERIFICATION | authority | dict(parse_qsl(parts.query))
        return parts._replace(query=urlencode(query)).geturl()

    return ";".join(map(verified, given.split(";")))  # Celery takes a list of servers to fail over to.


def skips_verification(url: str) -> bool:
    """Say whether any server of a Redis URL is reached over TLS with less than a full check."""
    accepted = {"ssl_cert_reqs": ("required", "cert_required"), "ssl_check_hostname": ("true", "1", "yes")}
    options = (option for each in url.split(";") for option in parse_qsl(urlsplit(each).query))
    return any(name in accepted and value.lower() not in accepted[name] for name, value in options)


def mail_server(url: str) -> dict[str, Any]:
    """Give the arguments of Django's SMTP back end, or none for no URL.

    django-environ would also take back ends that send nothing, and would quote a bad URL in its error.
    """
    if not url:
        return {}
    try:
        parts = urlsplit(url)
        port, usual_port = parts.port, SMTP_PORTS[parts.scheme]
        if not parts.hostname or parts.query:
            raise ValueError
    except (KeyError, ValueError):
        forms = f"SCHEME://[USER:PASSWORD@]HOST[:PORT], with one of the schemes {', '.join(SMTP_PORTS)}"
        raise ImproperlyConfigured(f"Refusing to start:\n- BRIDGE_EMAIL_URL must be {forms}.") from None
    return {
        "host": parts.hostname,
        "port": port or usual_port,
        "username": unquote(parts.username or ""),
        "password": unquote(parts.password or ""),
        "use_tls": parts.scheme == "smtp+tls",
        "use_ssl": parts.scheme == "smtp+ssl",
    }


def _switches(settings: Mapping[str, str]) -> str:
    return " ".join(f"-c {name}={value}" for name, value in settings.items())
