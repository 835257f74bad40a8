"""Cutover and rollback: one operator at a time, each step in its turn, and all of it recorded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from msgspec import to_builtins

from apps.core.audit import Operator, audit
from apps.core.db import locks
from apps.core.errors import BridgeError, NotAllowedNow
from apps.core.models import Mode, Scope, Side
from apps.core.restore_check import try_restore_check
from apps.core.telemetry.correlation import current_correlation_id
from apps.cutover import modes, steps
from apps.cutover.canary import try_canary
from apps.cutover.models import CUTOVER, Step, StepRecord
from apps.cutover.preconditions import Preconditions, read_preconditions
from apps.cutover.status import CutoverStatus, read_status

Outcome = StepRecord.Outcome
Progress = Callable[[str], None]

QUEUED_AT_MOST = timedelta(minutes=2)
NOT_TAKEN = "No worker took it up in time."
RECORD_LENGTH = 100
# After these, a restore that had gone unnoticed could no longer be recognised, or recovered with no gate.
HIDE_A_RESTORE = (Step.SEED, Step.SETTLE, Step.RESUME, Step.MIRROR_ONLY)

WORK: dict[str, Callable[..., Mapping[str, object] | None]] = {
    Step.GATES: steps.pass_gates,
    Step.PAUSE: steps.pause_for_cutover,
    Step.DRAIN: steps.drain,
    Step.RECONCILE: steps.reconcile_mirror,
    Step.VERIFY: steps.verify,
    Step.SEED: steps.seed,
    Step.ENFORCE_TIMETABLER: modes.enforce_timetabler,
    Step.ENFORCE_BOOKING: modes.enforce_booking,
    Step.INGRESS_ON: modes.turn_reverse_delivery_on,
    Step.CANARY: try_canary,
    Step.OPEN: steps.open_resources,
    Step.ROLLBACK_PAUSE: modes.pause_both,
    Step.SETTLE: steps.settle_everything,
    Step.INGRESS_OFF: modes.turn_reverse_delivery_off,
    Step.RESUME: steps.resume,
    Step.MIRROR_ONLY: steps.give_up_enforcing,
}


class ProcedureBusy(BridgeError):
    """Another operator's cutover or rollback step is under way in this scope."""

    code = "procedure_busy"


@dataclass(frozen=True)
class Situation:
    """`record` is newest first. `allowed` is in order, and empty while a step is `under_way`."""

    status: CutoverStatus
    record: list[StepRecord]
    allowed: list[Step]
    obstacles: dict[Step, str]
    under_way: StepRecord | None
    is_busy: bool = False  # Also between two steps of a whole run.


def situation_of(scope: Scope) -> Situation:
    """Ask both sides where they stand, and work out what may be done next. Changes nothing."""
    was_locked = locks.is_locked(locks.PROCEDURE, scope.pk)
    preconditions = read_preconditions(scope)
    record = list(StepRecord.objects.filter(scope=scope).order_by("-pk")[:RECORD_LENGTH])
    running = record[0] if record and record[0].outcome == Outcome.RUNNING else None
    if running and not locks.is_locked(locks.PROCEDURE, scope.pk):
        running = None  # Its process has died.
    under_way = running or _queued(scope).first()
    for each in record:
        if each.outcome == Outcome.RUNNING and each != running:
            each.outcome = Outcome.INTERRUPTED
    obstacles = {step: why for step in Step if (why := preconditions.obstacle(step))}
    allowed = [] if under_way else [step for step in Step if step not in obstacles]
    return Situation(preconditions.seen, record, allowed, obstacles, under_way, was_locked or bool(under_way))


def perform_step(*, scope: Scope, step: Step, by: Operator, patterns: Sequence[str] = ()) -> StepRecord:
    """Do one step, or refuse it as out of turn. `patterns` are for `open`."""
    with procedure_lock(scope):
        return _carry_out(_admit(scope, step, by, patterns, Outcome.RUNNING))


def queue_step(*, scope: Scope, step: Step, by: Operator, patterns: Sequence[str] = ()) -> StepRecord:
    """Leave a step for a worker, which judges its turn again. The record shows how it goes."""
    with procedure_lock(scope):
        return _admit(scope, step, by, patterns, Outcome.QUEUED)


def queue_cutover(*, scope: Scope, by: Operator) -> StepRecord:
    """Leave `run_cutover` to a worker. It stops at the first step that fails, as the command does."""
    with procedure_lock(scope):
        if not (left := _cutover_steps_left(read_preconditions(scope))):
            raise NotAllowedNow("The scope is cut over already, and all its resources are open.")
        return _admit(scope, left[0], by, [steps.EVERYTHING], Outcome.QUEUED, leads_on=True)


def perform_queued(scope: Scope) -> None:
    with procedure_lock(scope):
        if record := _queued(scope).first():
            record.outcome = Outcome.RUNNING
            record.save()
            _carry_out(record, was_queued=True)
            if record.leads_on:
                _run(scope, CUTOVER[CUTOVER.index(Step(record.step)) + 1 :], record.by, lambda message: None)


def run_cutover(*, scope: Scope, by: Operator, progress: Progress = lambda message: None) -> None:
    """Do every step that is left, and open every resource. It takes up after a crash or a failure."""
    with procedure_lock(scope):
        _run(scope, _cutover_steps_left(read_preconditions(scope)), by, progress)


