import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.utils import timezone
from opentelemetry.sdk.trace import TracerProvider

from apps.core.models import Alert
from apps.core.telemetry import tracing
from apps.timetable.engine import sender
from apps.timetable.engine.requests import MAX_PROBLEM_DEPTH
from apps.timetable.engine.responses import receive_responses
from apps.timetable.engine.sender import send_pending
from apps.timetable.models import EngineRequest
from apps.timetable.tasks import send_engine_requests
from config.celery import SWEEPS
from tests.engine.support import look_up, response, submit
from tests.support import activity, change_sets, location, read_topic
from timetabler_bridge.kafka import SendFailed


class Down:
    calls = 0

    def send(self, **_):
        self.calls += 1
        raise SendFailed("KafkaTimeoutError")


def make_due():
    EngineRequest.objects.update(next_attempt_at=timezone.now())


def send_all(broker):
    while send_pending(broker=broker):
        pass


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def test_a_request_is_sent_once_with_its_ids(api, scope, broker, topics):
    problem = {"weight": 0.5, "rooms": ["Aula Müller"], "seed": 2**70}
    first = submit(api, "e/1", **problem)
    repeat = submit(api, "e/1", **dict(reversed(problem.items())))
    assert (first.status_code, repeat.status_code, first.json()["state"]) == (202, 202, "accepted")
    assert repeat.json() == first.json()

    send_all(broker)
    submit(api, "e/1", **problem)
    make_due()
    send_all(broker)

    [sent] = read_topic(topics["engine-requests"], scope.key)
    ids = {"delivery_id": first.json()["delivery_id"], "correlation_id": first["X-Correlation-ID"]}
    assert json.loads(sent.value) == {"request_id": "e/1", "problem": problem, **ids}
    assert ids.items() <= sent.headers.items()
    status = look_up(api, "e/1")
    assert (status["state"], status["attempts"], status["receipt"]) == ("sent", 1, None)
    assert status["sent_at"]


def test_an_id_reused_for_another_problem_is_refused(api):
    submit(api, "e-1", seed=1)
    reply = submit(api, "e-1", seed=2)
    assert (reply.status_code, reply.json()["code"]) == (409, "request_id_reused")
    assert json.loads(bytes(EngineRequest.objects.get().payload))["problem"] == {"seed": 1}
    assert Alert.objects.get().name == "receipt_hash_mismatch"


@pytest.mark.parametrize(
    "problem",
    [
        "[]",
        r'{"a": ["\u0000"]}',
        r'{"\u0000": 1}',
        r'{"a": "\ud800"}',
        '{"a": 1e999}',
        pytest.param(json.dumps({"a": nested(MAX_PROBLEM_DEPTH)}), id="one too deep"),
        pytest.param('{"a":' + "[" * 100_000 + "]" * 100_000 + "}", id="far too deep"),
    ],
)
def test_a_bad_problem_is_refused(api, problem):
    reply = api.post("timetable/engine-requests", f'{{"request_id": "e-1", "problem": {problem}}}')
    assert (reply.status_code, reply.json()["code"]) == (400, "invalid")
    assert not EngineRequest.objects.exists()


def test_a_problem_is_accepted_up_to_its_limits(api, settings):
    settings.BRIDGE_MAX_ENVELOPE_BYTES = 1000
    assert submit(api, "deep", a=nested(MAX_PROBLEM_DEPTH - 1)).status_code == 202
    assert submit(api, "long", a="x" * 800).status_code == 202
    assert submit(api, "longer", a="x" * 900).json()["code"] == "too_large"


def test_requests_need_the_right_and_stay_in_their_scope(api, api_for, scope, make_scope):
    submit(api, "e-1")
    assert submit(api_for(scope, ["timetable.write"]), "e-2").status_code == 403
    assert submit(api_for(scope, ["engine.request"]), "e-2").status_code == 202
    assert look_up(api_for(make_scope()), "e-1")["code"] == "not_found"


