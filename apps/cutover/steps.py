"""The work of each step. Any of it may be cut short and done again. What it returns is recorded."""

import time
from collections.abc import Callable, Sequence

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from msgspec import to_builtins

from apps.adapter.change_sets import lock_cursor
from apps.adapter.hold_recovery import holds, settle_hold
from apps.adapter.waiting_requests import lapsed
from apps.adapter.workflows import close_due_workflows
from apps.booking.catalogue.lookalikes import report_lookalikes
from apps.booking.imports.placing import settle_sent
from apps.booking.imports.waiting import waiting_bookings
from apps.booking.models import Opening, Resource
from apps.booking.occupancy.clashes import find_clashes, mirrored_claims
from apps.core.audit import Operator, audit
from apps.core.errors import BridgeError, Invalid
from apps.core.flags import lock_flags, set_token_floor
from apps.core.models import Mode, Scope, Side
from apps.core.ports import timetabler
from apps.cutover import modes
from apps.cutover.canary import remove_canary
from apps.cutover.gates import gate_status
from apps.cutover.status import StepFailed, commands_in_flight, read_status, wait_for_none
from apps.cutover.waiting_bookings import count_outcomes, place_waiting_bookings
from apps.ledger.reservations import next_token
from apps.ledger.seed import seed_claims
from apps.reconciliation.models import Finding
from apps.reconciliation.reconciler import reconcile
from apps.reconciliation.runs import counts_of
from timetabler_bridge.claims import MAX_CONFLICTS, Clash
from timetabler_bridge.references import TIMETABLER_RESOURCES, LocalRef

Cause = Finding.Cause
Details = dict[str, object]

EVERYTHING = "*"
GROUPS = (EVERYTHING, *(str(kind("*")) for kind in TIMETABLER_RESOURCES))
# Repairing these takes a reservation, which a pause refuses. The seed replaces every claim anyway.
REPAIRED_BY_SEEDING = (Cause.NO_CLAIM, Cause.CLAIMS, Cause.LEDGER_TOKEN, Cause.NO_OWNER)
STUCK = "stuck_in_pause"
STAYS_PAUSED = "The scope stays paused. Repeat the step when the cause is fixed, or roll back."


class ClashesFound(BridgeError):
    """The timetable has clashes, so nothing was seeded and the scope is mirror-only again."""

    code = "clashes_found"

    def __init__(self, clashes: list[Clash], *, some_wait: bool = False) -> None:
        advice = "Fix them in Timetabler" + ", or withdraw any waiting booking among them" * some_wait
        message = f"{self.title()} Pairs of owners that clash: {len(clashes)}. {advice}."
        super().__init__(message, pairs=len(clashes), conflicts=to_builtins(clashes[:MAX_CONFLICTS]))
        self.clashes = clashes


def pass_gates(scope: Scope, by: Operator) -> Details:
    modes.require_gates(scope)
    gates = {phase: gate_status(scope, phase) for phase in modes.PHASES}
    return {
        f"phase_{phase}": gate.evidence.digest if gate.evidence and not gate.sandbox else gate.state
        for phase, gate in gates.items()
    }


def pause_for_cutover(scope: Scope, by: Operator) -> None:
    """Engine responses drain first, as a paused Timetabler parks them. Later ones will have to reserve."""

    def responses() -> list[str]:
        told = timetabler().status(scope.key)
        is_applying = told.mode == Mode.MIRROR_ONLY and told.flags["engine_responses"]
        parked = timetabler().backlog(scope.key).engine_responses if is_applying else 0
        return [f"engine responses ({parked})"] if parked else []

    wait_for_none(responses, "Timetabler has not been paused. Check that its worker runs.")
    modes.pause_both(scope, by)


def drain(scope: Scope, by: Operator) -> Details:
    advice = f"Check Kafka, the publishers and the consumers. {STAYS_PAUSED}"
    _settle_until_none(scope, lambda: [*read_status(scope).undrained, *commands_in_flight(scope)], advice)
    return {"parked_engine_responses": timetabler().backlog(scope.key).engine_responses}


def reconcile_mirror(scope: Scope, by: Operator) -> Details:
    """The ledger is seeded from the mirror, so the mirror must hold all that Timetabler does."""
    if uncaptured := timetabler().uncaptured(scope.key):
        raise StepFailed(
            f"Resources, terms and activities that were changed without capture: {uncaptured}. "
            "Roll back to mirror-only, and run bootstrap_resources and then backfill_term."
        )
    first, last = reconcile(scope=scope, repair=True, by=by)
    if left := last.findings.exclude(cause__in=REPAIRED_BY_SEEDING).count():
        raise StepFailed(f"Differences after repair: {left} (run {last.pk}). {STAYS_PAUSED}")
    return {"run": first.pk, **counts_of(first)}


