"""The consumers' loop gets past what no poll returns as a record."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from django.db import connection

from apps.console.health.cluster import inspect_cluster
from apps.core.consumers.loop import consume
from apps.core.heartbeats.models import Heartbeat
from apps.core.models import Alert, HeldRecord
from tests.engine.support import applied, body
from tests.support import eventually
from tests.wire.faults import FETCH
from tests.wire.test_kafka_records import outsider, send_batch, spoil


@pytest.fixture
def responses(transactional_db, well_site, settings):
    settings.BRIDGE_HEARTBEAT_TIMEOUT_SECONDS = 3
    return settings.BRIDGE_TOPICS["engine-responses"]


@contextmanager
def consuming():
    def run():
        with closing(connection):
            consume("engine", stop)

    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            yield
        finally:
            stop.set()
        running.result()


def has_read_everything():
    lags = inspect_cluster().lags
    return lags and lags["engine"].unread == 0


def test_an_unreadable_batch_is_quarantined_and_the_partition_goes_on(responses, scope, relay, settings):
    with outsider() as producer:
        send_batch(producer, responses, b"spoilt")
        producer.send(responses, body("e-1"), key=scope.key.encode()).get(30)
    relay.edit = lambda request, reply: spoil(reply, "unknown codec") if request == FETCH else reply
    settings.BRIDGE_KAFKA = relay.kafka

    with consuming():
        eventually(lambda: applied(scope) == ["e-1"])

    held = HeldRecord.objects.get(state="quarantined")
    assert (held.scope, held.offset, held.reason, b"spoilt" in bytes(held.payload)) == (
        None,
        0,
        "unreadable",
        True,
    )
    assert Alert.objects.get(name="record_quarantined").details["record"] == held.pk


def test_an_aborted_transaction_is_neither_applied_nor_left_as_lag(responses, scope):
    Heartbeat.objects.all().delete()
    with outsider(transactional_id=scope.key) as producer:
        producer.init_transactions()
        for request_id, end in (
            ("kept", producer.commit_transaction),
            ("undone", producer.abort_transaction),
        ):
            producer.begin_transaction()
            producer.send(responses, body(request_id), key=scope.key.encode()).get(30)
            end()
    eventually(lambda: (lags := inspect_cluster().lags) and lags["engine"].unread == 4)  # With two markers.

    with consuming():
        eventually(has_read_everything, pause=0.5)
        eventually(Heartbeat.objects.filter(process="engine").exists)

    assert applied(scope) == ["kept"]
