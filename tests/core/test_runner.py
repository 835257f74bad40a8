"""The three consumers meet a bug, an obstacle and the end of a turn in the same way."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from unittest import mock

import pytest
from django.db import IntegrityError, InterfaceError, InternalError, OperationalError, connection, transaction
from psycopg import errors

from apps.adapter import change_sets as applying
from apps.adapter import inbox
from apps.adapter.models import InboxEntry
from apps.core.consumers import parked_records
from apps.core.consumers.loop import consume
from apps.core.consumers.parked_records import retry_record
from apps.core.errors import NotAllowedNow, Unavailable
from apps.core.models import Alert, HeldRecord
from apps.core.ports import PortRefused
from apps.timetable.booking_commands import consumer
from apps.timetable.engine import responses
from tests.enforcing import commands, enforce
from tests.engine.support import response
from tests.support import OPERATOR, booking, change_sets, eventually, location, record, write
from timetabler_bridge.ports import Refusal


class Consumer:
    """Makes one consumer's records, which are numbered from 1 in each scope, and can break any of them."""

    def __init__(self, api_for):
        self.api_for = api_for

    @contextmanager
    def failing(self, scope, number, error):
        """Raise the error whenever that record is applied."""
        real = getattr(*self.step)

        def step(*arguments, **keywords):
            of_scope, numbers = self.numbers_in(*arguments, **keywords)
            if of_scope == scope and number in numbers:
                raise error
            return real(*arguments, **keywords)

        with mock.patch.object(*self.step, step):
            yield


class Adapter(Consumer):
    runner, step = inbox.change_set_runner, (inbox, "apply_in_order")

    def records(self, scope, count):
        for number in range(count):
            write(scope, location(f"R{number}"))
        return [record(scope.key, each.payload) for each in change_sets(scope)]

    def numbers_in(self, scope, cursor, envelopes):
        return scope, [envelope.source_sequence for envelope in envelopes]

    def applied(self, scope):
        return list(InboxEntry.objects.filter(scope=scope).order_by("pk").values_list("sequence", flat=True))


class Commands(Consumer):
    runner, step = consumer.command_runner, (consumer, "apply_commands")

    def records(self, scope, count):
        write(scope, *(location(f"R{number}") for number in range(count)))
        enforce(scope)
        api = self.api_for(scope)
        for number in range(count):
            api.put(f"bookings/{number + 1}", booking(f"location:R{number}"))
        return [record(scope.key, each.payload) for each in commands(scope)]

    def numbers_in(self, scope, arrivals):
        return scope, [int(each.command.booking_id) for each in arrivals]

    def applied(self, scope):
        numbers = dict(commands(scope).values_list("request_id", "sequence"))
        return [numbers[each.request_id] for each in change_sets(scope) if each.request_id in numbers]


class Engine(Consumer):
    runner, step = responses.response_runner, (responses, "apply_changes")

    def records(self, scope, count):
        return [response(scope, str(number + 1)) for number in range(count)]

    def numbers_in(self, scope, request, **_):
        return scope, [int(request.request_id)]

    def applied(self, scope):
        return [int(each.request_id) for each in change_sets(scope)]


@pytest.fixture(autouse=True)
def endless_turns(monkeypatch):
    """A slow machine must not end a turn."""
    monkeypatch.setattr("apps.core.consumers.runner.TURN_SECONDS", 3600)


@pytest.fixture(params=[Adapter, Commands, Engine])
def each(request, api_for):
    return request.param(api_for)


def held(state):
    return HeldRecord.objects.filter(state=state).order_by("pk")


def open_alerts():
    return Alert.objects.filter(resolved_at=None)


def test_a_bug_quarantines_one_record_and_a_retry_after_the_fix_applies_it(each, scope, make_scope, capsys):
    other = make_scope()
    records = [*each.records(scope, 3), *each.records(other, 2)]
    with each.failing(scope, 2, KeyError("a private value")):
        each.runner.receive(records)

    [row], [alert] = held("quarantined"), open_alerts()
    assert (row.scope, row.offset, row.reason) == (scope, records[1].offset, "internal_error")
    assert (alert.scope, alert.name, alert.details["record"]) == (scope, "record_quarantined", row.pk)
    logged = capsys.readouterr().err
    assert (logged.count(f'"{each.runner.noun}_crashed"'), "a private value" in logged) == (1, False)
    # Change sets must be mirrored in order, so the adapter alone keeps the later ones waiting.
    assert each.applied(scope) == ([1] if isinstance(each, Adapter) else [1, 3])
    assert each.applied(other) == [1, 2]

    each.runner.sweep()
    assert 2 not in each.applied(scope)

    retry_record(record_id=row.pk, by=OPERATOR)
    each.runner.sweep()
    assert sorted(each.applied(scope)) == [1, 2, 3]
    assert [*held("parked"), *held("quarantined"), *open_alerts()] == []


