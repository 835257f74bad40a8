from celery import shared_task
from django.db.models import Exists, OuterRef

from apps.adapter.inbox import CONSUMER, drain_held
from apps.adapter.settling import scopes_with_open_work, settle_overdue
from apps.core.models import HeldRecord, Scope
from apps.core.waking import sole_turn, wake_on_commit


@shared_task
def sweep_held_records() -> None:
    """Go on with each scope whose obstacle an operator may have cleared."""
    waiting = HeldRecord.objects.filter(scope=OuterRef("pk"), consumer=CONSUMER, state__in=HeldRecord.OPEN)
    for scope in Scope.objects.filter(Exists(waiting)):
        with sole_turn("held change sets", scope.pk) as is_ours:
            if is_ours:
                drain_held(scope)


@shared_task
def sweep_workflows() -> None:
    for scope in scopes_with_open_work():
        wake_on_commit(settle_scope, scope.pk)


@shared_task
def settle_scope(scope_id: int) -> None:
    with sole_turn("settling", scope_id) as is_ours:
        if is_ours:
            settle_overdue(Scope.objects.get(pk=scope_id))
