"""What an operator does about a notice: pass it on by hand, or have its messages sent again."""

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from apps.booking.notices.models import Message, Notice
from apps.booking.notices.sending import settle_alert
from apps.core.audit import Operator, audit
from apps.core.errors import NotAllowedNow
from apps.core.models import Scope, Side

State = Message.State

TOLD = "It had failed, and the organiser was told in another way."


def mark_told(*, notice: Notice, by: Operator) -> None:
    """A repeat keeps the first time and name. Mail to the organiser that has failed is given up."""
    with transaction.atomic():
        failed = notice.messages.filter(state=State.FAILED, webhook=None, approver=None)
        if message := failed.select_for_update().first():
            failed.update(state=State.KEPT, result=TOLD)
            settle_alert(message)
        if Notice.objects.filter(pk=notice.pk, told_at=None).update(told_at=Now(), told_by=by.name):
            audit(
                notice.scope, Side.BOOKING, "notice.tell", notice.booking_key, by=by, version=notice.version
            )


def resend_message(*, message: Message, by: Operator) -> None:
    """Make a message due now, whatever became of it. It keeps its id, so a receiver can spot the repeat."""
    if message.webhook and message.webhook.revoked_at:
        raise NotAllowedNow("Its webhook has been revoked.")
    if not (message.webhook or settings.BRIDGE_MAIL_SERVER):
        raise NotAllowedNow("No mail server is set.")
    with transaction.atomic():
        if not _make_due(Message.objects.filter(pk=message.pk)):
            raise NotAllowedNow("It is being sent at this moment. Open it again to see how that ends.")
        audit(message.scope, Side.BOOKING, "message.resend", message.notice.booking_key, by=by, id=message.pk)


def retry_messages(*, scope: Scope, by: Operator) -> int:
    """Make all that has failed, or waits for another try, due now. Give how many."""
    unlucky = Q(state=State.FAILED) | Q(state=State.WAITING, failures__gt=0)
    with transaction.atomic():
        count = _make_due(
            Message.objects.filter(unlucky, scope=scope).exclude(webhook__revoked_at__isnull=False)
        )
        audit(scope, Side.BOOKING, "message.retry", by=by, count=count)
    return count


def _make_due(messages: QuerySet[Message]) -> int:
    now = timezone.now()
    idle = messages.filter(Q(lease=None) | Q(due_at__lte=now))
    return idle.update(state=State.WAITING, failures=0, lease=None, due_at=now)
