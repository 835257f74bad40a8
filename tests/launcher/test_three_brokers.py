"""A home with three Kafka nodes."""

import json
from contextlib import closing, suppress
from functools import partial

import pytest
from kafka import OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import KafkaError, TopicAlreadyExistsError

from tests.support import eventually, read_topic
from timetabler_bridge.kafka import KafkaBroker, KafkaSettings, SendFailed
from timetabler_bridge.launcher.home import State, load_state, save_state
from timetabler_bridge.launcher.output import LauncherError
from timetabler_bridge.launcher.stack import Stack

NODES = ["kafka", "kafka-2", "kafka-3"]


def once_kafka_answers(attempt):
    """Nodes that have only just started need a moment to agree."""

    def answer():
        with suppress(KafkaError, SendFailed):
            return [attempt()]

    return eventually(answer, 180, 0.5)[0]


def send(kafka, value):
    with closing(KafkaBroker(kafka)) as broker:
        broker.send(topic="kept", key="scope", value=value, headers={})


def commit_an_offset(kafka):
    with closing(kafka.consumer("readers")) as consumer:
        consumer.commit({TopicPartition("kept", 0): OffsetAndMetadata(0)}, timeout_ms=10_000)


def create_with_the_clusters_defaults(kafka):
    with kafka.admin() as admin, suppress(TopicAlreadyExistsError):
        admin.create_topics({"kept": {"num_partitions": 1}})


def durability(kafka, topic):
    """Return a topic's number of replicas, and how many of them a write needs."""
    with kafka.admin() as admin:
        [partition] = eventually(lambda: admin.describe_topics([topic])[0]["partitions"])
        asked = [ConfigResource("TOPIC", topic)]
        configs = eventually(lambda: admin.describe_configs(asked, config_filter="all")["topic"][topic])
    return len(partition["replica_nodes"]), int(configs["min.insync.replicas"]["value"])


def running(stack):
    return [process["name"] for process in stack.status()["processes"] if process["state"] == "RUNNING"]


@pytest.mark.own_stack
def test_three_nodes_replicate_every_topic_and_survive_a_kill_and_a_restart(bridge, home, processes_in):
    stack = Stack(home)
    assert bridge(home, "up", "--services-only", "--brokers", "3").returncode == 0
    assert running(stack) == ["postgres", "redis", *NODES]
    addresses = json.loads(bridge(home, "status", "--json").stdout)["kafka"]
    assert len(set(addresses.split(","))) == 3
    kafka = KafkaSettings(addresses)
    once_kafka_answers(lambda: create_with_the_clusters_defaults(kafka))
    once_kafka_answers(lambda: commit_an_offset(kafka))
    for topic in ("kept", "__consumer_offsets"):
        assert once_kafka_answers(partial(durability, kafka, topic)) == (3, 2)
    once_kafka_answers(lambda: send(kafka, b"on three nodes"))

    killed = stack.kill("kafka-3")
    eventually(lambda: stack.pid("kafka-3") not in (killed, None), 180)
    stack.wait_until_ready("kafka-3")

    assert bridge(home, "down").returncode == 0
    assert processes_in(home) == []

    assert bridge(home, "up", "--services-only").returncode == 0
    assert running(stack) == ["postgres", "redis", *NODES]
    assert once_kafka_answers(lambda: read_topic("kept", kafka=kafka))[0].value == b"on three nodes"


@pytest.mark.parametrize(("held", "asked"), [(1, "3"), (3, "1")])
def test_a_home_keeps_its_brokers(bridge, home, held, asked):
    home.mkdir()
    save_state(home, State(split=False, brokers=held))

    result = bridge(home, "up", "--brokers", asked)

    assert result.returncode == 1
    assert f"made with --brokers {held}" in result.stderr


@pytest.mark.parametrize("asked", ["0", "2", "-3", "three"])
def test_any_other_number_of_brokers_is_refused_before_a_home_is_made(bridge, home, asked):
    result = bridge(home, "up", "--brokers", asked)

    assert result.returncode
    assert "--brokers {1,3}" in result.stderr
    assert not home.exists()


def test_a_program_or_an_edited_home_cannot_ask_for_two_brokers(tmp_path):
    with pytest.raises(LauncherError, match="1 or 3"):
        Stack(tmp_path, brokers=2)
    (tmp_path / "stack.json").write_text('{"split": false, "brokers": 2}')
    with pytest.raises(LauncherError, match=r"is damaged: .*1 or 3"):
        load_state(tmp_path)


def test_a_home_that_records_no_brokers_has_one_and_keeps_its_ports(tmp_path):
    earlier = State(split=False)
    earlier.claim_ports()
    ports = {name: earlier.ports[name] for name in ("postgres", "redis", "kafka", "kafka-controller", "all")}
    (tmp_path / "stack.json").write_text(json.dumps({"split": False, "ports": ports}))

    state = load_state(tmp_path)
    state.claim_ports()

    assert (state.kafka_nodes, state.ports) == ({"kafka": 1}, ports)
    assert Stack(tmp_path).status()["kafka"] == f"127.0.0.1:{ports['kafka']}"