def test_through_kafka_a_bug_quarantines_one_record_and_the_partition_goes_on(
    transactional_db, each, scope, make_scope, broker, topics, settings
):
    def run_consumer():
        with closing(connection):
            consume(each.runner.name, stop)

    def send(records):
        for one in records:
            broker.send(topic=topic, key=one.key.decode(), value=one.value, headers={})

    other, stop, topic = (
        make_scope(),
        threading.Event(),
        topics[settings.BRIDGE_CONSUMERS[each.runner.name][1]],
    )
    [faulty], [first, second] = each.records(scope, 1), each.records(other, 2)
    send([faulty, first])
    with each.failing(scope, 1, IntegrityError()), ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_consumer)
        try:
            eventually(lambda: running.done() or each.applied(other) == [1])
            send([second])  # This one comes in a later poll, so the consumer must have lived.
            eventually(lambda: running.done() or each.applied(other) == [1, 2])
        finally:
            stop.set()
        running.result()

    assert (each.applied(scope), each.applied(other)) == ([], [1, 2])
    [row] = held("quarantined").filter(scope__in=[scope, other])
    assert (row.scope, row.topic, row.partition, bytes(row.payload)) == (scope, topic, 0, faulty.value)
    assert open_alerts().get(scope=scope, name="record_quarantined").details["record"] == row.pk


def too_big_for_an_index():
    """Return the error that PostgreSQL really gives, which Django files with those of an outage."""
    with pytest.raises(OperationalError) as raised, transaction.atomic():
        Alert.objects.create(name="big", subject=os.urandom(8000).hex())
    return raised.value


def caused_by(cause):
    error = OperationalError()
    error.__cause__ = cause
    return error


LASTING = {
    "integrity": (IntegrityError, "internal_error"),
    "index": (too_big_for_an_index, "internal_error"),
    "refusal": (NotAllowedNow, "not_allowed_now"),
    "peer's refusal": (lambda: PortRefused(Refusal("invalid", 400, "No.", {})), "invalid"),
    "system": (OSError, "internal_error"),
}


@pytest.mark.parametrize("kind", LASTING)
def test_a_failure_that_will_never_pass_is_not_taken_for_an_outage(each, scope, make_scope, kind):
    other, (make_error, reason) = make_scope(), LASTING[kind]
    records = [*each.records(scope, 1), *each.records(other, 1)]
    with each.failing(scope, 1, make_error()):
        each.runner.receive(records)

    assert [(row.scope, row.reason) for row in held("quarantined")] == [(scope, reason)]
    assert (list(held("parked")), each.applied(other)) == ([], [1])


@contextmanager
def broken_for(scope, owner, method):
    real = getattr(owner, method)

    def broken(subject, *rest):
        if subject in (scope, scope.key):
            raise KeyError
        return real(subject, *rest)

    with mock.patch.object(owner, method, broken):
        yield


@pytest.mark.parametrize("method", ["park", "log_context", "quarantine", "find_scope"])
def test_a_bug_in_handling_a_faulty_record_still_quarantines_it(each, scope, make_scope, method):
    other, owner = make_scope(), parked_records if method == "find_scope" else each.runner
    records = [*each.records(scope, 1), *each.records(other, 1)]
    with each.failing(scope, 1, KeyError()), broken_for(scope, owner, method):
        each.runner.receive(records)

    [row] = held("quarantined")
    assert (row.offset, row.reason, each.applied(other)) == (records[0].offset, "internal_error", [1])
    retry_record(record_id=row.pk, by=OPERATOR)
    each.runner.sweep()
    assert (each.applied(scope), list(open_alerts())) == ([1], [])


def test_a_bug_that_no_record_is_to_blame_for_stops_one_scope_with_an_alert(each, scope, make_scope, capsys):
    other = make_scope()
    [first, second], [third, fourth] = each.records(scope, 2), each.records(other, 2)
    each.runner.park(scope, [first])
    with broken_for(scope, each.runner, "next_parked"):
        each.runner.receive([second, third])
        each.runner.park(other, [fourth])
        each.runner.sweep()

    assert (each.applied(scope), each.applied(other), held("parked").count()) == ([], [1, 2], 2)
    assert [(alert.scope, alert.name) for alert in open_alerts()] == [(scope, "consumer_failing")]
    assert capsys.readouterr().err.count(f'"{each.runner.noun}_crashed"') == 1
    each.runner.sweep()
    assert (each.applied(scope), list(open_alerts())) == ([1, 2], [])


