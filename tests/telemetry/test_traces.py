import msgspec

from apps.adapter.inbox import receive_records
from apps.core.models import Side
from apps.ledger.models import Reservation
from apps.outbox.publisher import publish_pending
from apps.reconciliation.reconciler import reconcile
from apps.timetable.engine.responses import receive_responses
from tests.enforcing import enforce
from tests.support import OPERATOR, activity, change_sets, deliver, location, read_topic, request_body, write

TRACE, CALLER = "ab" * 16, "cd" * 8
TRACED = {"traceparent": f"00-{TRACE}-{CALLER}-01"}


def lineage(spans, name):
    """The names from the caller's span down to the named one."""
    by_id = {span.span_id: span for span in spans if span.trace_id.hex() == TRACE}
    [span] = [span for span in by_id.values() if span.name == name]
    names = [span.name]
    while span.parent_span_id.hex() != CALLER:
        span = by_id[span.parent_span_id]
        names.insert(0, span.name)
    return names


def mirror(scope, broker, topics):
    publish_pending(scope=scope, side=Side.TIMETABLER, broker=broker)
    receive_records(read_topic(topics["change-sets"], scope.key))


def test_a_trace_and_its_ids_cross_kafka(telemetry, api, scope, broker, topics, transactional_db):
    body, headers = request_body(location("B1"), request_id="r-1"), {**TRACED, "X-Correlation-ID": "c-1"}
    api.client.post("/api/v1/timetable/changes", body, content_type="application/json", headers=headers)
    mirror(scope, broker, topics)

    names = lineage(telemetry.spans(), "adapter.apply")
    assert names == ["POST /api/v1/timetable/changes", "timetable.write", "outbox.publish", "adapter.apply"]
    ids = {"scope": scope.key, "sequence": 1, "request_id": "r-1", "correlation_id": "c-1"}
    [written] = telemetry.logged("timetable_written")
    assert written.items() >= (ids | {"trace_id": TRACE}).items()
    for event in ("change_set_published", "change_set_applied"):
        [line] = telemetry.logged(event)
        assert line.items() >= (ids | {"event_id": str(change_sets(scope).get().transaction_id)}).items()


def test_reserving_confirming_and_reconciling_have_spans(telemetry, api, scope):
    def attributes(name):
        [span] = [span for span in telemetry.spans() if span.name == name]
        return {each.key: each.value.string_value or each.value.int_value for each in span.attributes}

    write(scope, location("R"))
    enforce(scope)
    body = request_body(activity("A", "R"))
    api.client.post("/api/v1/timetable/changes", body, content_type="application/json", headers=TRACED)
    deliver(scope)
    run = reconcile(scope=scope, repair=False, by=OPERATOR).last

    for name in ("ledger.reserve", "ledger.confirm"):
        assert lineage(telemetry.spans(), name) == ["POST /api/v1/timetable/changes", "timetable.write", name]
        assert attributes(name)["bridge.reservation_id"] == Reservation.objects.get().key
    assert attributes("reconciliation.run").items() >= {"bridge.run": run.pk, "bridge.watermark": 2}.items()


def test_an_engine_response_continues_the_engines_trace(telemetry, scope, broker, topics):
    response = msgspec.json.encode(request_body(location("B1")))
    broker.send(topic=topics["engine-responses"], key=scope.key, value=response, headers=TRACED)
    receive_responses(read_topic(topics["engine-responses"], scope.key))
    mirror(scope, broker, topics)

    names = lineage(telemetry.spans(), "adapter.apply")
    assert names == ["engine.apply", "timetable.write", "outbox.publish", "adapter.apply"]


def test_without_a_collector_nothing_of_a_trace_is_stored_or_sent(api, scope, broker, topics):
    body = request_body(location("B1"))
    api.client.post("/api/v1/timetable/changes", body, content_type="application/json", headers=TRACED)
    mirror(scope, broker, topics)
    assert change_sets(scope).get().trace_parent == ""
    assert "traceparent" not in read_topic(topics["change-sets"], scope.key)[0].headers
