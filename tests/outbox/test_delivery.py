"""Ordered delivery to the real broker, with faults injected just before and just after it."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import rfc8785
from django.core.management import CommandError
from django.db import connection
from django.db.models.functions import Now
from django.utils import timezone

from apps.adapter.inbox import receive_records
from apps.adapter.models import InboxEntry
from apps.booking.models import Mirror
from apps.core.db.sql import run_sql
from apps.core.flags import set_flags
from apps.core.models import Alert, AuditEntry, Side
from apps.outbox import publisher, tasks
from apps.outbox.models import ChangeSet, Delivery
from apps.outbox.queries import due_streams, position
from apps.outbox.replay import replay_change_set
from apps.timetable.models import Activity
from tests.support import (
    OPERATOR,
    activity,
    change_sets,
    deleted,
    eventually,
    location,
    manage,
    read_topic,
    staff,
    term,
    write,
)
from timetabler_bridge.kafka import KafkaBroker, KafkaSettings, SendFailed

TT = Side.TIMETABLER


class Crash(BaseException):
    """The end of a process, which no retry code can catch."""


class Faulty:
    """Calls `after` in place of an acknowledgement, having first sent the record if there is a broker."""

    def __init__(self, after, broker=None):
        self.after, self.broker, self.sends = after, broker, 0

    def send(self, **record):
        self.sends += 1
        if self.broker:
            self.broker.send(**record)
        self.after()


def time_out():
    raise SendFailed("KafkaTimeoutError")


def publish(scope, broker):
    publisher.publish_pending(scope=scope, side=TT, broker=broker)


def make_due(scope):
    change_sets(scope).exclude(next_attempt_at=None).update(next_attempt_at=Now())


def drain(scope, broker):
    make_due(scope)
    eventually(lambda: publish(scope, broker) or not due_streams(scope), pause=0)


def statuses(scope):
    return list(change_sets(scope).values_list("status", flat=True))


def replay(scope, sequence, *options):
    who = ["--operator", "operator", "--reason", "Broker repaired"]
    return manage("replay", "--scope", scope.key, "--sequence", sequence, *who, "--wait", 0, *options)


@pytest.fixture
def sent(topics):
    return lambda scope: read_topic(topics["change-sets"], scope.key)


@pytest.fixture
def sequences(sent):
    return lambda scope: [json.loads(record.value)["source_sequence"] for record in sent(scope)]


@pytest.fixture
def two(scope):
    """A scope with two change sets waiting, the first of two members."""
    write(scope, location("R"), activity("A", "R"), request_id="r-1")
    write(scope, activity("B", "R"))
    return scope


@pytest.fixture
def dead(two, settings):
    """The same, with the first a dead letter."""
    settings.BRIDGE_PUBLISH_MAX_ATTEMPTS = 2
    for _ in range(2):
        make_due(two)
        publish(two, Faulty(time_out))
    return two


def test_a_change_reaches_occupancy_through_kafka(api, scope, broker, sent):
    pattern = {"weeks": [1, 12], "days": ["mon"], "start": "09:00", "minutes": 60}
    api.change(term(), location("B1"), activity("A1", "B1", term="spring", pattern=pattern))

    drain(scope, broker)
    receive_records(sent(scope))

    row = {"resource": "location:B1", "owner": "activity:A1", "status": "confirmed"}
    assert api.occupancy() == [
        {**row, "start": "2027-01-11T09:00:00Z", "end": "2027-01-11T10:00:00Z"},
        {**row, "start": "2027-03-29T08:00:00Z", "end": "2027-03-29T09:00:00Z"},
    ]
    status = api.get("status").json()
    assert [status[f"{name}_sequence"] for name in ("source", "published", "applied")] == [1, 1, 1]


def test_a_resource_deletion_is_one_record_with_one_hash(two, broker, sent):
    write(two, deleted("location", "R"))

    drain(two, broker)

    _, _, envelope = (json.loads(record.value) for record in sent(two))
    assert [(m["aggregate_id"], m["event_type"], m["event_version"]) for m in envelope["members"]] == [
        ("A", "activity.snapshot", 2),
        ("B", "activity.snapshot", 2),
        ("R", "location.deleted", 2),
    ]
    assert (envelope["source_sequence"], envelope["transaction_count"], envelope["complete"]) == (3, 3, True)
    assert envelope["event_id"] == envelope["source_transaction_id"]
    assert envelope["transaction_hash"] == change_sets(two).last().transaction_hash


def test_a_failed_send_keeps_the_whole_set_for_a_retry(two, broker, api, sequences):
    unreachable = KafkaBroker(KafkaSettings("127.0.0.1:1"))

    publish(two, unreachable)

    found = api.get("outbox/change-sets/1").json()
    assert (found["status"], found["attempts"], found["published_at"]) == ("retrying", 1, None)
    assert found["last_error"].isidentifier()  # A class name, with no host in it.
    assert found["next_attempt_at"]
    assert len(found["envelope"]["members"]) == 2
    assert statuses(two) == ["retrying", "pending"]
    drain(two, broker)
    assert sequences(two) == [1, 2]


def test_a_later_set_waits_for_an_earlier_one_that_is_not_due(two, broker, sequences, make_scope):
    publish(two, Faulty(time_out))
    change_sets(two).filter(sequence=1).update(next_attempt_at="2100-01-01T00:00:00Z")
    other = make_scope()
    write(other, staff("s"))

    assert due_streams() == [(other.pk, TT)]
    publish(two, broker)
    publish(other, broker)

    assert (sequences(two), sequences(other)) == ([], [1])


def test_an_exhausted_budget_makes_a_dead_letter_that_blocks_and_alerts(dead, broker, api, sequences):
    publish(dead, broker)

    assert statuses(dead) == ["dead_letter", "pending"]
    assert (sequences(dead), due_streams(dead)) == ([], [])
    found = api.get("outbox/change-sets/1").json()
    assert (found["attempts"], found["last_error"], found["next_attempt_at"]) == (
        2,
        "KafkaTimeoutError",
        None,
    )
    details = Alert.objects.get(name="dead_letter", resolved_at=None).details
    assert (details["scope"], details["sequence"], details["request_id"]) == (dead.key, 1, "r-1")
    assert details["event_id"] == found["source_transaction_id"]


def test_the_default_budget_outlasts_fifteen_minutes_and_retries_within_seconds(two):
    delays = []
    while statuses(two)[0] != "dead_letter":
        make_due(two)
        publish(two, Faulty(time_out))
        if due := change_sets(two).first().next_attempt_at:
            delays.append((due - timezone.now()).total_seconds())

    assert sum(delays) > 15 * 60
    assert max(delays) <= 3


def test_a_replayed_dead_letter_goes_out_unchanged_and_is_audited(dead, broker, sent, api):
    original = bytes(change_sets(dead).first().payload)

    assert replay(dead, 1, "--correlation", "ticket-7")["outcome"] == "pending"
    drain(dead, broker)

    records = sent(dead)
    assert [record.value for record in records] == [original, bytes(change_sets(dead).last().payload)]
    [entry] = api.get("outbox/change-sets/1").json()["replays"]
    assert (entry["operator"], entry["outcome"]) == ("operator", "acknowledged")
    trail = AuditEntry.objects.filter(action__startswith="replay.").order_by("pk")
    assert list(trail.values_list("action", "actor", "reason", "correlation_id")) == [
        (f"replay.{step}", "operator", "Broker repaired", "ticket-7") for step in ("request", "acknowledged")
    ]
    assert not Alert.objects.filter(name="dead_letter", resolved_at=None).exists()
    receive_records(records)
    assert len(api.occupancy()) == 2


def test_a_replay_that_fails_again_is_recorded_as_failed(dead):
    asked = replay_change_set(scope=dead, side=TT, sequence=1, by=OPERATOR)
    assert (asked.change_set.status, asked.change_set.failures) == ("retrying", 0)
    failing = Faulty(time_out)

    for _ in range(3):
        make_due(dead)
        publish(dead, failing)

    asked.refresh_from_db()
    assert (asked.outcome, failing.sends, statuses(dead)[0]) == ("failed", 2, "dead_letter")
    assert Alert.objects.filter(name="dead_letter", resolved_at=None).count() == 1


def test_replaying_an_applied_set_changes_no_mirror(two, broker, sent, api):
    write(two, activity("A", "R", at=("2027-02-02T09:00", "2027-02-02T10:00")))
    drain(two, broker)
    receive_records(sent(two))
    before = list(Mirror.objects.order_by("pk").values()), api.occupancy()

    replay(two, 1)
    drain(two, broker)
    first, _, _, again = sent(two)
    receive_records([again])

    assert again.value == first.value
    assert (list(Mirror.objects.order_by("pk").values()), api.occupancy()) == before
    assert InboxEntry.objects.get(sequence=1).repeats == 1
    assert change_sets(two).first().replays.get().outcome == "acknowledged"
    assert position(two, TT) == (3, 3)


@pytest.mark.parametrize(
    ("sequence", "options", "message"),
    [
        (9, [], "no change set 9"),
        (10**30, [], "no change set"),
        (2, [], "not been tried"),
        (1, ["--reason", " "], "reason"),
        (1, ["--operator", ""], "operator"),
        (1, ["--correlation", "ticket 7"], "correlation"),
        (1, ["--scope", "nowhere"], "no scope"),
    ],
)
def test_a_refused_replay_says_why_and_leaves_the_dead_letter(dead, sequence, options, message):
    with pytest.raises(CommandError, match=message):
        replay(dead, sequence, *options)

    assert statuses(dead) == ["dead_letter", "pending"]


def test_a_crash_after_the_brokers_acknowledgement_repeats_only_that_record(two, broker, sent, api):
    def die():
        raise Crash

    with pytest.raises(Crash):
        publish(two, Faulty(die, broker))
    drain(two, broker)

    records = sent(two)
    assert [json.loads(record.value)["source_sequence"] for record in records] == [1, 1, 2]
    assert records[0].value == records[1].value
    receive_records(records)
    assert len(api.occupancy()) == 2


def test_a_second_publisher_sends_nothing_while_the_lease_is_held(two, broker):
    second = Faulty(time_out)

    drain(two, Faulty(lambda: publish(two, second), broker))

    assert (second.sends, statuses(two)) == (0, ["published"] * 2)


@pytest.mark.parametrize("wakes_to", [lambda: None, time_out], ids=["an acknowledgement", "a failure"])
def test_a_holder_that_wakes_late_changes_nothing(two, broker, settings, wakes_to):
    settings.BRIDGE_PUBLISH_MAX_ATTEMPTS = 1
    left = []

    def freeze():
        Delivery.objects.update(lease_expires_at=Now())
        drain(two, broker)
        left.extend(change_sets(two).values())
        wakes_to()

    late = Faulty(freeze, broker)
    publish(two, late)

    assert list(change_sets(two).values()) == left
    assert (late.sends, position(two, TT), statuses(two)) == (1, (2, 2), ["published"] * 2)


def test_a_busy_scope_gives_way_after_one_turn(two, broker, monkeypatch):
    monkeypatch.setattr(publisher, "TURN_RECORDS", 1)

    publish(two, broker)

    assert (statuses(two), due_streams(two)) == (["published", "pending"], [(two.pk, TT)])


def test_changes_are_captured_while_publication_is_off_and_sent_later(make_scope, broker, sequences):
    scope = make_scope(sandbox=False)
    for number in range(3):
        write(scope, staff(f"s{number}"))

    for switch in ("publication", "activation_approved"):
        publish(scope, broker)
        assert (statuses(scope), due_streams(scope)) == (["pending"] * 3, [])
        set_flags(scope=scope, side=TT, by=OPERATOR, **{switch: True})
    drain(scope, broker)

    assert sequences(scope) == [1, 2, 3]


def test_the_sweep_finds_what_no_wake_up_announced(two, broker, sequences, monkeypatch):
    monkeypatch.setattr(tasks, "broker", broker)
    monkeypatch.setattr(tasks, "dispatch_on_commit", lambda task, *arguments: task(*arguments))

    tasks.sweep_outbox()

    assert sequences(two) == [1, 2]


def test_a_record_of_exactly_the_default_limit_passes_through_kafka(broker, settings):
    payload = b"x" * settings.BRIDGE_MAX_ENVELOPE_BYTES
    topic = settings.BRIDGE_TOPICS["engine-requests"] + ".large"
    settings.BRIDGE_KAFKA.create_topics([topic], partitions=1)
    try:
        broker.send(topic=topic, key="k" * 64, value=payload, headers={"correlation_id": "c" * 128})
        assert [record.value == payload for record in read_topic(topic)] == [True]
    finally:
        admin = settings.BRIDGE_KAFKA.admin()
        admin.delete_topics([topic])
        admin.close()


def test_eight_writers_with_rollbacks_leave_every_sequence_in_commit_order(
    transactional_db, scope, broker, sent
):
    writers, each = 8, 15
    commits, start = [], threading.Barrier(writers)

    def writer(number):
        commit = connection.commit

        def commit_or_fail():
            # The sequence has been taken by now. Every third write gives it back.
            if turn % 3 == 2:
                connection.rollback()
                raise Crash
            # A writer sees all that committed before it, so its count is its place in the commit order.
            [(place,)] = run_sql("SELECT count(*) FROM timetable_receipt")
            commits.append((place, f"{number}-{turn}"))
            commit()

        connection.commit = commit_or_fail
        start.wait()
        try:
            for turn in range(each):
                with suppress(Crash):
                    write(scope, activity(f"{number}-{turn}"), request_id=f"{number}-{turn}")
        finally:
            connection.close()

    with ThreadPoolExecutor(writers) as pool:
        running = [pool.submit(writer, number) for number in range(writers)]
        eventually(lambda: publish(scope, broker) or all(future.done() for future in running))
        for future in running:
            future.result()
    drain(scope, broker)

    records = sent(scope)
    envelopes = [json.loads(record.value) for record in records]
    assert [envelope["source_sequence"] for envelope in envelopes] == list(range(1, 81))
    assert [(envelope["source_sequence"], envelope["request_id"]) for envelope in envelopes] == commits
    assert [rfc8785.dumps(envelope) for envelope in envelopes] == [record.value for record in records]
    assert Activity.objects.count() == ChangeSet.objects.count() == 80
