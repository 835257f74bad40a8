"""Sending the messages that are due, with retries, and in order for each booking and receiver.

A *channel* is one webhook, or else all mail. Each has a thread to itself, so a dead one delays no other.
"""

import threading
import uuid
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

import msgspec
import structlog
from django.db import connection, transaction
from django.db.models import Q
from django.utils import timezone

from apps.booking.notices.mail import send_mail
from apps.booking.notices.models import Message, Notice, Try
from apps.booking.notices.results import Result
from apps.booking.notices.webhooks import ALERT as WEBHOOK_ALERT
from apps.booking.notices.webhooks import post
from apps.core.alerts import raise_alert
from apps.core.db.sql import run_sql
from apps.core.models import Alert, Side
from apps.core.task_dispatch import single_flight

State = Message.State

MAIL_ALERT = "mail_failing"
RETRY_SECONDS = (2, 5, 15, 60, 300, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)  # Nearly a day in all.
FAILURES_BEFORE_ALERT = 3  # Of one message, or of one channel in a row.
LEASE = timedelta(minutes=2)  # After this, a try whose process has died or frozen is made again.
MAX_MESSAGES_A_TURN = 1000
MESSAGES_A_READ = 100
MAX_TRIES_LOGGED = 50
BY_MAIL = "Mail"
# The messages that are due, as are all that wait ahead of them. This must have no join: the statistics mostly
# say that nothing waits, so PostgreSQL would compare each message of a burst with every other.
DUE = """(
    SELECT id, webhook_id, max(due_at) OVER (PARTITION BY line ORDER BY id) AS due_at
    FROM booking_message WHERE state = 'waiting'
) AS waiting WHERE due_at <= %s"""
DUE_CHANNELS = f"SELECT DISTINCT webhook_id FROM {DUE}"
DUE_MESSAGES = f"SELECT id FROM {DUE} AND webhook_id IS NOT DISTINCT FROM %s ORDER BY due_at, id LIMIT %s"
log = structlog.get_logger(__name__)


def start_sending() -> list[threading.Thread]:
    """Start a turn for each channel that has something due, and wait for none of them."""
    channels = [each for (each,) in run_sql(DUE_CHANNELS, [timezone.now()])]
    threads = [threading.Thread(target=_turn, args=[each], name="notices", daemon=True) for each in channels]
    for thread in threads:
        thread.start()
    return threads


def send_due(webhook_id: int | None = None) -> None:
    """Send what is due to a webhook, or else by mail. A death between sending and recording sends twice."""
    streak = 0
    for message in filter(None, map(_take, islice(_due(webhook_id), MAX_MESSAGES_A_TURN))):
        try:
            result = post(message) if webhook_id else send_mail(message)
        except Exception:  # Left to rise, it would have this message tried for ever, and with no alert.
            log.exception("message_crashed", message=message.pk)
            result = Result(State.WAITING, "A fault in this application stopped it. The log has the details.")
        # Among thousands that each wait for a silent receiver, none would have its third try for hours.
        streak = streak + 1 if result.state == State.WAITING else 0
        _record(message, result, streak)


def _turn(webhook_id: int | None) -> None:
    try:
        with single_flight("notices", webhook_id) as is_ours:
            if is_ours:
                send_due(webhook_id)
    except Exception:
        log.exception("sending_interrupted", webhook=webhook_id)
    finally:
        connection.close()


def _due(webhook_id: int | None) -> Iterator[int]:
    while found := run_sql(DUE_MESSAGES, [timezone.now(), webhook_id, MESSAGES_A_READ]):
        yield from (pk for (pk,) in found)


def _take(pk: int) -> Message | None:
    """Lease a message, unless another process has been at it since it was found, or one ahead has failed."""
    with transaction.atomic(durable=True):
        message, now = Message.objects.select_for_update().get(pk=pk), timezone.now()
        ahead = Message.objects.filter(state=State.WAITING, line=message.line, pk__lt=pk)
        if message.state != State.WAITING or message.due_at > now or ahead.exists():
            return None
        message.lease, message.due_at = uuid.uuid4(), now + LEASE
        message.save(update_fields=["lease", "due_at"])
    return message


def _record(message: Message, result: Result, streak: int) -> None:
    has_failed = result.state in (State.WAITING, State.FAILED)
    failures, state = message.failures + has_failed, result.state
    if state == State.WAITING and failures > len(RETRY_SECONDS):
        state = State.FAILED
    with transaction.atomic(durable=True):
        ours = Message.objects.filter(pk=message.pk, lease=message.lease)
        if not ours.select_for_update().exists():
            return  # Our lease ran out and another try has begun, or its webhook has been revoked.
        if state == State.FAILED or (has_failed and max(failures, streak) >= FAILURES_BEFORE_ALERT):
            _report_failure(message, result)
        now = timezone.now()
        ours.update(
            state=state,
            failures=failures,
            lease=None,
            due_at=now + timedelta(seconds=RETRY_SECONDS[failures - 1] if state == State.WAITING else 0),
            tried_at=now,
            result=result.words,
            log=[*message.log, msgspec.to_builtins(Try(now, result.words))][-MAX_TRIES_LOGGED:],
        )
        if state == State.DELIVERED and not (message.webhook_id or message.approver_id):
            Notice.objects.filter(pk=message.notice_id, told_at=None).update(told_at=now, told_by=BY_MAIL)
        if not has_failed:
            settle_alert(message)
    log.info("message_tried", message=message.pk, webhook=message.webhook_id, state=state)


def _report_failure(message: Message, result: Result) -> None:
    scope, side, severity = message.scope, Side.BOOKING, Alert.Severity.WARNING
    details = {"message_id": message.pk, "explanation": result.words}
    if message.webhook_id:
        raise_alert(scope, side, WEBHOOK_ALERT, message.webhook_id, severity=severity, **details)
    else:
        raise_alert(scope, side, MAIL_ALERT, severity=severity, **details)


def settle_alert(message: Message) -> None:
    """The alert stays while a message that it was opened for has not got through."""
    name, subject = (WEBHOOK_ALERT, str(message.webhook_id)) if message.webhook_id else (MAIL_ALERT, "")
    alerts = Alert.objects.filter(scope=message.scope_id, name=name, subject=subject, resolved_at=None)
    if alert := alerts.first():
        retried = Q(state=State.WAITING, failures__gte=FAILURES_BEFORE_ALERT)
        troubled = retried | Q(state=State.FAILED, tried_at__gte=alert.opened_at)
        if not Message.objects.filter(troubled, scope=message.scope_id, webhook=message.webhook_id).exists():
            alerts.update(resolved_at=timezone.now())
