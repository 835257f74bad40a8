import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection
from structlog.testing import capture_logs

from apps.core.consumers.parked_records import dismiss_record, retry_record
from apps.core.db.sql import run_sql
from apps.core.errors import Unavailable
from apps.core.models import Alert, Flags, HeldRecord, Mode
from apps.core.scopes import create_scope
from apps.timetable.engine.responses import receive_responses, response_runner
from apps.timetable.models import Location, Receipt
from apps.timetable.write import changes, pipeline
from tests.engine.support import applied, body, receipts, response, states, switch
from tests.support import OPERATOR, activity, change_sets, eventually, location, record, write

MARKER = "a-private-name"


def drain(scope):
    while response_runner.drain(scope):
        pass


def receive(scope, *records):
    receive_responses(records)
    drain(scope)


def test_a_response_is_applied_once_however_it_is_repeated(scope):
    first = response(scope, "a")._replace(headers={"correlation_id": "from-the-engine"})
    receive(scope, first, first, response(scope, "b"), response(scope, "a"))
    receive(scope, first, response(scope, "c", location("B1", name="b")))
    assert receipts(scope) == [("a", "applied", ""), ("b", "applied", ""), ("c", "no_op", "")]
    assert applied(scope) == ["a", "b"]
    assert change_sets(scope).values_list("origin", "correlation_id")[0] == ("engine", "from-the-engine")
    assert not Alert.objects.exists()


@pytest.mark.parametrize("text", ["\0", "x" * 128, "x" * 1000])
def test_an_odd_header_does_not_hold_up_its_response(scope, text):
    receive(scope, response(scope, "a")._replace(headers={"correlation_id": text, "traceparent": text}))
    assert applied(scope) == ["a"]


@pytest.mark.parametrize(
    ("payload", "has_receipt"),
    [
        (b"", False),
        (b"\xff\x00", False),
        (rb'{"request_id": "\u0000", "changes": []}', False),
        (b'{"request_id": "bad"}', True),
        pytest.param(body("bad", location("B2"), activity("A1", "nowhere")), True, id="half valid"),
    ],
)
def test_a_bad_response_is_quarantined_and_stops_nothing(scope, make_scope, payload, has_receipt):
    other = make_scope()
    records = [record(scope.key, payload), response(scope, "good"), response(other, "good")]
    receive(scope, *records)
    receive(scope, *records)

    assert receipts(scope) == [("bad", "rejected", "invalid")] * has_receipt + [("good", "applied", "")]
    assert applied(scope) == applied(other) == ["good"]
    assert not Location.objects.filter(key="B2").exists()
    assert bytes(HeldRecord.objects.get(state="quarantined").payload) == payload
    assert list(Alert.objects.values_list("name", "severity")) == [("record_quarantined", "high")]


def test_conflicting_content_is_a_high_severity_event_without_the_payload(scope):
    with capture_logs() as logs:
        receive(scope, response(scope, "a"), response(scope, "a", location("B1", name=MARKER)))
    assert receipts(scope) == [("a", "applied", ""), ("a", "rejected", "request_id_reused")]
    assert states(scope) == ["processed", "quarantined"]
    assert Location.objects.get().name == "a"
    assert Alert.objects.get(name="receipt_hash_mismatch").severity == "high"
    [event] = [line for line in logs if line.get("alert") == "receipt_hash_mismatch"]
    assert (event["log_level"], event["request_id"]) == ("error", "a")
    assert MARKER not in repr(logs) + json.dumps(list(Alert.objects.values_list("details")))


@pytest.mark.parametrize("dismissed", [False, True])
def test_a_rejected_record_stays_rejected_when_it_comes_again(scope, dismissed):
    early = response(scope, "a", activity("A1", "B1"))
    receive(scope, early)
    if dismissed:
        dismiss_record(record_id=HeldRecord.objects.get().pk, by=OPERATOR)
    write(scope, location("B1"), request_id="room")
    receive(scope, early)
    assert receipts(scope) == [("a", "rejected", "invalid"), ("room", "applied", "")]

    receive(scope, response(scope, "a", activity("A1", "B1")))  # A new record may use the id.
    assert applied(scope) == ["room", "a"]


