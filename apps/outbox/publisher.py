"""Ordered delivery: send N, wait for the broker, record that, and only then send N+1."""

import time
from datetime import timedelta

import structlog
from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from apps.core.alerts import raise_alert
from apps.core.audit import Operator, audit
from apps.core.models import Scope, Side
from apps.core.telemetry import metrics, tracing
from apps.core.telemetry.correlation import correlated
from apps.core.telemetry.stopwatch import Stopwatch
from apps.outbox.leases import Lease, take_lease
from apps.outbox.models import ChangeSet, Replay
from timetabler_bridge.kafka import Broker, SendFailed

log = structlog.get_logger(__name__)

# One turn is bounded in every way, so that a busy scope gives way to the others.
TURN_RECORDS = 500
TURN_BYTES = 16 * 1024 * 1024
TURN_SECONDS = 1
FIRST_RETRY_SECONDS = 0.25
TOPICS: dict[str, str] = {Side.TIMETABLER: "change-sets", Side.BOOKING: "booking-commands"}
DEAD_LETTER_ALERT = "dead_letter"


def publish_pending(*, scope: Scope, side: str, broker: Broker) -> None:
    """Take one turn at a stream, unless it is switched off or another holder has it."""
    take_turn(scope.pk, side, broker)


def take_turn(scope_id: int, side: str, broker: Broker) -> bool:
    """Publish for one turn, and say whether it ended with change sets that could have been sent."""
    lease = take_lease(scope_id, side)
    if lease is None:
        return False
    try:
        deadline = time.monotonic() + TURN_SECONDS
        if lease.has_replays:
            _send_replays(lease, broker, deadline)
        return lease.source_sequence > lease.published_sequence and _send_in_order(lease, broker, deadline)
    finally:
        lease.release()


def _send_replays(lease: Lease, broker: Broker, deadline: float) -> None:
    pending = Replay.objects.filter(scope=lease.scope_id, side=lease.side, outcome=Replay.Outcome.PENDING)
    for replay in pending.filter(change_set__sequence__lte=lease.published_sequence + 1).order_by("pk"):
        if replay.change_set.status == ChangeSet.Status.PUBLISHED and time.monotonic() < deadline:
            failed = _send(lease.scope_key, replay.change_set, broker)
            outcome = Replay.Outcome.FAILED if failed else Replay.Outcome.ACKNOWLEDGED
            _finish_replays(replay.change_set, outcome)


def _send_in_order(lease: Lease, broker: Broker, deadline: float) -> bool:
    waiting = lease.sendable(count=TURN_RECORDS, max_bytes=TURN_BYTES)
    for change_set in waiting:
        if error := _send(lease.scope_key, change_set, broker):
            _record_failure(lease, change_set, error)
            return False
        is_last = change_set is waiting[-1] or time.monotonic() > deadline
        if not lease.acknowledge(change_set, release=is_last and not change_set.attempts):
            log.warning("publisher_fenced", scope=lease.scope_key, sequence=change_set.sequence)
            return False
        if change_set.attempts:
            _finish_replays(change_set, Replay.Outcome.ACKNOWLEDGED)
        if is_last:
            return change_set.sequence < lease.source_sequence
    return False


def _send(scope_key: str, change_set: ChangeSet, broker: Broker) -> str | None:
    """Send a change set's stored bytes. Return the name of the error, if there was one."""
    ids = {"scope": scope_key, **change_set.ids}
    errors = metrics.PUBLISH_ERRORS.labels(scope_key)  # The series exists, at zero, before the first failure.
    try:
        with tracing.span("outbox.publish", parent=change_set.trace_parent, **ids), Stopwatch() as sending:
            broker.send(
                topic=settings.BRIDGE_TOPICS[TOPICS[change_set.side]],
                key=scope_key,
                value=bytes(change_set.payload),
                headers={"correlation_id": change_set.correlation_id, **tracing.trace_headers()},
            )
    except SendFailed as error:
        errors.inc()
        log.warning("publish_failed", error=str(error), **ids)
        return str(error)
    metrics.PUBLISH_TIME.labels(scope_key).observe(sending.seconds)
    log.info("change_set_published", **ids)
    return None


def _record_failure(lease: Lease, change_set: ChangeSet, error: str) -> None:
    with transaction.atomic():
        if not lease.lock_if_held():
            return
        # Read again under a lock: an operator may have renewed the budget while we were sending.
        change_set = ChangeSet.objects.select_for_update().defer("payload").get(pk=change_set.pk)
        failures = change_set.failures + 1
        exhausted = failures >= settings.BRIDGE_PUBLISH_MAX_ATTEMPTS
        backoff = FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 20)
        delay = min(backoff, settings.BRIDGE_PUBLISH_MAX_DELAY_SECONDS)
        ChangeSet.objects.filter(pk=change_set.pk).update(
            status=ChangeSet.Status.DEAD_LETTER if exhausted else ChangeSet.Status.RETRYING,
            attempts=change_set.attempts + 1,
            failures=failures,
            last_error=error[:100],
            next_attempt_at=None if exhausted else Now() + timedelta(seconds=delay),
        )
        if exhausted:
            _finish_replays(change_set, Replay.Outcome.FAILED)
            raise_alert(change_set.scope, change_set.side, DEAD_LETTER_ALERT, error=error, **change_set.ids)


def _finish_replays(change_set: ChangeSet, outcome: Replay.Outcome) -> None:
    with transaction.atomic():
        for replay in change_set.replays.select_for_update().filter(outcome=Replay.Outcome.PENDING):
            replay.outcome, replay.finished_at = outcome, timezone.now()
            replay.save(update_fields=["outcome", "finished_at"])
            action, by = f"replay.{outcome}", Operator(replay.operator, replay.reason)
            with correlated(replay.correlation_id):
                audit(replay.scope, replay.side, action, change_set.sequence, by=by, replay=replay.pk)
