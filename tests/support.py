"""Builders and small tools that many tests share."""

import itertools
import json
import time
import uuid
from contextlib import contextmanager
from io import StringIO

import msgspec
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from django.test import Client
from hypothesis import strategies as st
from kafka import TopicPartition

from apps.adapter.inbox import receive_records
from apps.adapter.queries import applied_sequence
from apps.core.audit import Operator
from apps.core.db.sql import run_sql
from apps.core.models import Side
from apps.outbox.models import ChangeSet
from apps.timetable.write.changes import apply_changes
from timetabler_bridge.changes import ChangeRequest
from timetabler_bridge.kafka import Record

OPERATOR = Operator("operator", "a test")
ALL_TIME = {"from": "2020-01-01T00:00:00Z", "to": "2040-01-01T00:00:00Z"}
_offsets = itertools.count()


def change(type, id, state):
    return {"type": type, "id": id, "state": state}


def location(id, **state):
    return change("location", id, {"name": f"Room {id}", **state})


def staff(id, **state):
    return change("staff", id, {"name": f"Tutor {id}", **state})


def term(id="spring", **state):
    return change("term", id, {"name": id, "first_day": "2027-01-11", "weeks": 12, **state})


def activity(id, *locations, at=("2027-02-01T09:00", "2027-02-01T10:00"), **state):
    """An activity in the given rooms, with one dated occurrence unless it has a pattern or `at` is None."""
    times = {"occurrences": [{"start": at[0], "end": at[1]}]} if at and "pattern" not in state else {}
    return change("activity", id, {"name": f"Class {id}", "locations": list(locations), **times, **state})


def deleted(type, id):
    return change(type, id, None)


def booking(*resources, at=("2027-02-01T09:00", "2027-02-01T10:00"), **fields):
    return {
        "version": 1,
        "title": "Meeting",
        "resources": list(resources),
        "start": at[0],
        "end": at[1],
        **fields,
    }


def request_body(*changes, request_id=None):
    return {"request_id": request_id or str(uuid.uuid4()), "changes": list(changes)}


def write(scope, *changes, request_id=None):
    """Call the write path directly, and return the receipt."""
    request = msgspec.convert(request_body(*changes, request_id=request_id), ChangeRequest)
    return apply_changes(scope=scope, request=request, origin="api", actor="test")


def displace(scope, *changes, only=None, request_id=None):
    """Write, cancelling the booking dates in the way: all of them, or `only` some."""
    request = msgspec.convert(
        request_body(*changes, request_id=request_id) | {"displace": True}, ChangeRequest
    )
    return apply_changes(scope=scope, request=request, origin="api", actor="test", may_displace=only)


def change_sets(scope, side=Side.TIMETABLER):
    return ChangeSet.objects.filter(scope=scope, side=side).order_by("sequence")


def record(key, value):
    """A record as a consumer would be handed it, at a fresh offset."""
    return Record("topic", 0, next(_offsets), key.encode(), bytes(value), {})


def deliver(scope):
    """Hand the adapter every change set that it has not applied, as the publisher and Kafka would."""
    waiting = change_sets(scope).filter(sequence__gt=applied_sequence(scope))
    receive_records([record(scope.key, change_set.payload) for change_set in waiting])


def read_topic(topic, key=None, kafka=None):
    """Return all that a real topic holds now, or one scope's part of it."""
    consumer = (kafka or settings.BRIDGE_KAFKA).consumer()
    try:
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        ends = consumer.end_offsets(partitions)
        records = []

        def caught_up():
            for batch in consumer.poll(timeout_ms=100).values():
                records.extend(map(Record.from_fetched, batch))
            return all(consumer.position(partition) >= end for partition, end in ends.items())

        eventually(caught_up, pause=0)
    finally:
        consumer.close(autocommit=False, timeout_ms=1000)
    return [found for found in records if key is None or found.key == key.encode()]


def eventually(condition, seconds=90, pause=0.05):
    """Wait for a truthy result, asking less often as time passes. The limit only ends a hang."""
    started = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, f"still false after {seconds} s"
        time.sleep(max(pause, min(pause * 2 * waited, 0.4)))
    return result


def refusal(reply):
    """Check that a reply is in the one error format, and return its status, code and field."""
    assert reply["Content-Type"] == "application/problem+json", reply.content[:300]
    problem = reply.json()
    assert problem["status"] == reply.status_code
    assert problem["title"]
    assert problem["detail"]
    return reply.status_code, problem["code"], problem.get("field")


def stored_rows():
    """Return every row of the product's tables, to show that something changed nothing."""
    models = [model for model in apps.get_models() if model.__module__.startswith("apps.")]
    tables = sorted({model._meta.db_table for model in models if model._meta.managed})
    return sorted(
        run_sql(" UNION ALL ".join(f"SELECT '{table}', t::text FROM {table} t" for table in tables))
    )


def manage(*arguments):
    """Run a management command in this process, and return its JSON."""
    output = StringIO()
    call_command(*map(str, arguments), "--json", stdout=output, stderr=StringIO())
    return json.loads(output.getvalue())


class Api:
    """The HTTP API, in this process, as one key sees it."""

    def __init__(self, secret):
        self.client = Client(headers={"Authorization": f"Bearer {secret}"})

    def get(self, path, **query):
        return self.client.get(f"/api/v1/{path}", query)

    def post(self, path, body):
        return self.client.post(f"/api/v1/{path}", body, content_type="application/json")

    def put(self, path, body):
        return self.client.put(f"/api/v1/{path}", body, content_type="application/json")

    def patch(self, path, body):
        return self.client.patch(f"/api/v1/{path}", body, content_type="application/json")

    def delete(self, path, **query):
        return self.client.delete(f"/api/v1/{path}", query_params=query)

    def change(self, *changes, request_id=None):
        return self.post("timetable/changes", request_body(*changes, request_id=request_id))

    def occupancy(self, **query):
        page = self.get("occupancy", **ALL_TIME | query).json()
        rows = page["results"]
        while page["next"]:
            page = self.client.get(page["next"]).json()
            rows += page["results"]
        return rows


AWKWARD_VALUES = st.sampled_from(
    [
        *(None, True, 0, -1, 1.5, 1e308, 2**31, 2**63, 10**40, [], {}, [[]], [None], {"": {}}),
        *("", " ", "\0", "a\0", "\ud800", "\n", "x" * 600, "😀" * 200, "'; --", "%s", "{a,b}", "\\", "NULL"),
        *("0001-01-01", "9999-12-31", "2027-02-30", "2194-12-31", "24:00", "1971-01-01T00:00+23:59"),
        *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "2027-02-01T09:00:00.6Z"),
    ]
)


@st.composite
def damaged(draw, document):
    """A copy of a JSON document with one value, anywhere in it, made awkward or taken out."""

    def places(node):
        for name in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, name
            if isinstance(node[name], dict | list):
                yield from places(node[name])

    copy = json.loads(json.dumps(document))
    node, name = draw(st.sampled_from(list(places(copy))))
    if draw(st.integers(0, 9)) == 9:
        del node[name]
    else:
        node[name] = draw(AWKWARD_VALUES)
    return copy


@contextmanager
def rolled_back():
    """Undo one example of a property test. Use cases take this block for the test's own transaction."""
    block = transaction.atomic()
    block._from_testcase = True
    with block:
        yield
        transaction.set_rollback(True)


@contextmanager
def recorded_sql():
    """List the statements that a block runs. Django's own log has `None` for one that is prepared."""
    statements = []

    def record(execute, statement, *rest):
        statements.append(statement)
        return execute(statement, *rest)

    with connection.execute_wrapper(record):
        yield statements
