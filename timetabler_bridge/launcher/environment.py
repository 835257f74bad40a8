"""The environment variables that point the Django project at a local stack."""

import os
from pathlib import Path

from timetabler_bridge.launcher.home import State
from timetabler_bridge.launcher.supervision import Supervisor
from timetabler_bridge.paths import IS_CHECKOUT, ROOT

# A shell that is set up for a site's own services must never steer the local stack towards them,
# or ask it for more replicas than it has brokers.
NEVER_INHERITED = (
    "BRIDGE_ALLOWED_HOSTS",
    "BRIDGE_BEHIND_PROXY",
    "BRIDGE_BIND",
    "BRIDGE_DATABASE_URL",
    "BRIDGE_ENVIRONMENT",
    "BRIDGE_HTTPS",
    "BRIDGE_KAFKA_BOOTSTRAP_SERVERS",
    "BRIDGE_KAFKA_CA_FILE",
    "BRIDGE_KAFKA_CERT_FILE",
    "BRIDGE_KAFKA_KEY_FILE",
    "BRIDGE_KAFKA_MIN_IN_SYNC_REPLICAS",
    "BRIDGE_KAFKA_REPLICATION",
    "BRIDGE_KAFKA_SASL_",
    "BRIDGE_KAFKA_SECURITY_",
    "BRIDGE_METRICS_TOKEN",
    "BRIDGE_PEER_BIND",
    "BRIDGE_PEER_TOKEN",
    "BRIDGE_PEER_URL",
    "BRIDGE_PUBLIC_URL",
    "BRIDGE_PUBLISHER_",
    "BRIDGE_REDIS_",
    "BRIDGE_ROLE",
    "BRIDGE_SECRET_KEY",
    "BRIDGE_SUPERVISOR_URL",
    "CELERY_",
    "GUNICORN_",
    "PG",
)
NOT_SETTINGS = ("BRIDGE_CACHE", "BRIDGE_HOME", "BRIDGE_NEW_API_KEY")


def inherited_environment() -> dict[str, str]:
    """Return the caller's environment, less all that names or unlocks another deployment."""
    return {k: v for k, v in os.environ.items() if not k.startswith(NEVER_INHERITED)}


def inherited_settings() -> dict[str, str]:
    """Return the caller's own choices of limits, retry budgets and the like."""
    return {
        name: value
        for name, value in inherited_environment().items()
        if name.startswith("BRIDGE_") and name not in NOT_SETTINGS
    }


def stack_variables(home: Path, state: State, role: str) -> dict[str, str]:
    """Return the variables of one role: its addresses and secrets, then the stack's settings."""
    variables = {
        "DJANGO_SETTINGS_MODULE": "config.settings",
        "BRIDGE_ENVIRONMENT": "development",
        "BRIDGE_ROLE": role,
        "BRIDGE_BIND": state.address(role),
        "BRIDGE_PUBLIC_URL": state.url("booking"),
        "BRIDGE_SECRET_KEY": state.secret_key,
        "BRIDGE_DATABASE_URL": state.database_url(database_name(role)),
        "BRIDGE_REDIS_URL": state.redis_url(state.roles.index(role)),
        "BRIDGE_KAFKA_BOOTSTRAP_SERVERS": state.bootstrap_servers,
        "BRIDGE_KAFKA_REPLICATION": str(state.brokers),
        "BRIDGE_METRICS_TOKEN": state.metrics_token,
        "BRIDGE_SUPERVISOR_URL": Supervisor(home).url,
        "BRIDGE_PUBLISHER_PROCESS": "publisher",
        "BRIDGE_PUBLISHER_STOP_FILE": str(stop_file(home, "publisher")),
        "PROMETHEUS_MULTIPROC_DIR": str(metrics_folder(home, role)),
    }
    if state.split:
        (peer,) = set(state.roles) - {role}
        variables |= {
            "BRIDGE_PEER_BIND": state.peer_address(role),
            "BRIDGE_PEER_URL": state.peer_url(peer),
            "BRIDGE_PEER_TOKEN": state.peer_token,
        }
    return variables | state.settings


def process_environment(home: Path, state: State, role: str) -> dict[str, str]:
    """Return the whole environment of a process that runs the Django project in one role."""
    code = {"PYTHONPATH": str(ROOT)} if IS_CHECKOUT else {}
    return inherited_environment() | code | stack_variables(home, state, role)


def database_name(role: str) -> str:
    return "bridge" if role == "all" else role


def metrics_folder(home: Path, role: str) -> Path:
    """Return where a role's processes pool their metrics. A cold start empties it."""
    return home / "run" / "metrics" / role


def stop_file(home: Path, name: str) -> Path:
    """Return the file that tells `up` to leave a process stopped. It outlasts `down`."""
    return home / f"{name}.stopped"
