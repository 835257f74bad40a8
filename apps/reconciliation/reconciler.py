"""What an operator can ask for: a report, a repair or a seed."""

from typing import NamedTuple

from django.conf import settings

from apps.adapter.inbox import change_set_runner
from apps.adapter.restores import is_recovering
from apps.core.alerts import raise_alert, resolve_alert
from apps.core.audit import Operator
from apps.core.errors import NotAllowedNow
from apps.core.models import Alert, Scope, Side
from apps.reconciliation.models import Run
from apps.reconciliation.runs import counts_of, fail, perform

DIVERGED_ALERT = "reconciliation_diverged"
MAX_REPAIRS = 2


class Outcome(NamedTuple):
    """The run that was asked for, and the one that shows what is left. Unless it repaired, they are one."""

    first: Run
    last: Run


def reconcile(*, scope: Scope, repair: bool, by: Operator) -> Outcome:
    """Compare the mirrors with Timetabler at the applied sequence and, if asked, make them agree."""
    return carry_out(new_run(scope, Run.Action.REPAIR if repair else Run.Action.REPORT, by))


def seed_mirror(*, scope: Scope, by: Operator) -> Outcome:
    """Bring the mirrors and the cursor to Timetabler's present sequence, with no need of Kafka.

    The cursor moves last, so after a crash the stream or another seed simply carries on.
    """
    return carry_out(new_run(scope, Run.Action.SEED, by))


def undo_seed(*, scope: Scope, by: Operator) -> Outcome:
    """Take back what an unfinished seed wrote, leaving the mirrors of the applied sequence."""
    return carry_out(new_run(scope, Run.Action.UNDO_SEED, by))


def new_run(scope: Scope, action: str, by: Operator, state: str = Run.State.RUNNING) -> Run:
    return Run.objects.create(scope=scope, action=action, state=state, operator=by.name, reason=by.reason)


def carry_out(first: Run) -> Outcome:
    """Perform a run, check any repair with a fresh one, and raise or resolve the alert."""
    scope = first.scope
    if first.action != Run.Action.REPORT and is_recovering(scope):
        # The restored timetable may lack bookings that the recovery has yet to write back.
        fail(first, NotAllowedNow.code)
        raise NotAllowedNow("A recovery from a restore is unfinished. Run `recover` again first.")
    last = perform(first)
    while first.action == Run.Action.SEED and change_set_runner.drain(scope):
        pass
    # A check can find more: an invented version makes the adapter pass over changes until it is repaired.
    repairs, again = 1, first.action if first.action == Run.Action.REFRESH else Run.Action.REPAIR
    while last.divergence and last.action != Run.Action.REPORT:
        action = again if repairs < MAX_REPAIRS else Run.Action.REPORT
        last, repairs = perform(new_run(scope, action, first.by)), repairs + 1
    threshold = settings.BRIDGE_RECONCILE_ALERT_THRESHOLD
    if last.divergence > threshold:
        details = {"run": last.pk, "threshold": threshold, **counts_of(last)}
        raise_alert(scope, Side.BOOKING, DIVERGED_ALERT, severity=Alert.Severity.HIGH, **details)
    elif not last.divergence:
        resolve_alert(scope, Side.BOOKING, DIVERGED_ALERT)
    return Outcome(first, last)
