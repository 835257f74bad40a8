"""Keeping an accepted booking request alive while its command has yet to be decided.

Holding a room for longer is always safe, so an outage only delays a request. Resource Booking cannot tell a
command that nobody has read from one that Kafka has lost, so it renews both, sends them again, and alerts.
"""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, Max, OuterRef, Q, QuerySet
from django.db.models.functions import Greatest, Least, Now

from apps.adapter.workflows import open_workflows, stage_of
from apps.booking.models import Workflow
from apps.core.alerts import raise_alert, resolve_alert
from apps.core.audit import Operator
from apps.core.models import Alert, Scope, Side
from apps.core.ports import timetabler
from apps.ledger.models import Reservation
from apps.outbox.models import ChangeSet, Replay
from apps.outbox.replay import replay_change_set

WAITING_ALERT = "booking_waiting"
RESENDER = Operator("Resource Booking", "Timetabler has not answered the command")
RESEND_WINDOW = 50
LONGEST_RESEND_GAP = timedelta(hours=1)


def renewable() -> Q:
    """Match the reservations of booking requests that are still young enough to wait."""
    return Q(origin=Reservation.Origin.BOOKING, created_at__gt=Now() - _longest_wait())


def lapsed() -> Q:
    """Match the reservations to void: their lease has run out, and is not one that the sweep will renew."""
    return Q(lease_expires_at__isnull=False, lease_expires_at__lte=Now()) & ~renewable()


def renew_leases(scope: Scope) -> None:
    """Renew each lease that is half used or has run out. This needs no answer from Timetabler."""
    held = Reservation.objects.filter(renewable(), scope=scope, state=Reservation.State.HELD)
    last_moment = F("created_at") + _longest_wait()
    due = held.filter(lease_expires_at__lte=Now() + _lease() / 2).filter(lease_expires_at__lt=last_moment)
    with transaction.atomic(durable=True):
        # Whoever has one locked is ending it. Waiting for them, with the others locked, could deadlock.
        free = due.select_for_update(no_key=True, skip_locked=True).values("pk")
        Reservation.objects.filter(pk__in=free).update(lease_expires_at=Least(Now() + _lease(), last_moment))


def resend_unanswered(scope: Scope) -> None:
    """Send the oldest unanswered commands again, in case Kafka has lost them. A repeat changes nothing.

    Each waits a lease's length first, and then as long again as it has waited so far. Only the head of the
    line is sent, so a stopped consumer does not come back to many copies of its whole backlog.
    """
    undecided = _overdue(scope).filter(reservation__state=Reservation.State.HELD)
    head = list(undecided.values_list("command", flat=True)[:RESEND_WINDOW])
    unsent_copies = Replay.objects.filter(change_set=OuterRef("pk"), outcome=Replay.Outcome.PENDING)
    published = ChangeSet.objects.filter(pk__in=head, status=ChangeSet.Status.PUBLISHED)
    timed = published.exclude(Exists(unsent_copies)).alias(
        sent_at=Greatest("published_at", Max("replays__finished_at"))
    )
    gap = Greatest(_lease(), Least(F("sent_at") - F("published_at"), LONGEST_RESEND_GAP))
    due = list(timed.filter(sent_at__lte=Now() - gap).order_by("sequence").values_list("sequence", flat=True))
    # Commands that Timetabler has parked are not lost, and copies would only queue behind them.
    if due and not timetabler().backlog(scope.key).commands:
        for sequence in due:
            replay_change_set(scope=scope, side=Side.BOOKING, sequence=sequence, by=RESENDER)


def report_waiting(scope: Scope) -> None:
    """Keep one alert open, which names the oldest, while any request has been pending for a whole lease."""
    overdue = _overdue(scope)
    oldest = overdue.select_related("request__booking", "reservation", "command").defer("command__payload")
    if (workflow := oldest.first()) is None:
        resolve_alert(scope, Side.BOOKING, WAITING_ALERT)
        return
    raise_alert(
        scope,
        Side.BOOKING,
        WAITING_ALERT,
        severity=Alert.Severity.WARNING,
        requests=overdue.count(),
        booking_id=workflow.request.booking.key,
        version=workflow.request.version,
        accepted_at=workflow.reservation.created_at.isoformat(),
        stage=stage_of(workflow),
        command_status=workflow.command.status,
        workflow_id=workflow.reservation.key,
        correlation_id=workflow.reservation.correlation_id,
    )


def _overdue(scope: Scope) -> QuerySet[Workflow]:
    return open_workflows(scope).filter(reservation__created_at__lte=Now() - _lease()).order_by("pk")


def _lease() -> timedelta:
    return timedelta(seconds=settings.BRIDGE_BOOKING_LEASE_SECONDS)


def _longest_wait() -> timedelta:
    return timedelta(seconds=settings.BRIDGE_BOOKING_WAIT_SECONDS)
