import hashlib
import json
import threading

import pytest
import rfc8785
from django.core.management import CommandError
from django.db import connection
from django.db.models.functions import Now
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from apps.adapter.inbox import receive_records
from apps.adapter.models import InboxEntry
from apps.adapter.queries import applied_sequence
from apps.adapter.tasks import sweep_held_records
from apps.booking.models import Mirror, Resource
from apps.core.consumers.loop import consume
from apps.core.db.sql import run_sql
from apps.core.flags import set_flags
from apps.core.models import Alert, AuditEntry, HeldRecord, Side
from apps.core.scopes import create_scope
from tests.support import (
    OPERATOR,
    activity,
    change_sets,
    damaged,
    deleted,
    deliver,
    eventually,
    location,
    manage,
    record,
    rolled_back,
    staff,
    stored_rows,
    write,
)

MOVED = ("2027-02-02T09:00", "2027-02-02T10:00")


def history(scope):
    """Write three change sets, which leave A moved and B in place, and return their payloads."""
    write(scope, location("R"), activity("A", "R"))
    write(scope, activity("B", "R"))
    write(scope, activity("A", "R", at=MOVED))
    return [bytes(change_set.payload) for change_set in change_sets(scope)]


def receive(scope, *payloads):
    receive_records([record(scope.key, payload) for payload in payloads])


def sealed(document):
    """Hash a document as another producer would, so that only its content can be at fault."""
    body = {name: value for name, value in document.items() if name != "transaction_hash"}
    return rfc8785.dumps(body | {"transaction_hash": hashlib.sha256(rfc8785.dumps(body)).hexdigest()})


def edited(**fields):
    return lambda payload: sealed(json.loads(payload) | fields)


def with_member(**fields):
    def edit(payload):
        document = json.loads(payload)
        [member] = document["members"]
        extra = member | {"aggregate_id": "Z"} | fields | {"state": member["state"] | fields.get("state", {})}
        return sealed(document | {"members": [member, extra], "transaction_count": 2})

    return edit


def lasting(start, end):
    return with_member(state={"occurrences": [{"start": start, "end": end}]})


def quarantined():
    return manage("quarantine")["quarantined"]


def open_alerts():
    return Alert.objects.filter(name="record_quarantined", resolved_at=None).count()


def owners(api):
    return [(row["owner"], row["start"][:10]) for row in api.occupancy()]


FINAL = [("activity:B", "2027-02-01"), ("activity:A", "2027-02-02")]
BAD_RECORDS = {
    "empty": (lambda payload: b"", "malformed"),
    "cut short": (lambda payload: payload[:-9], "malformed"),
    "not UTF-8": (lambda payload: payload.replace(b"Class", b"\xff\0"), "malformed"),
    "not an object": (lambda payload: b"[]", "malformed"),
    "nested": (lambda payload: b'{"a":' * 100_000, "malformed"),
    "tampered": (lambda payload: payload.replace(b"Class", b"Glass"), "hash_mismatch"),
    "newer schema": (edited(schema_version=2), "unknown_schema_version"),
    "sequence zero": (edited(source_sequence=0), "malformed"),
    "absurd time": (edited(captured_at="0001-01-01T00:00:00+23:00"), "malformed"),
    "other scope": (edited(source_scope="other"), "wrong_scope"),
    "snapshot": (edited(event_id="snapshot"), "not_live"),
    "incomplete": (edited(complete=False), "incomplete"),
    "miscounted": (edited(transaction_count=2), "incomplete"),
    "member twice": (with_member(aggregate_id="B"), "incomplete"),
    "unknown type": (with_member(aggregate_type="building"), "invalid_member"),
    "wrong event": (with_member(event_type="activity.deleted"), "invalid_member"),
    "NUL": (with_member(state={"name": "\0"}), "invalid_member"),
    "room twice": (with_member(state={"locations": ["R", "R"]}), "invalid_member"),
    "backwards": (lasting("2027-02-01T10:00:00Z", "2027-02-01T09:00:00Z"), "invalid_member"),
    "endless": (lasting("2027-02-01T10:00:00Z", "9999-02-01T09:00:00Z"), "invalid_member"),
    "rewritten history": (edited(source_sequence=1), "conflicting_repeat"),
}


