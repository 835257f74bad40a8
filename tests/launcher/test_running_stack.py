"""The launcher's commands against the shared stacks."""

import json
import shlex
import socket
import uuid

import httpx
import psutil
import pytest

from timetabler_bridge.launcher.home import HOST
from timetabler_bridge.launcher.stack import Stack
from timetabler_bridge.launcher.supervision import has_ended
from timetabler_bridge.poll import wait_until

REQUIRED = {"postgres", "redis", "kafka", "web", "publisher", "adapter", "commands", "worker", "beat"}


def status_of(url, api_key):
    headers = {"Authorization": f"Bearer {api_key}"}
    return httpx.get(f"{url}/api/v1/status", headers=headers, timeout=60, trust_env=False)


def addresses_of_a_whole_stack(bridge, running):
    report = json.loads(bridge(running.home, "status", "--json").stdout)
    assert {process["name"] for process in report["processes"]} >= REQUIRED
    assert {process["state"] for process in report["processes"]} == {"RUNNING"}
    return {report["timetabler_url"], report["booking_url"]}


def test_status_lists_every_process_of_a_single_stack(bridge, stack):
    assert addresses_of_a_whole_stack(bridge, stack) == {stack.timetabler_url}


def test_status_lists_every_process_of_a_split_stack(bridge, split_stack):
    assert len(addresses_of_a_whole_stack(bridge, split_stack)) == 2


def test_two_homes_that_run_at_once_have_different_addresses(stack):
    other = Stack()  # The services of this test run, in $BRIDGE_HOME.
    assert other.is_running()
    assert other.home != stack.home
    assert not set(stack.state.ports.values()) & set(other.state.ports.values())
    for address in ("timetabler_url", "booking_url", "kafka"):
        assert stack.status()[address] != other.status()[address]


def test_everything_listens_on_loopback_alone(split_stack):
    addresses = {
        connection.laddr.ip
        for process in split_stack.status()["processes"]
        for connection in psutil.Process(process["pid"]).net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert addresses == {"127.0.0.1"}


def test_a_worker_that_outlives_the_web_master_cannot_keep_its_port(stack):
    workers = psutil.Process(stack.pid("web")).children()
    with socket.create_connection((HOST, stack.state.ports["all"])) as slow_client:
        slow_client.send(b"GET /healthz HTTP/1.1\r\n")
        client = slow_client.getsockname()
        assert wait_until(lambda: any(c.raddr == client for w in workers for c in w.net_connections()), 30)

        stack.crash("web")

        assert all(has_ended(worker) for worker in workers)


def test_the_other_side_is_answered_while_the_users_workers_are_stuck(split_stack):
    state, master = split_stack.state, psutil.Process(split_stack.pid("booking-web"))

    def worker_that_answers(port):
        with socket.create_connection((HOST, port)) as caller:
            caller.send(b"GET /healthz HTTP/1.1\r\n")
            address = caller.getsockname()

            def serving():
                return [w for w in master.children() if any(c.raddr == address for c in w.net_connections())]

            assert wait_until(serving, 30)
            return serving()[0]

    first = worker_that_answers(state.ports["booking-peer"])
    first.kill()  # Its replacement must take over its listener.
    assert wait_until(lambda: first not in master.children(), 30)
    second = worker_that_answers(state.ports["booking-peer"])
    users = set(master.children()) - {second}
    assert len(users) == 2
    assert worker_that_answers(state.ports["booking"]) in users
    try:
        for worker in users:
            worker.suspend()
        assert httpx.get(f"{state.peer_url('booking')}/healthz", timeout=20, trust_env=False).is_success
        with pytest.raises(httpx.ReadTimeout):
            httpx.get(f"{split_stack.booking_url}/healthz", timeout=0.3, trust_env=False)
    finally:
        for worker in users:
            worker.resume()


def test_a_restarted_process_takes_new_settings(stack):
    def marker():
        adapter = psutil.Process(stack.pid("adapter"))
        assert wait_until(lambda: "consume" in adapter.cmdline(), 90)  # Until then it is still spawn.py.
        return adapter.environ().get("BRIDGE_MARKER")

    for settings, expected in (({"BRIDGE_MARKER": "50% 'new'"}, "50% 'new'"), ({}, None)):
        stack.reconfigure(settings)
        stack.stop("adapter")
        assert stack.pid("adapter") is None
        stack.start("adapter")
        assert marker() == expected


def test_create_scope_installs_one_key_on_both_sides(bridge, split_stack):
    scope = f"launcher-{uuid.uuid4().hex[:8]}"
    command = ["manage", "create_scope", scope, "--timezone", "Europe/London", "--json"]

    created = json.loads(bridge(split_stack.home, *command).stdout)

    assert created["scope"] == scope
    for url in (split_stack.timetabler_url, split_stack.booking_url):
        assert status_of(url, created["api_key"]).status_code == 200


def test_manage_keeps_the_callers_folder_input_and_exit_code(bridge, split_stack, tmp_path):
    (tmp_path / "config.py").write_text("raise SystemExit('the wrong config was imported')")
    script = "import os; print(os.getcwd(), os.environ['BRIDGE_ROLE']); raise SystemExit(7)"
    command = ["manage", "--side", "booking", "shell", "--verbosity", "0"]

    result = bridge(split_stack.home, *command, typed=script, cwd=tmp_path)

    assert (result.returncode, result.stdout) == (7, f"{tmp_path} booking\n")


def test_manage_asks_for_a_side_when_either_would_do(bridge, split_stack):
    result = bridge(split_stack.home, "manage", "shell")

    assert (result.returncode, result.stdout) == (1, "")
    assert "--side" in result.stderr


def test_env_prints_exports_for_a_shell(bridge, split_stack):
    printed = bridge(split_stack.home, "env", "--side", "booking").stdout

    exported = dict(word.split("=", 1) for word in shlex.split(printed) if word != "export")
    assert exported == split_stack.variables("booking")
