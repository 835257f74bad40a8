from celery import shared_task
from django.conf import settings

from apps.core.models import Scope
from apps.core.task_dispatch import dispatch_on_commit
from apps.outbox.publisher import publish_pending
from apps.outbox.queries import due_streams
from timetabler_bridge.kafka import KafkaBroker

broker = KafkaBroker(settings.BRIDGE_KAFKA)


@shared_task(name="apps.outbox.tasks.publish_stream")
def publish_stream(scope_id: int, side: str) -> None:
    scope = Scope.objects.get(pk=scope_id)
    publish_pending(scope=scope, side=side, broker=broker)
    # A task dispatched during our turn found the lease taken, so look again now that it is free.
    if (scope_id, side) in due_streams(scope):
        dispatch_on_commit(publish_stream, scope_id, side)


@shared_task(name="apps.outbox.tasks.sweep_outbox")
def sweep_outbox() -> None:
    for scope_id, side in due_streams():
        dispatch_on_commit(publish_stream, scope_id, side)
