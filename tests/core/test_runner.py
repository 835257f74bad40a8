"""The three consumers meet a bug, an obstacle and the end of a turn in the same way."""

from contextlib import contextmanager
from unittest import mock

import pytest
from django.db import InterfaceError, InternalError, OperationalError
from psycopg import errors

from apps.adapter import inbox
from apps.adapter.models import InboxEntry
from apps.core.consumers.parked_records import retry_record
from apps.core.errors import Unavailable
from apps.core.models import Alert, HeldRecord
from apps.timetable.booking_commands import consumer
from apps.timetable.engine import responses
from tests.enforcing import commands, enforce
from tests.engine.support import response
from tests.support import OPERATOR, booking, change_sets, location, record, write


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
    runner, step = consumer.command_runner, (consumer, "apply_command")

    def records(self, scope, count):
        write(scope, *(location(f"R{number}") for number in range(count)))
        enforce(scope)
        api = self.api_for(scope)
        for number in range(count):
            api.put(f"bookings/{number + 1}", booking(f"location:R{number}"))
        return [record(scope.key, each.payload) for each in commands(scope)]

    def numbers_in(self, scope, command, **_):
        return scope, [int(command.booking_id)]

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


@pytest.mark.parametrize("obstacle", [Unavailable(), OperationalError()], ids=["peer", "database"])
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
    scopes = [scope, make_scope()]
    for one in scopes:
        each.runner.park(one, each.records(one, 2))

    assert each.runner.sweep() is True
    assert [each.applied(one) for one in scopes] == [[1], [1]]
    assert each.runner.drain(scope) is True
    assert each.applied(scope) == [1, 2]
    assert each.runner.drain(scope) is False
