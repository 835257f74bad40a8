"""What a site deploys runs the same processes as the local stack that the other tests prove."""

import os
import subprocess
import sys

import pytest
from supervisor.options import ServerOptions

from timetabler_bridge.launcher.application import PROCESSES
from timetabler_bridge.paths import ROOT

SECRET = "0123456789abcdef" * 4


@pytest.mark.parametrize("role", ["all", "timetabler", "booking"])
def test_each_role_runs_the_local_stacks_commands(role, monkeypatch, tmp_path):
    for name, value in {"ROLE": role, "STATE": str(tmp_path), "BIND": "ADDRESS"}.items():
        monkeypatch.setenv(f"BRIDGE_{name}", value)
    options = ServerOptions()
    options.configfile = str(ROOT / "deploy/supervisor/supervisord.conf")
    options.process_config(do_usage=False)
    deployed = {
        group.name: group.process_configs[0].command
        for group in options.configroot.supervisord.process_group_configs
    }

    local = {
        name.removeprefix("booking-"): command for name, side, command in PROCESSES if role in ("all", side)
    }
    assert deployed.keys() == local.keys()
    for name, command in local.items():
        arguments = command.format(name=name, address="ADDRESS").partition(" ")[2]
        assert arguments.partition(" --schedule")[0] in deployed[name]


def test_djangos_deployment_check_is_clean_in_production():
    environment = {
        "PATH": os.environ["PATH"],
        "BRIDGE_ALLOWED_HOSTS": "bridge.example",
        "BRIDGE_DATABASE_URL": "postgres://127.0.0.1:1/unused",
        "BRIDGE_REDIS_URL": "redis://127.0.0.1:1/0",
        "BRIDGE_KAFKA_BOOTSTRAP_SERVERS": "127.0.0.1:1",
        "BRIDGE_KAFKA_SECURITY_PROTOCOL": "SSL",
        **{f"BRIDGE_{name}": SECRET for name in ("SECRET_KEY", "EVIDENCE_KEY", "METRICS_TOKEN")},
    }
    command = [sys.executable, "manage.py", "check", "--deploy", "--fail-level", "DEBUG"]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "System check identified no issues (0 silenced).\n"), (
        result.stderr
    )
