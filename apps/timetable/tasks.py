from celery import shared_task

from apps.core.models import Scope
from apps.core.waking import sole_turn, wake_on_commit
from apps.outbox.tasks import broker
from apps.timetable.commands.receiving import drain_parked_commands
from apps.timetable.engine.responses import drain_responses, scopes_with_parked_responses
from apps.timetable.engine.sending import send_pending


@shared_task
def send_engine_requests() -> None:
    if send_pending(broker=broker):
        wake_on_commit(send_engine_requests)


@shared_task
def drain_engine_responses(scope_id: int) -> None:
    with sole_turn("engine responses", scope_id) as is_ours:
        has_more = is_ours and drain_responses(Scope.objects.get(pk=scope_id))
    if has_more:
        wake_on_commit(drain_engine_responses, scope_id)


@shared_task
def sweep_engine_responses() -> None:
    for scope in scopes_with_parked_responses():
        wake_on_commit(drain_engine_responses, scope.pk)


@shared_task
def sweep_commands() -> None:
    with sole_turn("commands") as is_ours:
        if is_ours:
            drain_parked_commands()
