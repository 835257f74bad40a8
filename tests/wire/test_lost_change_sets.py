"""The search of Kafka for lost change sets tells a batch that cannot be read from an outage."""

import json

import pytest

from apps.core.models import Side
from apps.outbox.event_ids import new_event_id
from apps.outbox.lost_change_sets import lost_change_sets
from tests.wire.faults import FETCH
from tests.wire.test_kafka_records import outsider, send_batch, spoil


@pytest.mark.parametrize("fault", ["checksum", "header", "unknown codec"])
def test_the_records_around_an_unreadable_batch_are_found(fault, scope, topic, relay, settings, capsys):
    settings.BRIDGE_TOPICS = settings.BRIDGE_TOPICS | {"change-sets": topic}
    with outsider(linger_ms=10_000) as producer:
        for sequence in (1, 2):
            event_id = new_event_id(scope.key, Side.TIMETABLER, sequence)
            heading = json.dumps({"event_id": event_id, "source_sequence": sequence, "members": []})
            producer.send(topic, heading.encode(), key=scope.key.encode())
            producer.flush()
            send_batch(producer, topic, b"spoilt", b"lost with it")
    relay.edit = lambda request, reply: spoil(reply, fault) if request == FETCH else reply
    settings.BRIDGE_KAFKA = relay.kafka

    assert [each.source_sequence for each in lost_change_sets(scope, Side.TIMETABLER)] == [1, 2]
    assert "unreadable_batch_passed" in capsys.readouterr().err
