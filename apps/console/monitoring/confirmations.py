"""The alert for a hold that Timetabler has committed, or may have, and that the ledger has not confirmed."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Max, Min

from apps.adapter.hold_recovery import MAX_NAMED_OWNERS, holds
from apps.core.alerts import raise_alert, resolve_alert
from apps.core.models import Scope, Side
from apps.core.ports import PortRefused, PortUnavailable, timetabler
from apps.ledger.models import Reservation

OVERDUE_ALERT = "confirmation_overdue"
MAX_LOOKUPS = 100


def check_confirmations(*, now: datetime) -> None:
    """Name each scope's oldest such hold. One that is known to have no commit awaits no confirmation."""
    unanswered = ""
    for scope in Scope.objects.all():
        limit = now - timedelta(seconds=settings.BRIDGE_CONFIRMATION_ALERT_SECONDS)
        overdue = holds(scope).filter(created_at__lt=limit)
        for hold in overdue.order_by("fencing_token")[:MAX_LOOKUPS]:
            receipt, error = None, unanswered
            try:
                if not error:
                    receipt = timetabler().verdict(scope.key, reservation_id=hold.key)
            except PortUnavailable as failure:
                error = unanswered = failure.code  # Every other scope would wait as long for no answer.
            except PortRefused as refusal:
                error = refusal.code
            if (error or (receipt and receipt.outcome == "applied")) and overdue.contains(hold):
                _alert(scope, hold, now, receipt.source_sequence if receipt else None, error)
                break
        else:
            resolve_alert(scope, Side.BOOKING, OVERDUE_ALERT)


def _alert(scope: Scope, hold: Reservation, now: datetime, sequence: int | None, error: str) -> None:
    resources = hold.claims.order_by("resource__key").values_list("resource__key", flat=True).distinct()
    span = hold.claims.aggregate(start=Min("during__startswith"), end=Max("during__endswith"))
    raise_alert(
        scope,
        Side.BOOKING,
        OVERDUE_ALERT,
        age_seconds=round((now - hold.created_at).total_seconds()),
        receipt="unknown" if error else "applied",
        owners=hold.owners[:MAX_NAMED_OWNERS],
        reservation_id=hold.key,
        source_sequence=sequence,
        correlation_id=hold.correlation_id,
        resources=list(resources[:MAX_NAMED_OWNERS]),
        **{name: instant and instant.isoformat() for name, instant in span.items()},
        lookups=hold.lookups,
        looked_up_at=hold.looked_up_at.isoformat(),
        last_error=error or hold.last_error,
        runbook=f"docs/runbooks.md#{OVERDUE_ALERT}",
    )