def run_rollback(
    *, scope: Scope, ending: Step | None, by: Operator, progress: Progress = lambda message: None
) -> None:
    """Pause, end the holds and turn reverse delivery off. With no ending, the scope stays paused."""
    with procedure_lock(scope):
        preconditions = read_preconditions(scope)
        if preconditions.seen.mode == Mode.MIRROR_ONLY and ending == Step.MIRROR_ONLY:
            left: list[Step] = [ending] if preconditions.reached == Step.INGRESS_OFF else []
        else:
            left = [Step.ROLLBACK_PAUSE, Step.SETTLE, Step.INGRESS_OFF, *([ending] if ending else [])]
        _run(scope, left, by, progress)


def record_step(scope: Scope, step: Step, by: Operator, **details: object) -> None:
    """Record a step whose work a recovery has done, so that the record ends where the scope now stands."""
    signed = {"operator": by.name, "reason": by.reason, "correlation_id": current_correlation_id()}
    _finish(StepRecord(scope=scope, step=step, **signed), Outcome.DONE, "", details)


@contextmanager
def procedure_lock(scope: Scope) -> Iterator[None]:
    """Keep everyone else out, and close the records that nobody is working on."""
    with locks.session_lock(locks.PROCEDURE, scope.pk, busy=ProcedureBusy()):
        record = StepRecord.objects.filter(scope=scope)
        record.filter(outcome=Outcome.RUNNING).update(outcome=Outcome.INTERRUPTED)
        expired = record.filter(outcome=Outcome.QUEUED).exclude(pk__in=_queued(scope))
        expired.update(outcome=Outcome.FAILED, message=NOT_TAKEN)
        yield


def _cutover_steps_left(preconditions: Preconditions) -> list[Step]:
    seen = preconditions.seen
    if Mode.ENFORCING not in seen.modes:
        return CUTOVER
    if seen.mode == Mode.ENFORCING and seen.opened:
        # Cutover has been through. If reverse delivery is off now, somebody meant it.
        return [] if steps.EVERYTHING in seen.opened else [Step.OPEN]
    if preconditions.reached == Step.ENFORCE_TIMETABLER:
        return CUTOVER[CUTOVER.index(Step.ENFORCE_BOOKING) :]
    following = Step.INGRESS_ON if seen.mode == Mode.ENFORCING else Step.ENFORCE_TIMETABLER
    return CUTOVER[CUTOVER.index(following) :]


def _run(scope: Scope, left: Sequence[Step], by: Operator, progress: Progress) -> None:
    for step in left:
        _carry_out(_admit(scope, step, by, [steps.EVERYTHING], Outcome.RUNNING))
        progress(f"{step.command}: done")


def _admit(
    scope: Scope, step: Step, by: Operator, patterns: Sequence[str], outcome: str, *, leads_on: bool = False
) -> StepRecord:
    _require_allowed(scope, step)
    if step == Step.OPEN:
        steps.check_patterns(scope, patterns)
    # A step that still waits for a worker must not run after this one, which was asked for later.
    _queued(scope).update(outcome=Outcome.FAILED, message=f"{by.name} asked for `{step.command}` instead.")
    return StepRecord.objects.create(
        scope=scope,
        step=step,
        outcome=outcome,
        leads_on=leads_on,
        operator=by.name,
        reason=by.reason,
        correlation_id=current_correlation_id(),
        details={"patterns": list(patterns)} if step == Step.OPEN else {},
    )


def _require_allowed(scope: Scope, step: Step) -> None:
    if step in HIDE_A_RESTORE:
        try_restore_check(scope)
    if why := read_preconditions(scope).obstacle(step):
        raise NotAllowedNow(f"`{step.command}` is not allowed now. {why}", step=step.value)


def _carry_out(record: StepRecord, *, was_queued: bool = False) -> StepRecord:
    try:
        if was_queued:
            _require_allowed(record.scope, Step(record.step))
        found = WORK[record.step](record.scope, record.by, **record.details)
    except BridgeError as error:
        is_blocked = isinstance(error, steps.ClashesFound)
        details = {"code": error.code, **(error.details if is_blocked else {})}
        _finish(record, Outcome.BLOCKED if is_blocked else Outcome.FAILED, str(error), details)
        raise
    _finish(record, Outcome.DONE, "", found or {})
    return record


def _finish(record: StepRecord, outcome: str, message: str, details: Mapping[str, object]) -> None:
    seen = read_status(record.scope)
    record.outcome, record.message, record.finished_at = outcome, message, timezone.now()
    record.details, record.attested = {**record.details, **details}, to_builtins(seen)
    modes = {"timetabler": seen.timetabler.mode, "booking": seen.booking.mode}
    action = Step(record.step).command.replace(" ", ".").replace("-", "_")
    with transaction.atomic(durable=True):
        record.save()
        audit(record.scope, Side.BOOKING, action, record.pk, by=record.by, outcome=outcome, **modes)


def _queued(scope: Scope) -> QuerySet[StepRecord]:
    since = timezone.now() - QUEUED_AT_MOST
    return StepRecord.objects.filter(scope=scope, outcome=Outcome.QUEUED, started_at__gte=since)
