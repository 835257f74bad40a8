"""Recovering from a restore. Timetabler's timetable stands, with the accepted bookings put back into it.

The mirror and the ledger are then seeded from it. Any step may be cut short and done again.
"""

from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from apps.adapter.change_sets import lock_cursor
from apps.adapter.inbox import change_set_runner
from apps.adapter.models import Cursor, InboxEntry
from apps.adapter.queries import applied_sequence
from apps.adapter.workflows import close_due_workflows
from apps.booking.models import Mirror, Opening
from apps.booking.occupancy.clashes import find_clashes
from apps.core.alerts import resolve_alert
from apps.core.audit import Operator, audit
from apps.core.consumers.parked_records import mark_processed
from apps.core.continuity import (
    RESTORE_ALERT,
    continuity_of,
    forgive_lapses,
    has_enforced,
    lapses_of,
    pause_for_restore,
    require_continuity,
)
from apps.core.errors import NotAllowedNow
from apps.core.flags import lock_flags, read_flags, set_flags, set_mode, set_token_floor
from apps.core.models import Mode, Scope, Side
from apps.core.ports import timetabler
from apps.core.restore_check import check_for_restore
from apps.cutover import modes, steps
from apps.cutover.canary import remove_canary
from apps.cutover.models import Recovery, Step
from apps.cutover.procedures import Progress, procedure_lock, record_step
from apps.cutover.reinstatement import end_open_work, reinstate_bookings
from apps.cutover.status import StepFailed, read_status
from apps.cutover.waiting_bookings import has_bookings_to_place, place_waiting_bookings
from apps.ledger.reservations import next_token, skip_tokens_to
from apps.outbox.lost_change_sets import lost_change_sets, write_off
from apps.reconciliation.models import Run
from apps.reconciliation.reconciler import new_run, seed_mirror
from apps.reconciliation.runs import perform
from timetabler_bridge.restores import Lapse, Losses

SIDE = Side.BOOKING


def recover(
    *, scope: Scope, by: Operator, patterns: Sequence[str] = (), progress: Progress = lambda message: None
) -> Recovery | None:
    """Bring a scope back to the mode that it had. If no side is behind, only bring the mirror up to date."""
    with procedure_lock(scope):
        _notice_shorter_stream(scope)
        check_for_restore(scope)
        if not (lapses_of(scope, SIDE) or _unfinished(scope)):
            require_continuity(scope, SIDE)
            if patterns:
                raise NotAllowedNow("There is nothing to recover from. Open resources with `cutover open`.")
            seed_mirror(scope=scope, by=by)
            return None
        if patterns:
            steps.check_patterns(scope, patterns)
        recovery, losses = _begin(scope, by, patterns)
        _forget_lost_records(recovery, losses)
        progress("What was lost has been listed")
        end_open_work(scope, by)
        reinstate_bookings(recovery, by)
        progress("Accepted bookings are in the timetable")
        perform(new_run(scope, Run.Action.SEED, by))
        close_due_workflows(scope)
        progress("The mirror has been seeded")
        skip_tokens_to(losses.highest_token)
        _end(recovery, by)
        return recovery


def _notice_shorter_stream(scope: Scope) -> None:
    """A stranger's record could move the cursor too, so this proves a loss only once an operator asks."""
    applied = applied_sequence(scope)
    if applied > timetabler().status(scope.key).source_sequence and not lapses_of(scope, SIDE):
        continuity_of(scope, SIDE)  # The lapse is kept in this row, which an earlier release did not make.
        pause_for_restore(scope, SIDE, [Lapse("timetabler", "booking", f"change set {applied}")])


def _unfinished(scope: Scope) -> Recovery | None:
    """Find one that was cut short, or that waits for clashes to be mended. A later cutover ends that wait."""
    recovery = Recovery.objects.filter(scope=scope, finished_at=None).order_by("pk").last()
    floor = read_flags(scope, SIDE).token_floor
    return recovery if recovery and recovery.waits_at_floor in (None, floor) else None


def _begin(scope: Scope, by: Operator, patterns: Sequence[str]) -> tuple[Recovery, Losses]:
    """Decide how the recovery will end, before it changes what the decision rests on."""
    losses = timetabler().losses(scope.key)
    recovery = _unfinished(scope) or Recovery(scope=scope, enforces=_was_cut_over(scope, losses))
    opened = read_status(scope).opened
    with transaction.atomic(durable=True):
        set_mode(scope=scope, side=SIDE, mode=Mode.PAUSED, by=by)
        lock_flags(scope, SIDE)
        Cursor.objects.filter(pk=lock_cursor(scope).pk).update(is_recovering=True, was_recovered=True)
        recovery.waits_at_floor, recovery.patterns = None, sorted({*recovery.patterns, *opened, *patterns})
        recovery.note("behind", map(str, lapses_of(scope, SIDE)))
        audit(scope, SIDE, "recovery.begin", recovery.pk, by=by, enforces=recovery.enforces)
    modes.pause_both(scope, by)
    return recovery, losses


