"""Whatever a broker does, a client fails in time, leaves nothing open, and does not spin."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import replace
from threading import Thread

import pytest
from django.conf import settings
from kafka import TopicPartition
from kafka.errors import CoordinatorLoadInProgressError, KafkaError
from kafka.producer.sender import Sender

from tests.support import eventually, read_topic
from tests.wire import faults
from tests.wire.faults import HOST, dead_host, leaving_nothing_open
from timetabler_bridge.kafka import KafkaBroker, KafkaSettings, SendFailed, failure_class, partitions_of
from timetabler_bridge.launcher.stack import throwaway_stack
from timetabler_bridge.paths import ROOT

HANG_SECONDS = 25  # Less than the library's own time-out for a request.
CLIENTS = ("producer", "consumer", "admin")


def outcome(call):
    """Return what the call returns or raises, and fail if it hangs."""
    ended = Future()

    def run():
        try:
            ended.set_result(call())
        except Exception as error:
            ended.set_result(error)

    Thread(target=run, daemon=True).start()
    return ended.result(HANG_SECONDS)


def until_it_works(call):
    def works():
        with suppress(KafkaError, SendFailed):
            call()
            return True

    eventually(works, 180)


def send(broker, topic, value=b"value"):
    broker.send(topic=topic, key="scope", value=value, headers={})


@pytest.fixture
def connect_within(monkeypatch):
    return lambda seconds: monkeypatch.setattr(
        "timetabler_bridge.kafka.CONNECT_TIMEOUT_MS", int(seconds * 1000)
    )


@pytest.fixture
def sender_turns(monkeypatch):
    """Note each turn of a producer's loop."""
    turns, run_once = [], Sender.run_once
    monkeypatch.setattr(Sender, "run_once", lambda sender: (turns.append(1), run_once(sender)))
    return turns


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
@pytest.mark.parametrize("kind", ["closed", "unreachable", "silent"])
def test_a_dead_host_fails_every_client_and_nothing_is_left_open(kind, protocol, connect_within):
    connect_within(0.2)
    with dead_host(kind) as address, leaving_nothing_open():
        errors = [outcome(getattr(KafkaSettings(address, protocol), client)) for client in CLIENTS]

    assert [(isinstance(e, KafkaError), failure_class(e)) for e in errors] == [(True, "unavailable")] * 3


@pytest.mark.parametrize("address", [f"{HOST}:port", f"{HOST}:99999", "[::1"])
def test_a_malformed_address_fails_every_client_and_nothing_is_left_open(address, connect_within):
    connect_within(0.1)
    with leaving_nothing_open():
        for client in CLIENTS:
            assert isinstance(outcome(getattr(KafkaSettings(address), client)), KafkaError)


@pytest.mark.parametrize("stage", [faults.SASL_HANDSHAKE, faults.METADATA])
def test_a_broker_that_falls_silent_in_the_greeting_fails_every_client(stage, relay, connect_within):
    connect_within(0.3)
    kafka = relay.kafka
    if stage == faults.SASL_HANDSHAKE:
        login = {"sasl_mechanism": "PLAIN", "sasl_username": "bridge", "sasl_password": "unused"}
        kafka = replace(kafka, security_protocol="SASL_PLAINTEXT", **login)
    relay.withhold(stage)

    def fails_at_that_stage(client):
        relay.requests.clear()
        assert isinstance(outcome(getattr(kafka, client)), KafkaError)
        return stage in relay.requests

    with leaving_nothing_open():
        for client in CLIENTS:
            eventually(lambda client=client: fails_at_that_stage(client))


@pytest.mark.parametrize(
    ("client", "call"),
    [
        ("admin", lambda admin, part: admin.list_topics()),
        ("admin", lambda admin, part: admin.list_group_offsets("group")),
        ("consumer", lambda consumer, part: consumer.topics()),
        ("consumer", lambda consumer, part: consumer.end_offsets([part])),
        ("consumer", lambda consumer, part: consumer.committed(part)),
    ],
    ids=["list_topics", "list_group_offsets", "topics", "end_offsets", "committed"],
)
def test_a_call_to_a_broker_that_has_frozen_fails_and_the_client_closes(client, call, relay, topics):
    def connect():
        group = ["group"] if client == "consumer" else []
        made = outcome(lambda: getattr(relay.kafka, client)(*group, timeout_seconds=0.5))
        return not isinstance(made, KafkaError) and made

    with leaving_nothing_open():
        made = eventually(connect)
        relay.edit = lambda request, reply: None

        assert isinstance(outcome(lambda: call(made, TopicPartition(topics["change-sets"], 0))), KafkaError)
        assert outcome(made.close) is None