def verify(scope: Scope, by: Operator) -> Details:
    """A paused scope cannot be edited, so clashes send it back to where they can be fixed.

    Rooms that may be listed twice are only reported, since two real rooms can share a name.
    """
    lookalikes = report_lookalikes(scope)
    settle_sent(scope)  # What a rollback voided waits again, and counts.
    if clashes := find_clashes(scope):
        modes.return_to_mirror_only(scope, by)
        raise ClashesFound(clashes, some_wait=waiting_bookings(scope).exists())
    return {"rooms_listed_twice": list(map(str, lookalikes))} if lookalikes else {}


def seed(scope: Scope, by: Operator) -> Details:
    token = next_token()
    with transaction.atomic(durable=True):
        # Not exclusive, so that bookings of Resource Booking's own rooms go on however long this takes.
        lock_flags(scope, Side.BOOKING)
        lock_cursor(scope)
        claims = seed_claims(scope, mirrored_claims(scope), token=token, spared_prefix=LocalRef.prefix)
        audit(scope, Side.BOOKING, "ledger.seed", token, by=by, claims=claims)
    set_token_floor(scope=scope, side=Side.BOOKING, token=token, by=by)
    timetabler().set_token_floor(scope.key, token=token, operator=by.name, reason=by.reason)
    if not read_status(scope).shares_a_seed:
        raise StepFailed(f"The sides do not report the same token floor. {STAYS_PAUSED}")
    return {"claims": claims, "token_floor": token}


def check_patterns(scope: Scope, patterns: Sequence[str]) -> None:
    if not patterns:
        raise Invalid("patterns", f"Name the resources to open, or any of {', '.join(GROUPS)}")
    named = Resource.objects.filter(scope=scope, key__in=patterns).exclude(key__startswith=LocalRef.prefix)
    if unknown := sorted(set(patterns) - {*GROUPS, *named.values_list("key", flat=True)}):
        groups = " or ".join(GROUPS)
        raise Invalid("patterns", f"{unknown[0]!r} is not a resource of Timetabler's, nor {groups}")


def open_resources(scope: Scope, by: Operator, patterns: Sequence[str]) -> Details:
    """Every waiting booking is placed first, whichever resources are opened, so that none loses its room."""
    modes.require_gates(scope)
    waited = place_waiting_bookings(scope)
    while not _open_if_none_waits(scope, by, patterns):
        waited |= place_waiting_bookings(scope)
    return count_outcomes(scope, waited)


def _open_if_none_waits(scope: Scope, by: Operator, patterns: Sequence[str]) -> bool:
    rows = [Opening(scope=scope, pattern=pattern) for pattern in patterns]
    with transaction.atomic(durable=True):
        lock_flags(
            scope, Side.BOOKING, exclusive=True
        )  # An import stores its bookings before this, or after.
        if waiting_bookings(scope).exists():
            return False
        modes.require_gates(scope)
        Opening.objects.bulk_create(rows, ignore_conflicts=True)
        audit(scope, Side.BOOKING, "resources.open", by=by, patterns=list(patterns))
    return True


def settle_everything(scope: Scope, by: Operator) -> None:
    _settle_until_none(
        scope,
        lambda: read_status(scope).unsettled,
        "A cancellation is never voided, and an applied request needs its echo. Check Kafka, the "
        "publishers, the consumers and Timetabler's reverse_delivery flag. The scope stays paused.",
    )


def resume(scope: Scope, by: Operator) -> None:
    modes.enforce_timetabler(scope, by)
    modes.enforce_booking(scope, by)
    modes.turn_reverse_delivery_on(scope, by)
    remove_canary(scope, by)


def give_up_enforcing(scope: Scope, by: Operator) -> None:
    modes.return_to_mirror_only(scope, by)
    remove_canary(scope, by)


def _settle_until_none(scope: Scope, outstanding: Callable[[], list[str]], advice: str) -> None:
    """Commands get half of the wait to drain. Then each hold with a lease is voided, expired or not."""
    started = time.monotonic()

    def take_a_turn() -> list[str]:
        is_stuck = time.monotonic() - started >= settings.BRIDGE_CUTOVER_WAIT_SECONDS / 2
        voidable = Q(lease_expires_at__isnull=False) if is_stuck else lapsed()
        for key, is_voidable in holds(scope).annotate(voidable=voidable).values_list("key", "voidable"):
            settle_hold(scope, key, void_reason=STUCK if is_voidable else None)
        close_due_workflows(scope)
        return outstanding()

    wait_for_none(take_a_turn, advice)
