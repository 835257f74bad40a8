"""What the cutover screens say of the latest step, judged against how things stand now."""

from django.urls import reverse
from django.utils import timezone

from apps.core.admin.display import CHECK_WORKER, USUAL_WAIT, Panel, link
from apps.core.db import locks
from apps.core.flags import RECOVER_FIRST
from apps.core.models import Scope
from apps.core.ports import PortUnavailable
from apps.cutover.admin.gate_words import summary_of
from apps.cutover.gates import GateClosed, GateStatus
from apps.cutover.models import Step, StepRecord
from apps.cutover.procedures import NOT_TAKEN, QUEUED_AT_MOST, Situation, situation_of

Outcome = StepRecord.Outcome


def bring_up_to_date(record: StepRecord) -> None:
    """Correct, for display, a record that nobody has closed. The next step stores the same."""
    if record.outcome == Outcome.QUEUED and timezone.now() - record.started_at > QUEUED_AT_MOST:
        record.outcome, record.message = Outcome.FAILED, NOT_TAKEN
    elif record.outcome == Outcome.RUNNING and not locks.is_locked(locks.PROCEDURE, record.scope_id):
        record.refresh_from_db()  # It may have ended a moment ago.
        if record.outcome == Outcome.RUNNING:
            record.outcome = Outcome.INTERRUPTED


def situation_shown(scope: Scope) -> Situation:
    now = situation_of(scope)
    if not now.under_way and now.record and now.record[0].outcome in (Outcome.QUEUED, Outcome.INTERRUPTED):
        now = situation_of(scope)  # A step that a worker took or finished during the reading looks abandoned.
    for record in now.record:
        if record.outcome == Outcome.QUEUED:
            bring_up_to_date(record)
    return now


def is_overdue(record: StepRecord) -> bool:
    return record.outcome == Outcome.QUEUED and timezone.now() - record.started_at > USUAL_WAIT


def latest_step(now: Situation, gates: dict[int, GateStatus], clashes: int | None) -> Panel | None:
    """Say nothing of a step that went well. `clashes` is None if nobody has looked for any."""
    if now.under_way:
        return _under_way(now.under_way)
    if RECOVER_FIRST in now.obstacles.values():
        guide = link(
            reverse("manual", args=["how-to/back-up-and-restore.md"], fragment="recover"), "How to recover"
        )
        cause = "No step on this page can end the pause. Run the command “recover” on Resource Booking."
        return Panel("blocked", "A database was restored to an earlier time", [cause, guide])
    if not now.record or (last := now.record[0]).outcome == Outcome.DONE:
        return None
    tried = f"{last.operator} tried “{last}” on {last.started_at:%d %b at %H:%M %Z}"
    if last.outcome == Outcome.BLOCKED and clashes is not None:
        return _after_clashes(last, now, tried, clashes)
    if last.details.get("code") == GateClosed.code:
        if closed := [summary_of(phase, gate) for phase, gate in gates.items() if gate.state == "closed"]:
            return Panel("blocked", f"{last}: failed", [f"{tried}.", *closed])
        return Panel("well", "Both gates are open now", [f"{tried}, while one was closed. Repeat the step."])
    if last.details.get("code") == PortUnavailable.code and not now.status.silence:
        return Panel(
            "well", "Timetabler answers again", [f"{tried}, and it did not answer. Repeat the step."]
        )
    if last.message == NOT_TAKEN:
        return Panel(
            "blocked",
            f"{last}: not started",
            [f"{tried}. {NOT_TAKEN}", f"{CHECK_WORKER} Then repeat the step."],
        )
    said = f"At that time: {last.message}" if last.message else "Its process ended. It is safe to repeat."
    return Panel("blocked", f"{last}: {last.outcome}", [f"{tried}.", said])


def _under_way(record: StepRecord) -> Panel:
    refreshes = "This page refreshes until it ends."
    if record.outcome == Outcome.RUNNING:
        return Panel("pending", f"{record}: running", [refreshes])
    if not is_overdue(record):
        return Panel("pending", f"{record}: waiting for a worker", [refreshes])
    waited, most = timezone.now() - record.started_at, QUEUED_AT_MOST.total_seconds()
    limit = f"It has waited {waited.total_seconds():.0f} s, and is given up after {most:.0f} s."
    return Panel("blocked", f"{record}: no worker has taken it", [CHECK_WORKER, f"{limit} {refreshes}"])


def _after_clashes(record: StepRecord, now: Situation, tried: str, clashes: int) -> Panel:
    """Clashes are looked for in the mirror, so a count is only as new as the last change set applied."""
    seen, found = now.status, f"{tried}. Pairs that clashed then: {record.details.get('pairs', 'some')}."
    if clashes:
        left = f"Pairs that clash now: {clashes}. Fix them in Timetabler, and start again."
        return Panel("blocked", f"{record}: blocked", [found, left])
    if seen.silence or seen.switched_off or seen.timetabler.sequence > seen.booking.sequence:
        unsure = "Resource Booking's copy has none now, but may lack Timetabler's latest changes."
        return Panel("attention", "The clashes seem to be mended", [found, unsure])
    return Panel(
        "well", "The clashes are mended", [found, f"None is left. Start again with “{Step.GATES.label}”."]
    )