@pytest.mark.parametrize(
    "key", [b"", b"a\0b", b"\xff\xfe", b"k" * 100_000], ids=["none", "NUL", "bytes", "long"]
)
def test_a_record_with_an_odd_key_is_quarantined_and_stops_nothing(each, scope, key):
    each.runner.receive([record("", b"\0")._replace(key=key), *each.records(scope, 1)])

    assert [(bytes(row.key), row.reason) for row in held("quarantined")] == [(key, "unknown_scope")]
    assert each.applied(scope) == [1]


def test_a_bug_after_the_commit_undoes_and_blames_nothing(transactional_db, api_for, scope):
    adapter = Adapter(api_for)
    with mock.patch.object(applying, "_report_applied", side_effect=KeyError) as hook:
        adapter.runner.receive(adapter.records(scope, 2))
    assert (hook.call_count, adapter.applied(scope), HeldRecord.objects.count()) == (1, [1, 2], 0)


def test_one_quarantined_copy_stands_for_a_command_that_is_sent_again(api_for, scope):
    each = Commands(api_for)
    [first] = each.records(scope, 1)
    with each.failing(scope, 1, KeyError()):
        each.runner.receive([first, record(scope.key, first.value)])
        retry_record(record_id=held("quarantined").get().pk, by=OPERATOR)
        each.runner.sweep()
    assert ([row.offset for row in held("quarantined")], list(held("parked"))) == ([first.offset], [])


OBSTACLES = {
    "peer": Unavailable(),
    "scope not yet on the peer": PortRefused(Refusal("not_found", 404, "No such scope.", {})),
    "database": OperationalError(),
    "lock": caused_by(errors.LockNotAvailable()),
    "deadlock": caused_by(errors.DeadlockDetected()),
    "full disk": caused_by(errors.DiskFull()),
}


@pytest.mark.parametrize("obstacle", OBSTACLES.values(), ids=OBSTACLES)
def test_an_obstacle_parks_a_record_and_those_behind_it_until_it_passes(each, scope, obstacle):
    records = each.records(scope, 2)
    with each.failing(scope, 1, obstacle):
        each.runner.receive(records)
        assert each.runner.drain(scope) is False
    assert (held("parked").count(), each.applied(scope), list(open_alerts())) == (2, [], [])

    assert each.runner.sweep() is False
    assert each.applied(scope) == [1, 2]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (InterfaceError(), None),
        (InternalError(), errors.IdleInTransactionSessionTimeout()),
        (InternalError(), errors.ReadOnlySqlTransaction()),
    ],
    ids=["closed", "timed out", "standby"],
)
def test_a_lost_connection_reaches_the_caller_and_blames_no_record(each, scope, error, cause):
    records, error.__cause__ = each.records(scope, 1), cause
    with each.failing(scope, 1, error), pytest.raises(type(error)):
        each.runner.receive(records)
    assert (held("parked").count(), held("quarantined").count()) == (1, 0)


@pytest.mark.parametrize(("faulty", "sizes"), [(1, [8, 4, 2, 1]), (8, [8, 4, 4, 2, 2, 1, 1])])
def test_a_batch_is_halved_down_to_the_faulty_record(api_for, scope, faulty, sizes):
    adapter = Adapter(api_for)
    runner = adapter.runner
    runner.park(scope, adapter.records(scope, 8))
    watching = mock.patch.object(runner, "apply_parked", wraps=runner.apply_parked)
    with adapter.failing(scope, faulty, KeyError()), watching as tries:
        runner.drain(scope)

    assert [len(each.args[1]) for each in tries.call_args_list] == sizes
    assert [row.sequence for row in held("quarantined")] == [faulty]
    assert adapter.applied(scope) == list(range(1, faulty))


def test_a_turn_ends_at_its_time_limit_and_asks_for_another(each, scope, make_scope, monkeypatch):
    monkeypatch.setattr("apps.core.consumers.runner.TURN_SECONDS", -1)
    monkeypatch.setattr(inbox, "BATCH_RECORDS", 1)
    monkeypatch.setattr(consumer, "BATCH_RECORDS", 1)
    scopes = [scope, make_scope()]
    for one in scopes:
        each.runner.park(one, each.records(one, 2))

    assert each.runner.sweep() is True
    assert [each.applied(one) for one in scopes] == [[1], [1]]
    assert each.runner.drain(scope) is True
    assert each.applied(scope) == [1, 2]
    assert each.runner.drain(scope) is False
