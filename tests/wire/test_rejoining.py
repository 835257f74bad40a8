"""A member of a group finishes a rebalance that it has begun, however many polls that takes."""

import threading

from django.conf import settings

from tests.support import eventually


def test_a_rebalance_for_new_partitions_is_finished_though_it_outlasts_a_poll(topic, monkeypatch):
    consumer = settings.BRIDGE_KAFKA.consumer(topic)
    coordinator, assigned, poll_ended = consumer._coordinator, threading.Event(), threading.Event()
    take_assignment = coordinator._do_join_and_sync_async

    async def take_it_late():
        assignment = await take_assignment()
        assigned.set()
        while not poll_ended.is_set():
            await coordinator._net.sleep(0.05)
        return assignment

    def partitions_after_a_poll():
        consumer._client.cluster.request_update()
        consumer.poll(timeout_ms=500)
        if assigned.is_set():
            poll_ended.set()
        return len(consumer.assignment())

    try:
        consumer.subscribe([topic])
        eventually(lambda: partitions_after_a_poll() == 1)
        monkeypatch.setattr(coordinator, "_do_join_and_sync_async", take_it_late)
        with settings.BRIDGE_KAFKA.admin() as admin:
            admin.create_partitions({topic: 2})

        eventually(lambda: partitions_after_a_poll() == 2)
    finally:
        consumer.close(autocommit=False, timeout_ms=0)
