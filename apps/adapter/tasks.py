from celery import shared_task
from django.db.models import Exists, OuterRef

from apps.adapter.inbox import CONSUMER, drain_held
from apps.core.models import HeldRecord, Scope


@shared_task
def sweep_held_records() -> None:
    """Go on with each scope whose obstacle an operator may have cleared."""
    waiting = HeldRecord.objects.filter(scope=OuterRef("pk"), consumer=CONSUMER, state__in=HeldRecord.OPEN)
    for scope in Scope.objects.filter(Exists(waiting)):
        drain_held(scope)
