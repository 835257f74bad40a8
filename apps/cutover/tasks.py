from contextlib import suppress

from celery import shared_task

from apps.core.continuity import is_check_due
from apps.core.errors import BridgeError
from apps.core.models import Flags, Scope, Side
from apps.core.restore_check import try_restore_check
from apps.core.task_dispatch import dispatch_on_commit, single_flight
from apps.cutover.models import StepRecord
from apps.cutover.procedures import perform_queued
from apps.cutover.reverse_delivery import follow_timetabler_reverse_delivery


@shared_task(name="apps.cutover.tasks.perform_queued_step")
def perform_queued_step(scope_id: int) -> None:
    with single_flight("cutover", scope_id) as is_ours, suppress(BridgeError):  # The record has the refusal.
        if is_ours:
            perform_queued(Scope.objects.get(pk=scope_id))


@shared_task(name="apps.cutover.tasks.sweep_queued_steps")
def sweep_queued_steps() -> None:
    for record in StepRecord.objects.filter(outcome=StepRecord.Outcome.QUEUED):
        dispatch_on_commit(perform_queued_step, record.scope_id)


@shared_task(name="apps.cutover.tasks.sweep_ingress")
def sweep_reverse_delivery() -> None:
    admitting = Flags.objects.filter(side=Side.BOOKING, reverse_delivery=True).select_related("scope")
    with single_flight("reverse delivery") as is_ours:
        if is_ours:
            for flags in admitting:
                follow_timetabler_reverse_delivery(flags.scope)


@shared_task(name="apps.cutover.tasks.sweep_restores")
def sweep_restores() -> None:
    """Notice a restore in a scope that nobody writes to. A write never relies on this."""
    with single_flight("restore check") as is_ours:
        if is_ours:
            for scope in Scope.objects.all():
                if is_check_due(scope, Side.BOOKING):
                    try_restore_check(scope)
