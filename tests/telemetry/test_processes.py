"""What only a process of its own can show."""

import json
import os
import subprocess
import sys

import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from prometheus_client.parser import text_string_to_metric_families

from apps.core.telemetry.processes import running_services
from config.safety import refuse_unsafe_settings

CRASH = """
import django, structlog
django.setup()
from apps.core.telemetry.processes import start_service
structlog.get_logger().info("as_a_command")
start_service("adapter")
raise RuntimeError("a-password")
"""

WEB = """
import json, os, psutil
from config.wsgi import application
from django.conf import settings
from django.db import connection
from django.test import Client

sockets = psutil.Process().net_connections("all")
for worker in range(2):
    if not os.fork():
        connection.cursor().execute("SELECT 1")
        Client().get("/api/v1/status")
        os._exit(0)
    os.wait()
scrape = Client().get("/metrics", headers={"Authorization": f"Bearer {settings.BRIDGE_METRICS_TOKEN}"})
print(json.dumps([len(sockets), scrape.text]))
"""

PULLED = """
import subprocess
subprocess.check_output = lambda *arguments, **options: commit
commit = "loaded"
import config.wsgi
commit = "pulled"
from apps.cutover.releases import deployed_commit
print(deployed_commit())
"""


def test_the_web_server_names_the_commit_that_it_loaded_and_not_a_later_one():
    variables = os.environ | {"DJANGO_SETTINGS_MODULE": "config.settings", "BRIDGE_COMMIT": ""}
    assert subprocess.check_output([sys.executable, "-c", PULLED], env=variables, text=True) == "loaded\n"


def test_loading_opens_no_socket_and_forked_workers_pool_their_counts(tmp_path):
    variables = os.environ | {
        "DJANGO_SETTINGS_MODULE": "config.settings",
        "PROMETHEUS_MULTIPROC_DIR": str(tmp_path),
        "BRIDGE_METRICS_TOKEN": "metrics-token-of-this-test",
        "BRIDGE_ALLOWED_HOSTS": "testserver",
    }
    output = subprocess.check_output([sys.executable, "-c", WEB], env=variables, stdin=subprocess.DEVNULL)
    sockets, scrape = json.loads(output)
    values = {s.name: s.value for family in text_string_to_metric_families(scrape) for s in family.samples}

    assert sockets == 0
    assert values["bridge_http_request_seconds_count"] == 2
    assert values["django_http_responses_total_by_status_total"] == 2
    assert values["django_db_new_connections_total"] > 2  # The scrape makes some of its own.


def test_a_service_logs_its_crash_without_the_text_and_is_then_forgotten(tmp_path, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    variables = os.environ | {"DJANGO_SETTINGS_MODULE": "config.settings", "BRIDGE_LOG_LEVEL": "DEBUG"}
    ended = subprocess.run([sys.executable, "-c", CRASH], env=variables, capture_output=True, text=True)

    assert (ended.returncode, ended.stdout) == (1, "")
    started, crashed = map(json.loads, ended.stderr.splitlines())
    assert (started["event"], crashed["event"]) == ("service_started", "process_crashed")
    assert crashed["exception"][0]["type"] == "RuntimeError"
    assert "a-password" not in ended.stderr

    assert len(list(tmp_path.iterdir())) == 1
    assert list(running_services()) == list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("token", "refused"), [("short", True), ("0123456789abcdef" * 2, False), ("", False)]
)
def test_production_refuses_a_weak_metrics_token(token, refused):
    values = {name: getattr(settings, name) for name in dir(settings) if name.startswith("BRIDGE_")}
    values |= {"DATABASES": settings.DATABASES, "SECRET_KEY": "", "DEBUG": False, "ALLOWED_HOSTS": []}
    with pytest.raises(ImproperlyConfigured) as faults:
        refuse_unsafe_settings(values | {"BRIDGE_ENVIRONMENT": "production", "BRIDGE_METRICS_TOKEN": token})
    assert ("BRIDGE_METRICS_TOKEN" in str(faults.value)) == refused
