from celery import shared_task
from django.db.models import Exists, OuterRef

from apps.adapter.inbox import CONSUMER, drain_held
from apps.core.models import HeldRecord, Scope
from apps.core.waking import sole_turn


@shared_task
def sweep_held_records() -> None:
    """Go on with each scope whose obstacle an operator may have cleared."""
    waiting = HeldRecord.objects.filter(scope=OuterRef("pk"), consumer=CONSUMER, state__in=HeldRecord.OPEN)
    for scope in Scope.objects.filter(Exists(waiting)):
        with sole_turn("held change sets", scope.pk) as is_ours:
            if is_ours:
                drain_held(scope)
