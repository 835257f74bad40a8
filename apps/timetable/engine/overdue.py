"""The alert for a request that the engine has not answered. Kafka may have dropped it, or its response."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef
from django.db.models.functions import Now

from apps.core.alerts import raise_alert, resolve_alert
from apps.core.models import Alert, Side
from apps.timetable.models import EngineRequest, EngineResponse

UNANSWERED_ALERT = "engine_request_unanswered"
TURN_REQUESTS = 200


def watch_sent_requests() -> None:
    """Judge each request once, when its time is up. So an alert that an operator resolves stays resolved."""
    longest_solve = timedelta(seconds=settings.BRIDGE_ENGINE_ALERT_SECONDS)
    due = EngineRequest.objects.filter(answer_checked=False, sent_at__lte=Now() - longest_solve)
    judged = due.annotate(is_answered=_answered("request_id")).select_related("scope").defer("payload")
    with transaction.atomic(durable=True):
        locked = judged.select_for_update(of=["self"], no_key=True, skip_locked=True)
        requests = list(locked.order_by("sent_at")[:TURN_REQUESTS])
        for request in requests:
            if not request.is_answered:
                _alert(request)
        EngineRequest.objects.filter(pk__in=[request.pk for request in requests]).update(answer_checked=True)
    alerts = Alert.objects.filter(_answered("subject"), name=UNANSWERED_ALERT, resolved_at=None)
    for alert in alerts.select_related("scope"):
        resolve_alert(alert.scope, Side.TIMETABLER, UNANSWERED_ALERT, alert.subject)


def _answered(id_column: str) -> Exists:
    return Exists(EngineResponse.objects.filter(scope=OuterRef("scope"), request_id=OuterRef(id_column)))


def _alert(request: EngineRequest) -> None:
    raise_alert(
        request.scope,
        Side.TIMETABLER,
        UNANSWERED_ALERT,
        request.request_id,
        severity=Alert.Severity.WARNING,
        request_id=request.request_id,
        sent_at=request.sent_at and request.sent_at.isoformat(),
        delivery_id=str(request.delivery_id),
        correlation_id=request.correlation_id,
    )
