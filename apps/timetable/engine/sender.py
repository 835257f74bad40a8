"""Sending accepted requests to the engine's topic: at least once, and oldest first in each scope."""

import time
from datetime import timedelta

import structlog
from django.conf import settings
from django.db.models import F, QuerySet
from django.db.models.functions import Now

from apps.core.alerts import raise_alert, resolve_alert
from apps.core.models import Alert, Side
from apps.core.task_dispatch import single_flight
from apps.core.telemetry import tracing
from apps.timetable.models import EngineRequest
from timetabler_bridge.kafka import Broker, SendFailed

log = structlog.get_logger(__name__)

TURN_SECONDS = 1
UNSENT_ALERT = "engine_request_unsent"
ALERT_AFTER_ATTEMPTS = 10


def due_requests() -> QuerySet[EngineRequest]:
    """Each scope's oldest unsent request, unless it is being sent or is waiting to be tried again."""
    heads = EngineRequest.objects.filter(sent_at=None).order_by("scope_id", "pk").distinct("scope_id")
    return EngineRequest.objects.filter(pk__in=heads.values("pk"), next_attempt_at__lte=Now())


def send_pending(*, broker: Broker) -> bool:
    """Take one turn at sending, which a failure ends. Return whether another should follow at once."""
    with single_flight("engine requests") as is_ours:
        if not is_ours:
            return False
        deadline = time.monotonic() + TURN_SECONDS
        longest_due = due_requests().select_related("scope").order_by("next_attempt_at")
        while time.monotonic() < deadline and (request := longest_due.first()):
            if _claim(request) and not _send(request, broker):
                return False
    # A task dispatched during our turn found it taken, so look again now that it is free.
    return due_requests().exists()


def _claim(request: EngineRequest) -> bool:
    """Count the attempt before making it, and keep other processes off until it must have ended."""
    lease = timedelta(seconds=settings.BRIDGE_PUBLISH_LEASE_SECONDS)
    unchanged = EngineRequest.objects.filter(pk=request.pk, attempts=request.attempts, sent_at=None)
    request.attempts += 1
    return bool(unchanged.update(attempts=F("attempts") + 1, next_attempt_at=Now() + lease))


def _send(request: EngineRequest, broker: Broker) -> bool:
    scope = request.scope
    headers = {"correlation_id": request.correlation_id, "delivery_id": str(request.delivery_id)}
    ids = {"request_id": request.request_id, "attempts": request.attempts, **headers}
    unsent = EngineRequest.objects.filter(pk=request.pk, sent_at=None)
    try:
        with tracing.span("engine.send", parent=request.trace_parent, scope=scope.key, **ids):
            broker.send(
                topic=settings.BRIDGE_TOPICS["engine-requests"],
                key=scope.key,
                value=bytes(request.payload),
                headers=headers | tracing.trace_headers(),
            )
    except SendFailed as error:
        log.warning("engine_request_failed", scope=scope.key, error=str(error), **ids)
        delay = timedelta(seconds=settings.BRIDGE_PUBLISH_MAX_DELAY_SECONDS)
        still_ours = unsent.filter(attempts=request.attempts)
        recorded = still_ours.update(last_error=str(error)[:100], next_attempt_at=Now() + delay)
        if recorded and request.attempts >= ALERT_AFTER_ATTEMPTS:
            warning = Alert.Severity.WARNING
            raise_alert(scope, Side.TIMETABLER, UNSENT_ALERT, severity=warning, error=str(error), **ids)
        return False
    if request.attempts > ALERT_AFTER_ATTEMPTS:
        resolve_alert(scope, Side.TIMETABLER, UNSENT_ALERT)
    unsent.update(sent_at=Now())
    log.info("engine_request_sent", scope=scope.key, **ids)
    return True