def test_a_location_with_no_staff_is_mirrored_as_it_is(api, scope):
    write(scope, location("R"), staff("s"), activity("A", "R"), activity("B", staff=["s"]))

    deliver(scope)

    state = change_sets(scope).get().envelope().members[0].state
    assert (state["locations"], state["staff"]) == (["R"], [])
    assert Mirror.objects.get(aggregate_id="A").state == state
    assert [(row["owner"], row["resource"]) for row in api.occupancy()] == [
        ("activity:A", "location:R"),
        ("activity:B", "staff:s"),
    ]


def test_tombstones_clear_occupancy_and_old_records_bring_nothing_back(api, scope):
    payloads = history(scope)
    deliver(scope)
    write(scope, deleted("activity", "A"))
    deliver(scope)
    assert owners(api) == FINAL[:1]
    write(scope, deleted("location", "R"))
    deliver(scope)

    receive(scope, *payloads)

    assert (owners(api), Resource.objects.count()) == ([], 0)
    assert Mirror.objects.values_list("version", "state").get(aggregate_id="A") == (3, None)
    assert [entry.repeats for entry in InboxEntry.objects.order_by("sequence")] == [1, 1, 1, 0, 0]


@settings(max_examples=40)
@given(data=st.data(), extra=st.lists(st.integers(0, 2), max_size=4), size=st.integers(1, 4))
def test_any_order_with_any_repeats_ends_in_the_same_mirror(api, scope, data, extra, size):
    with rolled_back():
        payloads = history(scope)
        arrivals = [payloads[index] for index in data.draw(st.permutations([0, 1, 2, *extra]))]
        for start in range(0, len(arrivals), size):
            receive(scope, *arrivals[start : start + size])

        assert (owners(api), applied_sequence(scope)) == (FINAL, 3)
        assert (quarantined(), open_alerts()) == ([], 0)


def test_a_gap_stops_the_scope_until_it_is_filled(api, scope):
    first, second, third = history(scope)

    receive(scope, first, third)
    assert [(row["reason"], row["sequence"]) for row in quarantined()] == [("sequence_gap", 3)]
    assert (applied_sequence(scope), open_alerts()) == (1, 1)

    receive(scope, second)
    assert (owners(api), quarantined(), open_alerts()) == (FINAL, [], 0)


def test_a_repeat_does_not_reopen_the_resolved_alert_of_a_gap(scope):
    first, _, third = history(scope)
    receive(scope, first, third)
    Alert.objects.update(resolved_at=Now())

    receive(scope, first)

    assert ([row["sequence"] for row in quarantined()], open_alerts()) == ([3], 0)


@pytest.mark.parametrize(("spoil", "reason"), BAD_RECORDS.values(), ids=BAD_RECORDS)
def test_a_bad_record_stops_only_its_own_scope_until_dismissed(api, scope, make_scope, spoil, reason):
    other = make_scope()
    first, second, third = history(scope)
    bad = spoil(second)
    batch = [record(scope.key, payload) for payload in (first, bad, second, third)]
    batch += [record(other.key, payload) for payload in history(other)]

    for _ in range(2):  # Fetched again, as after a crash before the offsets were committed.
        receive_records(batch)
        sweep_held_records()

    assert (applied_sequence(scope), applied_sequence(other)) == (1, 3)
    assert owners(api) == [("activity:A", "2027-02-01")]
    [held] = quarantined()
    assert (held["scope"], held["reason"], open_alerts()) == (scope.key, reason, 1)

    manage("quarantine", "--dismiss", held["id"], "--operator", "operator", "--reason", "Not ours")
    sweep_held_records()

    assert (owners(api), open_alerts()) == (FINAL, 0)
    assert bytes(HeldRecord.objects.get(state="dismissed").payload) == bad
    assert AuditEntry.objects.get(action="quarantine.dismiss").reason == "Not ours"