OUT_OF_DESCRIPTORS = """
import gc, resource, sys, threading
import psutil
from timetabler_bridge.kafka import KafkaSettings

kafka, process = KafkaSettings(sys.argv[1]), psutil.Process()
kafka.admin().close()
gc.disable()
before, limits = process.num_fds(), resource.getrlimit(resource.RLIMIT_NOFILE)
for spare in range(-1, 3):
    resource.setrlimit(resource.RLIMIT_NOFILE, (before + spare, limits[1]))
    try:
        kafka.consumer(timeout_seconds=0.2).close()
    except Exception:
        print("failed")
resource.setrlimit(resource.RLIMIT_NOFILE, limits)
kafka.consumer().close()
print(process.num_fds() - before, threading.active_count())
"""


def test_a_process_that_runs_out_of_descriptors_recovers():
    command = [sys.executable, "-c", OUT_OF_DESCRIPTORS, settings.BRIDGE_KAFKA.bootstrap_servers]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True, timeout=90).stdout

    assert printed.split() == ["failed"] * 4 + ["0", "1"]


@pytest.mark.parametrize("kind", ["unreachable", "silent", "silent after its greeting"])
def test_the_other_bootstrap_hosts_are_tried(kind, relay, connect_within, monkeypatch):
    connect_within(6)
    monkeypatch.setattr("random.shuffle", lambda hosts: None)
    monkeypatch.setattr("random.sample", lambda hosts, _: list(hosts))  # So the sound one is tried last.
    relay.withhold(faults.METADATA)
    with dead_host(kind) as dead, dead_host("closed") as closed:
        first = relay.kafka.bootstrap_servers if kind == "silent after its greeting" else dead
        kafka = KafkaSettings(f"{settings.BRIDGE_KAFKA.bootstrap_servers},{closed},{first}")
        with leaving_nothing_open(), kafka.admin() as admin:
            assert len(admin.describe_cluster()["brokers"]) == 1


def test_the_other_addresses_of_a_name_are_tried(connect_within, monkeypatch):
    connect_within(6)
    resolve = socket.getaddrinfo
    with dead_host("unreachable") as dead:
        ports = [address.rpartition(":")[2] for address in (dead, settings.BRIDGE_KAFKA.bootstrap_servers)]

        def resolve_to_both(host, port, *arguments, **options):
            wanted = ports if host == "localhost" else [port]
            return [found for each in wanted for found in resolve(HOST, each, *arguments, **options)]

        monkeypatch.setattr(socket, "getaddrinfo", resolve_to_both)
        with KafkaSettings(f"localhost:{ports[0]}").admin() as admin:
            assert len(admin.describe_cluster()["brokers"]) == 1


def still_loading(request, reply):
    if request != faults.INIT_PRODUCER_ID:
        return reply
    error_at = len(reply) - 13  # Before the producer's id, its epoch, and an empty list of tags.
    return reply[:error_at] + CoordinatorLoadInProgressError.errno.to_bytes(2) + reply[error_at + 2 :]


@pytest.mark.parametrize("fault", ["still loading", "silent"])
def test_a_send_that_has_failed_is_not_made_later(fault, relay, topic):
    if fault == "silent":
        relay.withhold(faults.INIT_PRODUCER_ID)
    else:
        relay.edit = still_loading
    broker = KafkaBroker(replace(relay.kafka, send_timeout_seconds=1))

    def fails_for_want_of_an_id():
        assert isinstance(outcome(lambda: send(broker, topic, b"cancelled")), SendFailed)
        return faults.INIT_PRODUCER_ID in relay.requests

    with leaving_nothing_open():  # Once its thread has ended, a producer can send nothing.
        eventually(fails_for_want_of_an_id)
        relay.withhold()

    assert faults.PRODUCE not in relay.requests
    with closing(KafkaBroker(relay.kafka)) as another:
        send(another, topic, b"sent")
    assert [record.value for record in read_topic(topic)] == [b"sent"]


