from celery import shared_task

from apps.adapter.hold_recovery import recover_overdue_holds, scopes_with_open_work
from apps.adapter.inbox import change_set_runner
from apps.core.models import Scope
from apps.core.task_dispatch import dispatch_on_commit, single_flight


@shared_task(name="apps.adapter.tasks.drain_change_sets")
def drain_change_sets(scope_id: int) -> None:
    if change_set_runner.drain_in_worker(Scope.objects.get(pk=scope_id)):
        dispatch_on_commit(drain_change_sets, scope_id)


@shared_task(name="apps.adapter.tasks.sweep_held_records")
def sweep_held_records() -> None:
    """Go on with each scope whose obstacle an operator may have cleared."""
    if change_set_runner.sweep():
        dispatch_on_commit(sweep_held_records)


@shared_task(name="apps.adapter.tasks.sweep_workflows")
def sweep_workflows() -> None:
    for scope in scopes_with_open_work():
        dispatch_on_commit(recover_holds, scope.pk)


@shared_task(name="apps.adapter.tasks.settle_scope")
def recover_holds(scope_id: int) -> None:
    with single_flight("hold recovery", scope_id) as is_ours:
        if is_ours:
            recover_overdue_holds(Scope.objects.get(pk=scope_id))