def test_a_response_for_an_unknown_scope_waits_for_an_operator(db):
    early = record("later", body("a"))
    receive_responses([early])
    scope, _ = create_scope(key="later", timezone="UTC", sandbox=True, by=OPERATOR)
    receive(scope, early)
    assert applied(scope) == []
    retry_record(record_id=HeldRecord.objects.get().pk, by=OPERATOR)
    drain(scope)
    assert applied(scope) == ["a"]


@pytest.mark.parametrize("pause", [{"engine_responses": False}, {"mode": Mode.PAUSED}])
def test_a_pause_parks_one_scopes_responses_in_order(scope, make_scope, pause):
    other = make_scope()
    flags = Flags.objects.filter(scope=scope)
    flags.update(**pause)
    parked = [response(scope, "a"), record(scope.key, b"?"), response(scope, "b")]
    receive(scope, *parked, response(other, "x"))
    assert (states(scope), receipts(scope), applied(other)) == (["parked"] * 3, [], ["x"])

    flags.update(engine_responses=True, mode=Mode.MIRROR_ONLY)
    receive(scope, response(scope, "c"))
    receive(scope, *parked)
    assert applied(scope) == ["a", "b", "c"]
    assert states(scope) == ["processed", "quarantined", "processed", "processed"]


@pytest.mark.parametrize(
    ("error", "meanwhile", "finally_applied"),
    [
        (Unavailable(), ["parked", "parked"], ["a", "b"]),
        (OperationalError(), ["parked", "parked"], ["a", "b"]),
        (KeyError(MARKER), ["quarantined", "quarantined"], []),
    ],
)
def test_a_passing_fault_parks_and_a_bug_quarantines(
    scope, monkeypatch, capsys, error, meanwhile, finally_applied
):
    def fail(**_):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "capture", fail)
        receive(scope, response(scope, "a"), response(scope, "b"))
    assert states(scope) == meanwhile
    assert not Location.objects.exists()
    written = capsys.readouterr().err
    assert ("KeyError" in written, MARKER in written) == (isinstance(error, KeyError), False)
    drain(scope)
    assert applied(scope) == finally_applied


def overlap(monkeypatch, step, first, second):
    """Hold `first` at a step of the write path until `second` has ended or waits for a lock."""
    reached, release = threading.Event(), threading.Event()
    module = changes if step == "read_changes" else pipeline
    real = getattr(module, step)

    def held_once(*arguments, **keywords):
        if not reached.is_set():
            reached.set()
            assert release.wait(90)
        return real(*arguments, **keywords)

    def run(call):
        try:
            return call()
        finally:
            connection.close()

    monkeypatch.setattr(module, step, held_once)
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with ThreadPoolExecutor() as pool:
        earlier = pool.submit(run, first)
        assert reached.wait(90)
        later = pool.submit(run, second)
        eventually(lambda: later.done() or run_sql(waiting))
        release.set()
        return earlier.result(), later.result()


@pytest.mark.parametrize("step", ["read_changes", "capture"])
def test_a_sweep_that_races_the_consumer_keeps_the_order(transactional_db, scope, monkeypatch, step):
    switch(scope, on=False)
    receive(scope, response(scope, "a"), response(scope, "b"))
    switch(scope, on=True)
    overlap(monkeypatch, step, lambda: drain(scope), lambda: receive(scope, response(scope, "c")))
    assert applied(scope) == ["a", "b", "c"]
    assert Receipt.objects.count() == 3


def test_a_slow_drainer_does_not_apply_what_another_has_rejected(transactional_db, scope, monkeypatch):
    def reject_then_make_valid():
        drain(scope)
        write(scope, location("B1"), request_id="room")

    early = response(scope, "a", activity("A1", "B1"))
    overlap(monkeypatch, "read_changes", lambda: receive(scope, early), reject_then_make_valid)
    assert receipts(scope) == [("a", "rejected", "invalid"), ("room", "applied", "")]


@pytest.mark.parametrize(("step", "before_pause"), [("read_changes", []), ("capture", ["a"])])
def test_nothing_is_applied_once_a_pause_has_returned(
    transactional_db, scope, monkeypatch, step, before_pause
):
    def pause():
        switch(scope, on=False)
        return applied(scope)

    records = [response(scope, "a"), response(scope, "b")]
    _, seen = overlap(monkeypatch, step, lambda: receive(scope, *records), pause)
    assert seen == applied(scope) == before_pause
    assert states(scope)[-1] == "parked"
