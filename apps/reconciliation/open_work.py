"""Judging holds, workflows and commands that should have ended by now. Younger ones are work in flight."""

from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Now

from apps.adapter.queries import applied_sequence
from apps.adapter.waiting_requests import lapsed
from apps.booking.models import Workflow
from apps.core.models import Scope, Side
from apps.core.ports import timetabler
from apps.ledger.models import Reservation
from apps.outbox.models import ChangeSet, Replay
from apps.outbox.queries import position
from apps.reconciliation.models import Finding

Cause, State = Finding.Cause, Reservation.State

PAGE_ROWS = 100


def judge_open_work(scope: Scope) -> Iterator[list[Finding]]:
    """Yield findings a page at a time."""
    following = position(scope, Side.BOOKING).published_sequence + 1
    commands = ChangeSet.objects.filter(scope=scope, side=Side.BOOKING, sequence=following)
    if commands.filter(status=ChangeSet.Status.DEAD_LETTER).exists():
        yield [Finding.of(Cause.DEAD_COMMAND, "command", str(following), evidence={"command": following})]
    limit = Now() - timedelta(seconds=settings.BRIDGE_STUCK_SECONDS)
    expired = lapsed()  # A booking whose command only waits is about to be renewed, and is not voided.
    old_holds = Q(expired | Q(created_at__lte=limit), state=State.HELD)
    open_workflows = Q(workflow__isnull=False, workflow__closed_at=None, closed_at__lte=limit)
    replays = Replay.objects.filter(change_set=OuterRef("workflow__command"), requested_at__gt=limit)
    for overdue in (old_holds, open_workflows):
        rows = Reservation.objects.filter(overdue, scope=scope).order_by("pk")
        marked = rows.annotate(expired=expired, replayed=Exists(replays))
        after = 0
        while page := list(marked.filter(pk__gt=after)[:PAGE_ROWS]):
            found = {row.pk: _judge(scope, row, expired=row.expired, replayed=row.replayed) for row in page}
            # Whatever has ended while Timetabler was being asked was not stuck.
            unmoved = rows.filter(pk__in=found).values_list("pk", flat=True)
            yield [finding for pk in unmoved if (finding := found[pk])]
            after = page[-1].pk


def _judge(scope: Scope, reservation: Reservation, *, expired: bool, replayed: bool) -> Finding | None:
    receipt = timetabler().verdict(scope.key, reservation_id=reservation.key)
    committed = receipt is not None and receipt.outcome == "applied"
    workflow = Workflow.objects.filter(reservation=reservation)
    sequence, status = workflow.values_list("command__sequence", "command__status").first() or (None, None)
    if reservation.state != State.HELD:
        if committed != (reservation.state == State.CONFIRMED):
            cause = Cause.RECEIPT
        else:
            awaits_echo = (reservation.source_sequence or 0) > applied_sequence(scope)
            cause = Cause.NO_ECHO if awaits_echo else Cause.OPEN_WORKFLOW
    elif expired and not committed:
        cause = Cause.EXPIRED_HOLD
    elif receipt:
        cause = Cause.UNSETTLED
    elif sequence is None or replayed:
        return None  # Its lease still runs, or its command has just been sent again.
    elif status != ChangeSet.Status.PUBLISHED:
        cause = Cause.UNSENT_COMMAND
    else:
        cause = Cause.LOST_COMMAND if reservation.lease_expires_at else Cause.LOST_CANCELLATION
    evidence = {
        "ledger_token": reservation.fencing_token,
        "ledger_state": reservation.state,
        "receipt": receipt and receipt.outcome,
        "command": sequence,
        "correlation_id": reservation.correlation_id,
    }
    committed_in = receipt and receipt.source_sequence
    return Finding.of(cause, "reservation", reservation.key, source_sequence=committed_in, evidence=evidence)
