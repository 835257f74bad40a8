"""The publisher's own threads: woken through PostgreSQL, and fair between streams."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.db import connection, transaction

from apps.core.db.sql import run_sql
from apps.core.models import Side
from apps.outbox import listener, publisher, tasks
from apps.outbox.leases import take_lease
from apps.outbox.listener import Listener, Senders
from apps.outbox.notifications import CHANNEL, StreamId, listen, notified_streams, notify_on_commit
from apps.outbox.queries import due_streams, position
from apps.outbox.replay import replay_change_set
from tests.support import OPERATOR, eventually, staff, write

TT = Side.TIMETABLER
A, B, C = (StreamId(number, TT) for number in (1, 2, 3))
OTHER_SESSIONS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


class Turns:
    """Each turn lasts until the test ends it."""

    def __init__(self):
        self._begun, self._endings = queue.Queue(), {stream: queue.Queue() for stream in (A, B, C)}
        self.senders = Senders(self._take)

    def _take(self, stream):
        self._begun.put(stream)
        return self._endings[stream].get(timeout=60)

    def next(self):
        return self._begun.get(timeout=60)

    def end(self, stream, *, wants_more=False):
        self._endings[stream].put(wants_more)


@pytest.fixture
def turns():
    made = Turns()
    yield made
    for stream in (A, B, C):
        made.end(stream)
    made.senders.stop()


@pytest.fixture
def start(transactional_db, broker, monkeypatch):
    """Start a listener, and wait for its first look. It takes no other, so the rest is by notification."""
    looks, due_streams = queue.Queue(), listener.due_streams
    monkeypatch.setattr(tasks, "broker", broker)
    monkeypatch.setattr(listener, "LOOK_SECONDS", 3600)
    monkeypatch.setattr(listener, "due_streams", lambda: (due_streams(), looks.put(True))[0])
    running = Listener(tasks.publish_in_sender)

    def start():
        running.start()
        looks.get(timeout=60)

    yield start
    running.stop()
    cut_connections()
    running.thread.join()


def cut_connections():
    run_sql(f"SELECT pg_terminate_backend(pid, 60000) {OTHER_SESSIONS} AND backend_type = 'client backend'")


def is_published(scope, count):
    return eventually(lambda: position(scope, TT) == (count, count))


def test_a_commit_and_a_replay_are_published_with_no_task_and_no_sweep(start, scope):
    start()
    for nonsense in ("", "1", "x timetabler", "1 elsewhere", f"{'9' * 30} booking", "0 booking"):
        run_sql("SELECT pg_notify(%s, %s)", [CHANNEL, nonsense])

    write(scope, staff("s"))
    assert is_published(scope, 1)

    replay = replay_change_set(scope=scope, side=TT, sequence=1, by=OPERATOR)
    eventually(lambda: replay.refresh_from_db() or replay.outcome == "acknowledged")


def test_a_backlog_from_before_the_start_is_sent_turn_after_turn(start, scope, monkeypatch):
    monkeypatch.setattr(publisher, "TURN_RECORDS", 2)
    for number in range(5):
        write(scope, staff(f"s{number}"))

    start()

    assert is_published(scope, 5)


def test_a_commit_that_nobody_heard_is_published_once_the_connections_are_back(start, scope):
    start()
    write(scope, staff("before"))
    assert is_published(scope, 1)

    cut_connections()

    for count in (2, 3):
        write(scope, staff(f"s{count}"))
        assert is_published(scope, count)


def test_only_a_commit_notifies(transactional_db):
    listen()
    with suppress(ZeroDivisionError), transaction.atomic():
        notify_on_commit(*A)
        raise ZeroDivisionError
    with transaction.atomic():
        notify_on_commit(*B)

    assert list(notified_streams(0)) == [B]
    run_sql("UNLISTEN *")


def test_a_turn_that_fails_is_reported_and_left_to_the_sweep(transactional_db, monkeypatch, capsys):
    monkeypatch.setattr(tasks, "take_turn", lambda *_: 1 / 0)

    assert tasks.publish_in_sender(A) is False
    assert "publisher_turn_failed" in capsys.readouterr().err


def test_a_stream_that_is_stuck_holds_up_no_other_and_takes_one_thread(turns):
    turns.senders.wake(A)
    assert turns.next() == A

    for stream in (*[A] * 10, B):
        turns.senders.wake(stream)

    assert turns.next() == B
    turns.end(A)
    assert turns.next() == A  # What was committed during its turn is not forgotten.


def test_a_busy_stream_goes_behind_those_that_wait(turns, monkeypatch):
    monkeypatch.setattr(listener, "MAX_SENDERS", 1)
    turns.senders.wake(A)
    order = [turns.next()]

    for stream in (A, B, C):
        turns.senders.wake(stream)
    for _ in range(5):
        turns.end(order[-1], wants_more=True)
        order.append(turns.next())

    assert order == [A, B, C, A, B, C]


def test_stopping_waits_for_the_turn_that_has_begun():
    begun, events = threading.Event(), []

    def take_turn(stream):
        begun.set()
        eventually(lambda: senders._is_stopped)
        events.append("ended")
        return True

    senders = Senders(take_turn)
    senders.wake(A)
    begun.wait(60)
    senders.stop()

    assert events == ["ended"]


def test_the_lease_of_a_holder_whose_connection_has_gone_passes_on_at_once(transactional_db, scope, settings):
    settings.BRIDGE_PUBLISH_LEASE_SECONDS = 3600
    write(scope, staff("s"))
    with ThreadPoolExecutor(1) as holder:
        assert holder.submit(take_lease, scope.pk, TT).result()
        assert (due_streams(scope), take_lease(scope.pk, TT)) == ([], None)

        holder.submit(lambda: connection.close()).result()

    assert eventually(lambda: due_streams(scope))
    assert take_lease(scope.pk, TT)
