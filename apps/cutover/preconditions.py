"""Which steps are allowed now. The step record gives the order, and both sides' status must agree with it."""

from collections.abc import Iterator
from dataclasses import dataclass

from apps.adapter.restores import awaits_recovery
from apps.core.flags import RECOVER_FIRST
from apps.core.models import Mode, Scope
from apps.cutover.models import CUTOVER, ROLLBACK, Step, StepRecord
from apps.cutover.status import CutoverStatus, read_status

Outcome = StepRecord.Outcome

FOLLOWS = {
    **dict(zip(CUTOVER[1 : CUTOVER.index(Step.INGRESS_ON)], CUTOVER, strict=False)),
    Step.SETTLE: Step.ROLLBACK_PAUSE,
    Step.INGRESS_OFF: Step.SETTLE,
    Step.RESUME: Step.INGRESS_OFF,
    Step.MIRROR_ONLY: Step.INGRESS_OFF,
}
NEED_A_PAUSE = (Step.DRAIN, Step.RECONCILE, Step.VERIFY, Step.SEED, Step.SETTLE, Step.INGRESS_OFF)
NEED_A_BASELINE = (Step.RECONCILE, Step.VERIFY, Step.SEED, Step.ENFORCE_TIMETABLER)
NEED_A_SEED = (Step.ENFORCE_TIMETABLER, Step.ENFORCE_BOOKING, Step.RESUME)
NEED_ENFORCEMENT = (Step.INGRESS_ON, Step.CANARY, Step.OPEN)


@dataclass(frozen=True)
class Preconditions:
    """`last` is the latest step that was done, or that found clashes."""

    seen: CutoverStatus
    last: StepRecord | None
    canary_passed: bool
    awaits_recovery: bool = False

    @property
    def reached(self) -> str | None:
        return self.last.step if self.last and self.last.outcome == Outcome.DONE else None

    def obstacle(self, step: Step) -> str | None:
        """Say why a step is not allowed now, if it is not."""
        if step == Step.ROLLBACK_PAUSE:  # The way out needs no record, and no answer from Timetabler.
            if self.seen.modes & {Mode.PAUSED, Mode.ENFORCING}:
                return None
            return self.seen.silence or "The scope is mirror-only, so there is nothing to roll back."
        if self.awaits_recovery:
            return RECOVER_FIRST
        if self.seen.silence:
            return self.seen.silence
        if step in FOLLOWS and self.reached not in (FOLLOWS[step], step):
            return f"It comes straight after `{FOLLOWS[step].command}`."
        return next(self._objections(step), None)

    def _objections(self, step: Step) -> Iterator[str]:
        seen = self.seen
        ours, theirs = seen.booking, seen.timetabler
        modes = f"Timetabler is {theirs.mode} and Resource Booking is {ours.mode}"
        if step in (Step.GATES, Step.PAUSE):
            if Mode.ENFORCING in seen.modes:
                yield f"{modes}, so this cutover is past that step."
            if self.reached in ROLLBACK[: ROLLBACK.index(Step.RESUME)] and seen.mode != Mode.MIRROR_ONLY:
                yield "A rollback is under way. Finish it with `rollback run --to resume|mirror-only`."
            if step == Step.PAUSE and seen.switched_off:
                yield f"The mirror needs these flags on: {', '.join(seen.switched_off)}."
        if step in NEED_A_PAUSE and seen.modes != {Mode.PAUSED}:
            yield f"{modes}, and both must be paused."
        if step in NEED_A_SEED and not seen.shares_a_seed:
            yield "A side has been mirror-only since the last seed. Go to mirror-only, and cut over again."
        if step in NEED_A_BASELINE and (seen.undrained or self._has_moved):
            yield "The timetable has moved since it was drained. Start again with `cutover run`."
        if step == Step.ENFORCE_TIMETABLER and ours.mode != Mode.PAUSED:
            yield f"{modes}, so this cutover is past that step."
        if step == Step.ENFORCE_BOOKING and theirs.mode != Mode.ENFORCING:
            yield f"{modes}, and Timetabler must enforce first."
        if step in NEED_ENFORCEMENT and seen.mode != Mode.ENFORCING:
            yield f"{modes}, and both must enforce."
        if step in (Step.CANARY, Step.OPEN) and not (ours.ingress and theirs.ingress):
            yield f"Reverse delivery is off. Turn it on with `{Step.INGRESS_ON.command}`."
        if step == Step.OPEN and not (self.canary_passed or seen.opened):
            yield f"No canary has passed since the ledger was seeded. Run `{Step.CANARY.command}`."
        if step in (Step.INGRESS_OFF, Step.MIRROR_ONLY) and seen.unsettled:
            yield f"There are still {', '.join(seen.unsettled)}. Settle them first."
        if step == Step.MIRROR_ONLY and Mode.ENFORCING in seen.modes:
            yield f"{modes}. Start again with `{Step.ROLLBACK_PAUSE.command}`."

    @property
    def _has_moved(self) -> bool:
        return not self.last or self.last.attested["timetabler"]["sequence"] != self.seen.timetabler.sequence


def read_preconditions(scope: Scope) -> Preconditions:
    seen, record = read_status(scope), StepRecord.objects.filter(scope=scope).order_by("pk")
    canaries = record.filter(step=Step.CANARY, outcome=Outcome.DONE)
    return Preconditions(
        seen,
        record.filter(outcome__in=(Outcome.DONE, Outcome.BLOCKED)).last(),
        canaries.filter(attested__booking__token_floor=seen.booking.token_floor).exists(),
        awaits_recovery(scope),
    )
