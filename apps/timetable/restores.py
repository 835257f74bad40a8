"""Timetabler's half of noticing a restore, and of recovering from one."""

from collections.abc import Iterator

from django.db import transaction
from django.db.models import Max

from apps.core.audit import Operator
from apps.core.continuity import forgive_lapses, has_enforced
from apps.core.errors import NotAllowedNow
from apps.core.flags import lock_flags, read_flags
from apps.core.models import Flags, Mode, Scope, Side
from apps.outbox.event_ids import is_own_event_id
from apps.outbox.lost_change_sets import lost_change_sets, write_off
from apps.outbox.models import ChangeSet
from apps.outbox.self_check import SelfCheck
from apps.timetable.models import Owner
from apps.timetable.write.outcomes import find_outcome
from timetabler_bridge.restores import BookingMemory, Lapse, Losses

SIDE = Side.TIMETABLER


def compare_timetabler(scope: Scope, booking: BookingMemory | None) -> list[Lapse]:
    """Judge this side against what Resource Booking remembers, which is None if that side is silent."""
    check = SelfCheck(scope, SIDE)
    if booking is None:
        # A mirror-only Timetabler does not depend on Resource Booking, unless it was certainly restored.
        return check.conclude([]) if check.flags.mode == Mode.MIRROR_ONLY and not check.is_replaced else []
    forgotten = next(_forgotten(scope, check.flags, booking), None)
    return check.conclude(booking.lapses + ([Lapse("timetabler", "booking", forgotten)] if forgotten else []))


def losses_of(scope: Scope) -> Losses:
    tokens = Owner.objects.filter(scope=scope).aggregate(top=Max("fencing_token", default=0))
    highest = max(tokens["top"], read_flags(scope, SIDE).token_floor)
    return Losses(list(lost_change_sets(scope, SIDE)), highest, has_enforced(scope, SIDE))


def end_restore(scope: Scope, *, token: int, by: Operator) -> None:
    lost = list(lost_change_sets(scope, SIDE))
    with transaction.atomic(durable=True):
        flags = lock_flags(scope, SIDE, exclusive=True)
        if (flags.mode, flags.token_floor) != (Mode.PAUSED, token):
            raise NotAllowedNow("Timetabler must be paused, at the floor that the recovery gave it.")
        write_off(scope, SIDE, lost)
        forgive_lapses(scope, SIDE, by)


def _forgotten(scope: Scope, flags: Flags, booking: BookingMemory) -> Iterator[str]:
    # Resource Booking enforces only once both sides have the seed's floor.
    if booking.enforces and flags.token_floor < booking.token_floor:
        yield "the last cutover"
    if booking.last_confirmed:
        receipt = find_outcome(scope, booking.last_confirmed)
        if receipt is None or receipt.outcome != "applied":
            yield f"the commit of reservation {booking.last_confirmed}"
    if (
        (last := booking.last_applied)
        and is_own_event_id(last.event_id, scope.key, SIDE, last.sequence)
        and not ChangeSet.objects.filter(transaction_id=last.event_id).exists()
    ):
        yield f"change set {last.sequence}"
