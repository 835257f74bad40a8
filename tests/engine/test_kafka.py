"""The link on the real broker, with real consumer processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from django.core.management import CommandError
from django.db import connection

from apps.core.models import AuditEntry, Side
from apps.outbox.publisher import publish_pending
from apps.timetable import tasks
from apps.timetable.engine.responses import receive_responses
from apps.timetable.engine.sender import send_pending
from tests.engine.support import applied, body, look_up, receipts, submit
from tests.support import activity, eventually, location, manage, read_topic

DIE_BEFORE_THE_OFFSET_COMMIT = """
import os, signal, django, kafka
from django.core.management import call_command
kafka.KafkaConsumer.commit = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
django.setup()
call_command("consume", "engine")
"""
CONSUMER = ("-m", "django", "consume", "engine")
SCRIPTED_ENGINE = ("-m", "django", "scripted_engine")


@pytest.fixture
def own_topics(settings):
    """Topics and consumer groups that no other test has moved."""
    settings.BRIDGE_KAFKA_PREFIX = prefix = f"test-{uuid.uuid4().hex[:10]}"
    settings.BRIDGE_TOPICS = topics = {name: f"{prefix}.{name}.v1" for name in settings.BRIDGE_TOPICS}
    settings.BRIDGE_KAFKA.create_topics(list(topics.values()), partitions=2)
    yield topics
    admin = settings.BRIDGE_KAFKA.admin()
    admin.delete_topics(list(topics.values()))
    admin.close()


@pytest.fixture
def running(transactional_db, broker, own_topics, settings):
    """Run Python on this test's database and topics, until the block ends."""
    database = urlsplit(os.environ["BRIDGE_DATABASE_URL"])._replace(path=connection.settings_dict["NAME"])
    environment = os.environ | {
        "DJANGO_SETTINGS_MODULE": "config.settings",
        "BRIDGE_ENVIRONMENT": "test",
        "BRIDGE_ROLE": "all",
        "BRIDGE_SECRET_KEY": settings.SECRET_KEY,
        "BRIDGE_DATABASE_URL": database.geturl(),
        "BRIDGE_KAFKA_PREFIX": settings.BRIDGE_KAFKA_PREFIX,
    }

    @contextmanager
    def run(*arguments):
        process = subprocess.Popen([sys.executable, *arguments], env=environment)
        try:
            yield process
            process.terminate()
            process.wait(90)
        finally:
            process.kill()
            process.wait()

    return run


@pytest.fixture
def scope(make_scope):
    # With publication off, the consumer processes wake no worker of whichever stack shares this Redis.
    return make_scope(sandbox=False)


def engine(action, scope):
    return manage("engine", action, "--scope", scope.key)


def uncommitted(scope):
    return sum(position["end"] - position["committed"] for position in engine("status", scope)["offsets"])


def sweep(monkeypatch):
    monkeypatch.setattr(tasks, "dispatch_on_commit", lambda task, *arguments: task(*arguments))
    tasks.sweep_engine_responses()


def test_a_response_with_many_members_is_one_record(make_scope, broker, topics):
    scope = make_scope()
    changes = [location("B1"), *(activity(f"A{number}", "B1") for number in range(40))]
    broker.send(topic=topics["engine-responses"], key=scope.key, value=body("a", *changes), headers={})
    receive_responses(read_topic(topics["engine-responses"], scope.key))
    publish_pending(scope=scope, side=Side.TIMETABLER, broker=broker)

    [record] = read_topic(topics["change-sets"], scope.key)
    envelope = json.loads(record.value)
    assert (envelope["origin"], envelope["source_sequence"], envelope["complete"]) == ("engine", 1, True)
    assert envelope["transaction_count"] == len(envelope["members"]) == 41


def test_a_kill_before_the_offset_commit_applies_nothing_twice(
    running, scope, broker, own_topics, monkeypatch
):
    # The first is rejected for want of the room that the second makes, so a second try would apply it.
    for value in (body("early", activity("A1", "B1")), body("a"), body("b")):
        broker.send(topic=own_topics["engine-responses"], key=scope.key, value=value, headers={})
    with running("-c", DIE_BEFORE_THE_OFFSET_COMMIT) as process:
        assert process.wait(90) == -signal.SIGKILL
    sweep(monkeypatch)
    settled = [("early", "rejected", "invalid"), ("a", "applied", ""), ("b", "applied", "")]
    assert receipts(scope) == settled
    assert engine("pause", scope)["blockers"] == [
        "Responses in quarantine: 1.",
        "Records of any scope between the committed and end offsets: 3.",
    ]

    engine("resume", scope)
    with running(*CONSUMER):
        eventually(lambda: uncommitted(scope) == 0, pause=0.5)
    assert receipts(scope) == settled
    assert applied(scope) == ["a", "b"]


def test_a_rollback_is_ambiguous_until_responses_in_flight_are_settled(
    running, scope, api, broker, monkeypatch
):
    assert engine("status", scope)["blockers"] == ["Responses are not paused."]
    submit(api, "a", changes=[location("B1", name="First")])
    submit(api, "b", changes=[location("B1", name="Second")])
    submit(api, "nothing")
    assert engine("pause", scope)["blockers"] == ["Requests not yet sent: 3.", "Requests with no receipt: 3."]

    eventually(lambda: not send_pending(broker=broker))
    with running(*SCRIPTED_ENGINE) as stand_in, running(*CONSUMER) as consumer:
        eventually(lambda: engine("status", scope)["parked"] == 3, pause=0.5)
    assert (stand_in.returncode, consumer.returncode) == (0, 0)
    sweep(monkeypatch)
    status = engine("status", scope)
    assert status["blockers"] == ["Requests with no receipt: 3.", "Responses parked: 3."]
    assert (status["rollback_unambiguous"], status["in_flight"]) == (False, ["a", "b", "nothing"])
    assert applied(scope) == []

    engine("resume", scope)
    sweep(monkeypatch)
    status = engine("pause", scope)
    assert (status["rollback_unambiguous"], status["blockers"]) == (True, [])
    assert status["receipts"] == {"applied": 2, "no_op": 1, "rejected": 0}
    assert status["requests"] == {"accepted": 3, "unsent": 0, "in_flight": 0, **status["receipts"]}
    assert applied(scope) == ["a", "b"]
    assert look_up(api, "b")["receipt"]["source_sequence"] == 2
    assert AuditEntry.objects.filter(scope=scope, action="flags.set").count() == 3


def test_a_pause_works_without_kafka_and_vouches_for_nothing(scope, settings):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*not_listening.getsockname())
        settings.BRIDGE_KAFKA = replace(settings.BRIDGE_KAFKA, bootstrap_servers=address)
        status = engine("pause", scope)
    assert (status["paused"], status["offsets"], status["rollback_unambiguous"]) == (True, None, False)


def test_a_missing_topic_vouches_for_nothing(scope, settings):
    settings.BRIDGE_TOPICS = {"engine-responses": f"{settings.BRIDGE_KAFKA_PREFIX}.never-made"}
    assert engine("pause", scope)["blockers"] == ["Kafka did not give the offsets."]


def test_the_scripted_engine_is_refused_in_production(settings):
    settings.PRODUCTION = True
    with pytest.raises(CommandError, match="does not run in production"):
        manage("scripted_engine")
