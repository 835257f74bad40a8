"""Recording that somebody has passed a notice on."""

from django.db import transaction
from django.db.models.functions import Now

from apps.booking.notices.models import Notice
from apps.core.audit import Operator, audit
from apps.core.models import Side


def mark_told(*, notice: Notice, by: Operator) -> None:
    """A repeat keeps the first time and name."""
    with transaction.atomic():
        if Notice.objects.filter(pk=notice.pk, told_at=None).update(told_at=Now(), told_by=by.name):
            audit(
                notice.scope, Side.BOOKING, "notice.tell", notice.booking.key, by=by, version=notice.version
            )
