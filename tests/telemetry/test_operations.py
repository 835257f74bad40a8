"""The rules, the dashboard, the runbooks and the running product must agree."""

import ast
import importlib
import json
import re
import subprocess
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support import eventually, location, request_body
from timetabler_bridge.kafka import KafkaBroker, KafkaSettings

ROOT = Path(__file__).parents[2]
PROMETHEUS = ROOT / "deploy/prometheus"
RULES = (PROMETHEUS / "rules.yml").read_text()
DASHBOARD = (ROOT / "deploy/grafana/timetabler-bridge.json").read_text()
MARKER = f"marker{uuid.uuid4().hex}"


def promtool(*arguments):
    result = subprocess.run(["promtool", *arguments], cwd=PROMETHEUS, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def alerts_in_code():
    """Find the name in each `raise_alert` call. It must be a literal or a constant of its module."""
    for path in (ROOT / "apps").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("raise_alert"):
                module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
                name = node.args[2]
                yield name.value if isinstance(name, ast.Constant) else getattr(module, name.id)


@pytest.mark.parametrize(
    "command",
    ["check rules rules.yml", "test rules rules.test.yml", "check config --syntax-only prometheus.yml"],
)
def test_promtool_accepts_the_rules(command):
    promtool(*command.split())


def test_promtool_accepts_the_dashboards_queries(tmp_path):
    panels = json.loads(DASHBOARD.replace("$__rate_interval", "5m"))["panels"]
    rules = [{"record": f"panel{p['id']}", "expr": t["expr"]} for p in panels for t in p.get("targets", [])]
    assert rules
    (tmp_path / "panels.yml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "panels.yml")


def test_every_alert_has_a_runbook_and_every_runbook_an_alert():
    in_rules = {rule["alert"] for group in yaml.safe_load(RULES)["groups"] for rule in group["rules"]}
    headings = set(re.findall(r"^## (.+)$", (ROOT / "docs/runbooks.md").read_text(), re.MULTILINE))
    assert headings == in_rules | set(alerts_in_code())
    assert set(re.findall(r"runbooks\.md#(\w+)", RULES)) <= headings


def test_a_running_stack_serves_every_named_metric_and_leaks_nothing(stack):
    key = f"t-{uuid.uuid4().hex[:10]}"
    api_key = stack.manage_json("create_scope", key, "--timezone", "UTC", "--sandbox")["api_key"]

    def call(path, token, body=None):
        method, headers = "POST" if body else "GET", {"Authorization": f"Bearer {token}"}
        url = f"{stack.timetabler_url}/{path}"
        return httpx.request(
            method, url, json=body, headers=headers, trust_env=False, verify=False, timeout=60
        )

    def scrape():
        return call("metrics", stack.state.metrics_token).text

    def samples():
        return [sample for family in text_string_to_metric_families(scrape()) for sample in family.samples]

    def values(label, metric):
        return {sample.labels[label] for sample in samples() if sample.name == metric}

    for name in (MARKER, f"{MARKER}, changed"):
        call("api/v1/timetable/changes", api_key, request_body(location("B1", name=name), request_id="r-1"))
    eventually(lambda: call("api/v1/status", api_key).json()["applied_sequence"])
    assert stack.manage("reconcile", "--scope", key, "--json").stderr == ""
    with closing(KafkaBroker(KafkaSettings(stack.kafka))) as broker:
        broker.send(topic="timetabler.engine-responses.v1", key=key, value=MARKER.encode(), headers={})

    tasks = set(re.findall(r'task="(.+?)"', RULES))
    eventually(lambda: key in values("scope", "bridge_held_records"), pause=0.5)
    eventually(lambda: tasks <= values("task", "bridge_task_succeeded_timestamp_seconds"), pause=0.5)
    assert (
        set(re.findall(r"\b(?:bridge|django)_\w+", RULES + DASHBOARD)) - {s.name for s in samples()} == set()
    )
    services = values("service", "bridge_process_resident_memory_bytes")
    assert services >= {"web", "publisher", "worker", "beat", "adapter", "engine"}

    names = {process["name"] for process in stack.status()["processes"]} - {"postgres", "redis", "kafka"}
    logs = {name: stack.log_path(name).read_text() for name in names}
    events = {
        "web": "timetable_written",
        "publisher": "change_set_published",
        "adapter": "change_set_applied",
    }
    for name, event in events.items():
        lines = [json.loads(line) for line in logs[name].splitlines() if key in line]
        assert (event, "r-1") in [(line["event"], line.get("request_id")) for line in lines]

    told = "".join([*logs.values(), scrape()])
    passwords = [urlsplit(stack.variables()[f"BRIDGE_{name}_URL"]).password for name in ("DATABASE", "REDIS")]
    secrets = [MARKER, api_key, stack.state.metrics_token, stack.state.secret_key, *passwords]
    assert [secret for secret in secrets if secret in told] == []