def _was_cut_over(scope: Scope, losses: Losses) -> bool:
    """Say whether the latest seed that either side remembers led to enforcing, and was not rolled back.

    That is the proof that the scope passed its gates, and the only thing that stands in for them.
    """
    seen = read_status(scope)
    if seen.silence:
        raise StepFailed(seen.silence)
    sides = [(seen.timetabler, losses.has_enforced), (seen.booking, has_enforced(scope, SIDE))]
    floor = max(state.token_floor for state, _ in sides)
    latest = [(state.seeded, enforced) for state, enforced in sides if state.token_floor == floor]
    return all(seeded for seeded, _ in latest) and any(enforced for _, enforced in latest)


def _forget_lost_records(recovery: Recovery, losses: Losses) -> None:
    """Note what was lost, and take the adapter back to the last change set that both sides have."""
    scope = recovery.scope
    commands = list(lost_change_sets(scope, SIDE))
    last = timetabler().status(scope.key).source_sequence
    last = min([last, *(each.source_sequence - 1 for each in losses.lost)])
    with transaction.atomic(durable=True):
        lock_flags(scope, SIDE)
        cursor = lock_cursor(scope)
        changed = {(m.aggregate_type, m.aggregate_id) for each in losses.lost for m in each.members}
        if cursor.applied_sequence > last:
            ahead = Mirror.objects.filter(scope=scope, sequence__gt=last)
            changed.update(ahead.values_list("aggregate_type", "aggregate_id"))
        recovery.note("lost_timetable_changes", map(":".join, changed))
        recovery.note("lost_booking_requests", (m.aggregate_id for each in commands for m in each.members))
        write_off(scope, SIDE, [*losses.lost, *commands])
        InboxEntry.objects.filter(scope=scope, sequence__gt=last).delete()
        cursor.applied_sequence = min(cursor.applied_sequence, last)
        cursor.save(update_fields=["applied_sequence"])
        # Each of these is either lost, or in the snapshot that is about to be read.
        mark_processed(list(change_set_runner.waiting(scope).exclude(sequence=None).defer("payload")))


def _end(recovery: Recovery, by: Operator) -> None:
    scope = recovery.scope
    clashes = find_clashes(scope, with_waiting=False) if recovery.enforces else []
    uncaptured = timetabler().uncaptured(scope.key) if recovery.enforces else 0
    enforces = recovery.enforces and not (clashes or uncaptured)
    if enforces:
        steps.seed(scope, by)
    else:
        _raise_floor(scope, by)
    floor, signed = read_flags(scope, SIDE).token_floor, {"operator": by.name, "reason": by.reason}
    timetabler().end_restore(scope.key, token=floor, **signed)
    with transaction.atomic(durable=True):
        forgive_lapses(scope, SIDE, by, compared_sequence=applied_sequence(scope))
    if enforces:
        timetabler().set_mode(scope.key, mode=Mode.ENFORCING.value, **signed)
        timetabler().set_ingress(scope.key, on=True, **signed)
    else:
        modes.return_to_mirror_only(scope, by)
    if enforces and recovery.patterns and has_bookings_to_place(scope):
        _place_before_opening(scope, by)
    with transaction.atomic(durable=True):
        if enforces:
            _enforce_booking(scope, by)
            openings = [Opening(scope=scope, pattern=pattern) for pattern in recovery.patterns]
            Opening.objects.bulk_create(openings, ignore_conflicts=True)
        if enforces == recovery.enforces:
            recovery.finished_at = timezone.now()
            resolve_alert(scope, SIDE, RESTORE_ALERT)
        else:
            recovery.waits_at_floor = floor
        recovery.save()
        Cursor.objects.filter(scope=scope).update(is_recovering=False)
        audit(scope, SIDE, "recovery.end", recovery.pk, by=by, enforces=enforces, **recovery.report)
    record_step(scope, Step.RESUME if enforces else Step.MIRROR_ONLY, by, recovery=recovery.pk)
    remove_canary(scope, by)
    if uncaptured:
        raise StepFailed(
            f"Resources, terms and activities that were changed without capture: {uncaptured}. The scope is "
            "mirror-only. Run bootstrap_resources and backfill_term, and then recover again."
        )
    if clashes:
        raise steps.ClashesFound(clashes)


def _raise_floor(scope: Scope, by: Operator) -> None:
    """Supersede every earlier reservation, as a seed would, so that none is taken for a new loss."""
    token = next_token()
    set_token_floor(scope=scope, side=SIDE, token=token, by=by)
    timetabler().set_token_floor(scope.key, token=token, operator=by.name, reason=by.reason)


def _place_before_opening(scope: Scope, by: Operator) -> None:
    """Imported bookings that wait go first, as at a cutover. The recovery has the patterns to open again."""
    with transaction.atomic(durable=True):
        _enforce_booking(scope, by)
        Opening.objects.filter(scope=scope).delete()
        Cursor.objects.filter(scope=scope).update(is_recovering=False)
    place_waiting_bookings(scope)


def _enforce_booking(scope: Scope, by: Operator) -> None:
    set_mode(scope=scope, side=SIDE, mode=Mode.ENFORCING, by=by)
    set_flags(scope=scope, side=SIDE, by=by, reverse_delivery=True)
