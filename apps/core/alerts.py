import structlog
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from apps.core.audit import Operator, audit
from apps.core.errors import NotAllowedNow
from apps.core.models import Alert, Scope

log = structlog.get_logger(__name__)


def raise_alert(
    scope: Scope | None,
    side: str,
    name: str,
    subject: object = "",
    *,
    severity: Alert.Severity = Alert.Severity.HIGH,
    **details: object,
) -> bool:
    """Open an alert, or refresh the one that is open. Say if it is new. Details hold ids, never payloads."""
    details = {"environment": settings.BRIDGE_ENVIRONMENT, "scope": scope and scope.key, **details}
    latest = {"severity": severity, "details": details}
    _, opened = Alert.objects.update_or_create(
        scope=scope, side=side, name=name, subject=str(subject), resolved_at=None, defaults=latest
    )
    if opened:
        write = log.error if severity == Alert.Severity.HIGH else log.warning
        write("alert_opened", alert=name, subject=str(subject), severity=severity, **details)
    return opened


def resolve_alert(scope: Scope | None, side: str, name: str, subject: object = "") -> None:
    alerts = Alert.objects.filter(scope=scope, side=side, name=name, subject=str(subject), resolved_at=None)
    alerts.update(resolved_at=timezone.now())


def close_alert(*, alert: Alert, by: Operator) -> None:
    """Resolve an alert by hand. If its cause is seen again, a new one opens."""
    with transaction.atomic():
        if not Alert.objects.filter(pk=alert.pk, resolved_at=None).update(resolved_at=timezone.now()):
            raise NotAllowedNow("The alert is resolved already.")
        audit(alert.scope, alert.side, "alert.resolve", alert, by=by, alert=alert.pk)
