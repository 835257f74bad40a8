"""Starting, stopping and failing, each in a home of its own."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from timetabler_bridge.launcher.home import HOST, State, save_state
from timetabler_bridge.launcher.stack import Stack
from timetabler_bridge.poll import wait_until

NINE_MIB = 9 * 1024 * 1024


def query(stack, statement):
    with psycopg.connect(stack.variables()["BRIDGE_DATABASE_URL"]) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.own_stack
def test_data_and_ports_survive_a_restart_and_a_killed_supervisor(bridge, home, processes_in):
    stack, message = Stack(home), os.urandom(NINE_MIB)
    assert bridge(home, "up", "--services-only").returncode == 0
    first = json.loads(bridge(home, "status", "--json").stdout)
    assert query(stack, "SHOW fsync") == [("on",)]
    query(stack, "CREATE TABLE kept AS SELECT 42")
    admin = KafkaAdminClient(bootstrap_servers=stack.kafka)
    admin.create_topics({"kept": {"num_partitions": 1, "replication_factor": 1}})
    admin.close()
    producer = KafkaProducer(bootstrap_servers=stack.kafka, max_request_size=2 * NINE_MIB)
    producer.send("kept", message).get(timeout=60)
    producer.close(timeout=10)

    assert bridge(home, "up", "--services-only").returncode == 0
    assert stack.status() == first, "a second `up` restarts nothing"

    assert bridge(home, "down").returncode == 0
    assert processes_in(home) == []
    assert {(p["state"], p["pid"]) for p in stack.status()["processes"]} == {("STOPPED", None)}

    stack.up(services_only=True)
    assert (stack.kafka, stack.timetabler_url) == (first["kafka"], first["timetabler_url"])
    assert query(stack, "TABLE kept") == [(42,)]
    consumer = KafkaConsumer(
        "kept",
        bootstrap_servers=stack.kafka,
        auto_offset_reset="earliest",
        consumer_timeout_ms=60_000,
        receive_message_max_bytes=2 * NINE_MIB,
    )
    assert next(consumer).value == message
    consumer.close()

    os.kill(int((home / "run" / "supervisord.pid").read_text()), signal.SIGKILL)
    assert wait_until(lambda: not stack.is_running(), 30)
    assert "postgres" in processes_in(home)
    ports = stack.state.ports

    stack.up(services_only=True)

    assert stack.state.ports == ports
    stack.down()
    assert processes_in(home) == [], "`up` cleared away what the killed supervisor left"


@pytest.mark.own_stack
def test_an_interrupted_start_leaves_no_process(start_bridge, home, processes_in):
    launcher = start_bridge(home, "up")
    assert wait_until(lambda: "redis-server" in processes_in(home), 120)

    launcher.send_signal(signal.SIGINT)

    _, stderr = launcher.communicate()
    assert (launcher.returncode, stderr.splitlines()[-1]) == (130, "Interrupted.")
    assert processes_in(home) == []


@pytest.mark.own_stack
def test_a_process_that_cannot_start_is_named_with_its_log(bridge, home, processes_in):
    home.mkdir()
    save_state(home, State(split=False))
    (home / "postgres").mkdir(mode=0o700)

    result = bridge(home, "up")

    assert result.returncode == 1
    assert "postgres keeps exiting" in result.stderr
    assert "postgresql.conf" in result.stderr
    assert processes_in(home) == []


@pytest.mark.parametrize(
    ("split", "arguments", "remedy"), [(True, [], "Add --split"), (False, ["--split"], "Leave out")]
)
def test_a_home_keeps_its_layout(bridge, home, split, arguments, remedy):
    home.mkdir()
    save_state(home, State(split=split))

    result = bridge(home, "up", *arguments)

    assert result.returncode == 1
    assert remedy in result.stderr


def test_a_folder_in_other_use_is_left_alone(bridge, home):
    (home / "run").mkdir(parents=True)
    (home / "run" / "notes.txt").write_text("mine")

    assert "is not a stack's home" in bridge(home, "up").stderr
    assert bridge(home, "down").returncode == 0
    assert (home / "run" / "notes.txt").read_text() == "mine"


def test_a_home_that_was_never_started_says_so(bridge, home):
    assert json.loads(bridge(home, "status", "--json").stdout)["processes"] == []
    refused = bridge(home, "manage", "check")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "is not running" in refused.stderr


def test_only_a_port_that_was_taken_moves():
    state = State(split=True)
    state.claim_ports()
    before = dict(state.ports)

    with socket.create_server((HOST, before["kafka"])):
        state.claim_ports()

    assert [name for name in before if state.ports[name] != before[name]] == ["kafka"]
    assert len(set(state.ports.values())) == len(before)


@pytest.fixture
def sixteen_ports(monkeypatch, tmp_path):
    monkeypatch.setenv("BRIDGE_CACHE", str(tmp_path))
    monkeypatch.setattr("timetabler_bridge.launcher.home.PORT_RANGE", range(16))
    monkeypatch.setattr("timetabler_bridge.launcher.home._is_free", lambda port: True)


def claimed_ports(_=None):
    state = State(split=True)
    state.claim_ports()
    return set(state.ports.values())


def test_stacks_that_start_together_get_different_ports_before_either_listens(sixteen_ports):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(claimed_ports, range(2))

    assert first | second == set(range(16))


def test_ports_given_out_long_ago_are_given_out_again(sixteen_ports, monkeypatch):
    monkeypatch.setattr("timetabler_bridge.launcher.home.REMEMBERED_PORTS", 15)  # Only the oldest is left.

    first, second, third = claimed_ports(), claimed_ports(), claimed_ports()

    assert first == third != second
