"""Alerts about work that is not happening. Each resolves itself once the work goes on."""

from datetime import datetime

import structlog
from django.conf import settings

from apps.adapter.models import Milestone
from apps.adapter.queries import applied_sequence
from apps.core.alerts import raise_alert, resolve_alert
from apps.core.flags import read_flags
from apps.core.models import Scope, Side
from apps.core.ports import PortRefused, PortUnavailable, timetabler
from apps.outbox.backlog import backlogs
from apps.outbox.queries import delivers

log = structlog.get_logger(__name__)

LAG_ALERT = "outbox_lag"
STALL_ALERT = "adapter_stalled"


def check_outbox_lag(*, now: datetime) -> None:
    """Alert on each stream whose oldest change set is overdue. One that is switched off is meant to wait."""
    for backlog in backlogs():
        flags, oldest, lag = backlog.flags, backlog.oldest, backlog.lag_seconds(now)
        if not (oldest and delivers(flags) and lag > settings.BRIDGE_LAG_ALERT_SECONDS):
            resolve_alert(flags.scope, flags.side, LAG_ALERT)
            continue
        raise_alert(
            flags.scope,
            flags.side,
            LAG_ALERT,
            lag_seconds=round(lag),
            depth=backlog.depth,
            status=oldest.status,
            last_error=oldest.last_error,
            **oldest.ids,
        )


def check_adapters(*, now: datetime) -> None:
    for scope in Scope.objects.all():
        try:
            _check_adapter(scope, now)
        except PortRefused as refusal:
            log.warning("adapter_check_skipped", scope=scope.key, code=refusal.code)
        except PortUnavailable as error:
            log.warning("adapter_check_skipped", scope=scope.key, code=error.code)
            return  # Every other scope would wait as long for no answer.


def _check_adapter(scope: Scope, now: datetime) -> None:
    """Alert if the adapter is late in reaching a sequence noted earlier. Only this side's clock counts."""
    milestones = Milestone.objects.filter(scope=scope)
    applying = read_flags(scope, Side.BOOKING).application
    published = timetabler().status(scope.key).published_sequence if applying else 0
    applied = applied_sequence(scope)
    if applied >= published:
        milestones.delete()
        resolve_alert(scope, Side.BOOKING, STALL_ALERT)
        return
    milestones.filter(sequence__lte=applied).delete()
    milestone, _ = milestones.get_or_create(scope=scope, defaults={"sequence": published, "seen_at": now})
    waited = (now - milestone.seen_at).total_seconds()
    if waited <= settings.BRIDGE_LAG_ALERT_SECONDS:
        resolve_alert(scope, Side.BOOKING, STALL_ALERT)
        return
    raise_alert(
        scope,
        Side.BOOKING,
        STALL_ALERT,
        lag_seconds=round(waited),
        depth=published - applied,
        applied_sequence=applied,
        published_sequence=published,
    )