def test_a_request_shows_its_own_responses_receipt_and_no_other(api, scope):
    asked = submit(api, "e-1")
    submit(api, "e-2")
    api.change(location("B2"), request_id="e-2")
    assert look_up(api, "e-2")["receipt"] is None

    receive_responses([response(scope, "e-1", activity("A1", "nowhere")), response(scope, "e-2")])
    assert look_up(api, "e-1")["receipt"]["reason"] == "invalid"
    assert look_up(api, "e-2")["receipt"]["reason"] == "request_id_reused"

    receive_responses([response(scope, "e-1"), response(scope, "e-1", location("B3"))])
    status = look_up(api, "e-1")
    assert (status["state"], status["receipt"]["outcome"]) == ("answered", "applied")
    assert status["receipt"]["correlation_id"] == asked["X-Correlation-ID"]


def test_one_trace_runs_from_the_request_to_the_change_set(api, scope, broker, topics, monkeypatch):
    monkeypatch.setattr(tracing, "_tracer", TracerProvider().get_tracer("test"))
    with tracing.span("client"):
        submit(api, "e-1")
    send_all(broker)
    receive_responses([response(scope, "e-1")])
    [sent] = read_topic(topics["engine-requests"], scope.key)
    parents = [EngineRequest.objects.get(), change_sets(scope).get()]
    assert {row.trace_parent.split("-")[1] for row in parents} == {sent.headers["traceparent"].split("-")[1]}


def test_an_outage_delays_requests_and_keeps_their_order(api, scope, broker, topics, settings):
    settings.BRIDGE_PUBLISH_MAX_DELAY_SECONDS = 3600
    for name in "abc":
        submit(api, name)
    down = Down()
    send_all(down)
    send_all(down)
    assert down.calls == 1  # The first waits for its retry, and the others wait for the first.
    for _ in range(sender.ALERT_AFTER_ATTEMPTS - 1):
        make_due()
        send_all(down)
    assert look_up(api, "a")["last_error"] == "KafkaTimeoutError"
    assert Alert.objects.get(resolved_at=None).name == "engine_request_unsent"

    make_due()
    send_all(broker)
    sent = read_topic(topics["engine-requests"], scope.key)
    assert [json.loads(record.value)["request_id"] for record in sent] == ["a", "b", "c"]
    assert [look_up(api, name)["attempts"] for name in "abc"] == [11, 1, 1]
    assert not Alert.objects.filter(resolved_at=None).exists()


def test_a_crash_after_the_acknowledgement_sends_the_same_delivery_again(api, scope, broker, topics):
    class Dies:
        def send(self, **record):
            broker.send(**record)
            raise SystemExit

    submit(api, "e-1")
    with pytest.raises(SystemExit):
        send_all(Dies())
    assert look_up(api, "e-1")["state"] == "accepted"
    make_due()
    send_all(broker)
    first, second = read_topic(topics["engine-requests"], scope.key)
    assert first.value == second.value
    assert look_up(api, "e-1")["attempts"] == 2


def test_a_silent_broker_holds_one_worker_thread(transactional_db, api, api_for, make_scope):
    submit(api, "e-1")
    submit(api_for(make_scope()), "e-1")
    entered, release = threading.Event(), threading.Event()

    class Silent:
        def send(self, **_):
            entered.set()
            release.wait(90)
            raise SendFailed("KafkaTimeoutError")

    def first_thread():
        send_pending(broker=Silent())
        connection.close()

    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(first_thread)
        assert entered.wait(90)
        other = Down()
        send_pending(broker=other)
        release.set()
        stuck.result()
    assert other.calls == 0
    assert sorted(EngineRequest.objects.values_list("attempts", flat=True)) == [0, 1]


def test_the_sender_is_woken_at_commit_and_swept(api, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks() as wakes:
        submit(api, "e-1")
        submit(api, "e-1")
    assert len(wakes) == 1
    assert send_engine_requests.name in [task for task, _, _ in SWEEPS]