@pytest.mark.parametrize("fault", ["topic deleted", "broker frozen"])
def test_a_pooled_producer_fails_without_spinning_and_is_replaced(fault, relay, topic, sender_turns):
    with leaving_nothing_open(), closing(KafkaBroker(replace(relay.kafka, send_timeout_seconds=2))) as broker:
        until_it_works(lambda: send(broker, topic))
        if fault == "topic deleted":
            with settings.BRIDGE_KAFKA.admin() as admin:
                admin.delete_topics([topic])
                eventually(lambda: topic not in admin.list_topics())
        else:
            relay.edit = lambda request, reply: None
        sender_turns.clear()
        started = time.monotonic()

        eventually(lambda: isinstance(outcome(lambda: send(broker, topic)), SendFailed))

        assert len(sender_turns) < 100 + 200 * (time.monotonic() - started)  # A spin makes thousands.
        relay.withhold()
        settings.BRIDGE_KAFKA.create_topics([topic], partitions=1)
        until_it_works(lambda: send(broker, topic))


def test_a_member_of_a_group_waits_for_a_frozen_broker_without_spinning(relay, topic, monkeypatch):
    consumer, turns = relay.kafka.consumer(topic), []
    try:
        consumer.subscribe([topic])
        eventually(lambda: consumer.poll(timeout_ms=100) or faults.FETCH in relay.requests)
        relay.withhold(faults.HEARTBEAT)
        eventually(lambda: consumer._coordinator.time_to_next_heartbeat() == 0 and relay.withheld)
        poll_once = consumer._poll_once
        monkeypatch.setattr(consumer, "_poll_once", lambda *a, **k: turns.append(1) or poll_once(*a, **k))

        assert consumer.poll(timeout_ms=1000) == {}
    finally:
        consumer.close(timeout_ms=0)

    assert len(turns) < 50


def hang_up(request, reply):
    raise ConnectionResetError


def only_greet(request, reply):
    return reply if request == faults.API_VERSIONS else None


@pytest.mark.parametrize(
    "failure", [hang_up, lambda request, reply: None, only_greet], ids=["killed", "frozen", "stuck"]
)
def test_a_consumer_goes_back_to_the_bootstrap_hosts_when_no_known_broker_answers(failure, relay, topic):
    """Each relay names itself as the only broker, as the last node of a cluster does after an outage."""

    def read_after_sending(value):
        until_it_works(lambda: send(broker, topic, value))

        def has_come():
            with suppress(KafkaError):
                return any(r.value == value for part in consumer.poll(timeout_ms=200).values() for r in part)

        eventually(has_come, 60)

    with faults.relaying() as other, closing(KafkaBroker(settings.BRIDGE_KAFKA)) as broker:
        relays = {each.kafka.bootstrap_servers: each for each in (relay, other)}
        consumer = replace(relay.kafka, bootstrap_servers=",".join(relays)).consumer(topic, timeout_seconds=7)
        try:
            consumer.subscribe([topic])
            read_after_sending(b"before")
            [known] = consumer._client.cluster.brokers()
            relays.pop(f"{known.host}:{known.port}").edit = failure

            read_after_sending(b"after")
        finally:
            consumer.close(timeout_ms=0)

    assert [faults.FETCH in survivor.requests for survivor in relays.values()] == [True]


@pytest.mark.own_stack
def test_clients_go_on_with_one_broker_of_three_frozen(connect_within):
    connect_within(10)
    with throwaway_stack(brokers=3, services_only=True) as stack:
        kafka = KafkaSettings(stack.kafka, replication=3, min_in_sync_replicas=2)
        until_it_works(lambda: kafka.create_topics(["t"], partitions=1))
        with kafka.admin() as admin:
            eventually(lambda: kafka.topic_settings.faults(admin, ["t"]) == {"t": []})
            leader = admin.describe_topics(["t"])[0]["partitions"][0]["leader_id"]
        pids = [process["pid"] for process in stack.status()["processes"] if "kafka" in process["name"]]
        with closing(KafkaBroker(kafka)) as broker:
            until_it_works(lambda: send(broker, "t", b"before"))
            os.kill(pids[leader - 1], signal.SIGSTOP)
            try:
                for _ in range(4):
                    with kafka.admin(timeout_seconds=10) as admin, closing(kafka.consumer()) as consumer:
                        assert "t" in admin.list_topics()
                        assert partitions_of(consumer, "t")
                until_it_works(lambda: send(broker, "t", b"after"))
                assert {record.value for record in read_topic("t", kafka=kafka)} == {b"before", b"after"}
            finally:
                os.kill(pids[leader - 1], signal.SIGCONT)