@settings(max_examples=80)
@given(data=st.data())
def test_any_damaged_envelope_is_applied_whole_or_quarantined(api, scope, data):
    with rolled_back():
        write(scope, location("R", capacity=1), activity("A", "R"))
        try:
            payload = sealed(data.draw(damaged(json.loads(bytes(change_sets(scope).get().payload)))))
        except rfc8785.CanonicalizationError:
            assume(False)

        receive(scope, payload)

        assert (Mirror.objects.count(), InboxEntry.objects.count(), len(quarantined())) in {
            (2, 1, 0),
            (0, 0, 1),
        }
        assert len(api.occupancy(limit=1)) <= 1


def test_retrying_a_record_that_is_still_bad_quarantines_it_again(scope):
    receive(scope, b"junk")
    [held] = quarantined()

    assert manage("quarantine", "--retry", held["id"])["quarantined"] == []
    with pytest.raises(CommandError, match="not in quarantine"):
        manage("quarantine", "--dismiss", held["id"])
    sweep_held_records()

    assert (quarantined(), open_alerts()) == ([held], 1)


def test_a_record_of_an_unknown_scope_takes_its_place_once_the_scope_exists(scope):
    first, second, _ = map(edited(source_scope="late"), history(scope))
    receive_records([record("late", second), record("\0", b"")])
    held, nameless = quarantined()
    assert (held["reason"], nameless["reason"]) == ("unknown_scope", "unknown_scope")
    with pytest.raises(CommandError, match="names no scope"):
        manage("quarantine", "--retry", held["id"])
    late, _ = create_scope(key="late", timezone="UTC", sandbox=True, by=OPERATOR)

    manage("quarantine", "--retry", held["id"])
    sweep_held_records()
    receive(late, first)

    assert (applied_sequence(late), quarantined()) == (2, [nameless])


def test_records_wait_while_application_is_off(api, scope):
    set_flags(scope=scope, side=Side.BOOKING, by=OPERATOR, application=False)
    receive(scope, *history(scope))
    sweep_held_records()
    assert (owners(api), quarantined()) == ([], [])

    set_flags(scope=scope, side=Side.BOOKING, by=OPERATOR, application=True)
    sweep_held_records()

    assert owners(api) == FINAL


def test_a_crash_between_mirrors_and_inbox_leaves_nothing(api, scope, monkeypatch):
    def die(*_):
        raise SystemExit

    payloads, before = history(scope), stored_rows()
    with monkeypatch.context() as patch:
        patch.setattr("apps.adapter.change_sets.copy_rows", die)
        with pytest.raises(SystemExit):
            receive(scope, *payloads)
    assert stored_rows() == before

    receive(scope, *payloads)
    assert owners(api) == FINAL


def test_the_consumer_goes_on_past_a_bad_record_on_the_real_topic(
    transactional_db, make_scope, broker, topics
):
    stopped, healthy, stop = make_scope(), make_scope(), threading.Event()
    for scope, payloads in ((stopped, [b"\xff", *history(stopped)]), (healthy, history(healthy))):
        for payload in payloads:
            broker.send(topic=topics["change-sets"], key=scope.key, value=payload, headers={})
    thread = threading.Thread(target=lambda: (consume("adapter", stop), connection.close()))

    thread.start()
    try:
        eventually(lambda: applied_sequence(healthy) == 3)
    finally:
        stop.set()
        thread.join()

    states = HeldRecord.objects.filter(scope=stopped).order_by("offset").values_list("state", flat=True)
    assert (applied_sequence(stopped), list(states)) == (0, ["quarantined", "parked", "parked", "parked"])


def test_the_time_to_apply_includes_the_checks_that_the_commit_would_make(scope):
    payloads = history(scope)
    with rolled_back():
        run_sql(
            "CREATE FUNCTION pg_temp.slow_check() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN PERFORM pg_sleep(0.3); RETURN NULL; END'"
        )
        run_sql(
            "CREATE CONSTRAINT TRIGGER slow_check AFTER INSERT ON booking_allocation INITIALLY DEFERRED "
            "FOR EACH ROW EXECUTE FUNCTION pg_temp.slow_check()"
        )
        receive(scope, payloads[0])
        entry = InboxEntry.objects.get(scope=scope)
    assert entry.apply_ms >= 300
    assert (entry.applied_at - entry.captured_at).total_seconds() >= 0.3
