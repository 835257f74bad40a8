from celery import shared_task

from apps.booking.models import ApprovalRequest
from apps.core.models import Scope


@shared_task(name="apps.booking.tasks.sweep_messages")
def sweep_messages() -> None:
    from apps.booking.notices.sending import start_sending  # Only the default worker needs its libraries.

    start_sending()


@shared_task(name="apps.booking.tasks.sweep_approvals")
def sweep_approvals() -> None:
    from apps.booking.approvals.decisions import expire_requests  # Only the default worker needs it.

    awaiting = ApprovalRequest.objects.filter(state=ApprovalRequest.State.AWAITING)
    for scope in Scope.objects.filter(pk__in=awaiting.values("scope")):
        expire_requests(scope)
