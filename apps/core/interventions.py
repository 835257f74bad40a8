"""Small things that an operator does by hand, each with its audit entry."""

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from apps.core.audit import Operator, audit
from apps.core.errors import NotAllowedNow
from apps.core.models import Alert, HeldRecord


def close_alert(*, alert: Alert, by: Operator) -> None:
    """Resolve an alert by hand. If its cause is seen again, a new one opens."""
    with transaction.atomic():
        if not Alert.objects.filter(pk=alert.pk, resolved_at=None).update(resolved_at=timezone.now()):
            raise NotAllowedNow("The alert is resolved already.")
        audit(alert.scope, alert.side, "alert.resolve", alert, by=by, alert=alert.pk)


def export_record(*, held: HeldRecord, by: Operator) -> bytes:
    """Give a held record's bytes, and note who took them: they may name people."""
    with transaction.atomic():
        side = settings.BRIDGE_CONSUMERS[held.consumer][0]
        audit(held.scope, side, "quarantine.download", held.pk, by=by, sha256=held.sha256)
    return bytes(held.payload)
