"""Counting the boundaries that a piece of work crosses, and dying at one of them.

Nothing here names a step of a workflow. A commit, send or port call that is added later is counted too.
"""

import multiprocessing
import os
import signal
import threading
import warnings
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from types import SimpleNamespace
from unittest import mock

from django.conf import settings
from django.db import connection, connections
from django.test import override_settings
from kafka import KafkaConsumer, TopicPartition

from apps.core import ports
from apps.core.consumers.loop import consume
from tests.protocol.network import Crash
from tests.support import eventually


class Kafka:
    """Real topics and committed offsets. The clients outlive each death, which spares a rebalance."""

    def __init__(self, broker, topics):
        self.broker, self.ends = broker, dict.fromkeys(topics, 0)
        self.consumers = {
            topic: KafkaConsumer(
                bootstrap_servers=settings.BRIDGE_KAFKA.bootstrap_servers,
                group_id=topic,
                enable_auto_commit=False,
                fetch_max_wait_ms=10,
            )
            for topic in topics
        }
        for topic, consumer in self.consumers.items():
            consumer.assign([TopicPartition(topic, 0)])

    def call(self, name, *arguments):
        return getattr(self, name)(*arguments)

    def send(self, record):
        self.broker.send(**record)
        self.ends[record["topic"]] += 1

    def uncommitted(self, topic):
        consumer, partition = self.consumers[topic], TopicPartition(topic, 0)
        start = consumer.committed(partition) or 0
        if start == self.ends[topic]:
            return {}
        consumer.seek(partition, start)
        return eventually(lambda: consumer.poll(timeout_ms=100), pause=0)

    def commit(self, topic, offsets):
        self.consumers[topic].commit(offsets)

    def close(self):
        for consumer in self.consumers.values():
            consumer.close(autocommit=False, timeout_ms=1000)


class Process:
    """Runs the product's code, and calls `die` at the given boundary. With none given, it lives."""

    def __init__(self, kafka_call, fatal=None, die=None):
        self.kafka_call, self.fatal, self.die, self.crossed = kafka_call, fatal, die, 0

    def cross(self, kind, step, *arguments):
        self._boundary(f"before {kind}")
        result = step(*arguments)
        self._boundary(f"after {kind}")
        return result

    def run(self, work):
        def statement(execute, sql, *rest):
            commits = connection.get_autocommit() and not sql.lstrip().startswith("SELECT")
            return self.cross("commit", execute, sql, *rest) if commits else execute(sql, *rest)

        def port_call(answer, *call):
            return self.cross(f"port call {call[1].name}", answer, *call)

        def commit(real):
            # An empty transaction, such as the one that guards a port call, is no boundary.
            return self.cross("commit", real) if connection.connection.info.transaction_status else real()

        with (
            mock.patch.object(connections["default"], "commit", partial(commit, connection.commit)),
            mock.patch.object(ports, "_answer", partial(port_call, ports._answer)),
            connection.execute_wrapper(statement),
        ):
            work(self)

    def send(self, **record):
        self.cross("send", self.kafka_call, "send", record)

    def consume(self, name):
        """Run the real consumer loop from the committed offset until it has caught up."""
        topic, stop = settings.BRIDGE_TOPICS[settings.BRIDGE_CONSUMERS[name][1]], threading.Event()
        consumer = mock.Mock(
            poll=lambda **_: self.kafka_call("uncommitted", topic) or stop.set(),
            commit=lambda offsets, **_: self.cross(
                "offset commit", self.kafka_call, "commit", topic, offsets
            ),
            highwater=lambda _: None,
            assignment=set,
        )
        with override_settings(BRIDGE_KAFKA=SimpleNamespace(consumer=lambda group: nullcontext(consumer))):
            consume(name, stop)

    def _boundary(self, name):
        self.crossed += 1
        if self.crossed == self.fatal:
            self.die(name)


def raised(kafka, boundary, work):
    """Raise `Crash` at a boundary. Return its name, or None if the work ended before it."""

    def die(name):
        connection.connection.rollback()  # At a real death, PostgreSQL undoes what was not committed.
        raise Crash(name)

    try:
        Process(kafka.call, boundary, die).run(work)
    except Crash as crash:
        return str(crash)
    return None


def killed(kafka, boundary, work):
    """Do the work in a child that sends itself SIGKILL at a boundary, so that no `finally` block runs."""
    ours, theirs = multiprocessing.Pipe()

    def ask(*call):  # Kafka's clients do not survive a fork, so the child borrows the parent's.
        theirs.send(call)
        return theirs.recv()

    def die(name):
        theirs.send(name)
        os.kill(os.getpid(), signal.SIGKILL)

    def live():
        connections["default"] = connections.create_connection("default")
        Process(ask, boundary, die).run(work)

    name = None
    with _forked(live) as child, suppress(EOFError):
        theirs.close()
        while ours.poll(90) and not isinstance(message := ours.recv(), str):
            ours.send(kafka.call(*message))
        name = message
    assert child.exitcode == (-signal.SIGKILL if name else 0)
    return name


@contextmanager
def _forked(target):
    inherited = connections["default"]  # Kept alive in the child, where closing it would end the parent's.
    child = multiprocessing.get_context("fork").Process(target=lambda _: target(), args=[inherited])
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # About Kafka's threads.
        child.start()
    try:
        yield child
        child.join(90)
    finally:
        child.kill()
