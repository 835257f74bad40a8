from celery import shared_task

from apps.core.models import Scope
from apps.core.task_dispatch import dispatch_on_commit, single_flight
from apps.outbox.tasks import broker
from apps.timetable.booking_commands.consumer import command_runner
from apps.timetable.engine.overdue import watch_sent_requests
from apps.timetable.engine.responses import response_runner
from apps.timetable.engine.sender import send_pending


@shared_task(name="apps.timetable.tasks.send_engine_requests")
def send_engine_requests() -> None:
    if send_pending(broker=broker):
        dispatch_on_commit(send_engine_requests)


@shared_task(name="apps.timetable.tasks.drain_engine_responses")
def drain_engine_responses(scope_id: int) -> None:
    if response_runner.drain_in_worker(Scope.objects.get(pk=scope_id)):
        dispatch_on_commit(drain_engine_responses, scope_id)


@shared_task(name="apps.timetable.tasks.sweep_engine_responses")
def sweep_engine_responses() -> None:
    for scope in response_runner.waiting_scopes():
        dispatch_on_commit(drain_engine_responses, scope.pk)
    watch_sent_requests()


@shared_task(name="apps.timetable.tasks.sweep_commands")
def sweep_commands() -> None:
    with single_flight("commands") as is_ours:  # Or a silent ledger would tie up a thread for each scope.
        has_more = is_ours and command_runner.sweep()
    if has_more:
        dispatch_on_commit(sweep_commands)


@shared_task(name="apps.timetable.tasks.sweep_uploads")
def sweep_uploads() -> None:
    from apps.timetable.imports.jobs import work_on_uploads  # Only the default worker needs the file readers.

    with single_flight("uploads") as is_ours:  # One file at a time bounds the worker's memory.
        if is_ours:
            work_on_uploads()


@shared_task(name="apps.timetable.tasks.watch_imports")
def watch_imports() -> None:
    from apps.timetable.imports.sources.records import watch_sources

    watch_sources()
