"""Changing a mode or reverse delivery on both sides, in the order that is safe to stop half-way."""

from django.db import transaction

from apps.booking.models import Opening
from apps.core.audit import Operator, audit
from apps.core.flags import lock_flags, set_flags, set_mode
from apps.core.models import Mode, Scope, Side
from apps.core.ports import timetabler
from apps.cutover.gates import require_gate
from apps.cutover.status import StepFailed, read_status

PHASES = (1, 2)


def require_gates(scope: Scope) -> None:
    with transaction.atomic():
        lock_flags(scope, Side.BOOKING)
        for phase in PHASES:
            require_gate(scope, phase)


def pause_both(scope: Scope, by: Operator) -> None:
    """Resource Booking goes first, so that new commands stop even if Timetabler cannot be reached."""
    _switch(scope, Side.BOOKING, Mode.PAUSED, by)
    _switch(scope, Side.TIMETABLER, Mode.PAUSED, by)


def enforce_timetabler(scope: Scope, by: Operator) -> None:
    """Its activities still cannot change, since a paused ledger grants no reservation."""
    require_gates(scope)
    _switch(scope, Side.TIMETABLER, Mode.ENFORCING, by)


def enforce_booking(scope: Scope, by: Operator) -> None:
    _read_back(scope, Side.TIMETABLER, "mode", Mode.ENFORCING)
    with transaction.atomic(durable=True):
        lock_flags(scope, Side.BOOKING, exclusive=True)
        require_gates(scope)
        set_mode(scope=scope, side=Side.BOOKING, mode=Mode.ENFORCING, by=by)
    _read_back(scope, Side.BOOKING, "mode", Mode.ENFORCING)


def turn_reverse_delivery_on(scope: Scope, by: Operator) -> None:
    _set_reverse_delivery(scope, Side.TIMETABLER, True, by)
    _set_reverse_delivery(scope, Side.BOOKING, True, by)


def turn_reverse_delivery_off(scope: Scope, by: Operator) -> None:
    _set_reverse_delivery(scope, Side.BOOKING, False, by)
    _set_reverse_delivery(scope, Side.TIMETABLER, False, by)


def return_to_mirror_only(scope: Scope, by: Operator) -> None:
    """Resource Booking gives up Timetabler's resources before Timetabler stops reserving them."""
    turn_reverse_delivery_off(scope, by)
    with transaction.atomic(durable=True):
        set_mode(scope=scope, side=Side.BOOKING, mode=Mode.MIRROR_ONLY, by=by)
        if closed := Opening.objects.filter(scope=scope).delete()[0]:
            audit(scope, Side.BOOKING, "resources.close", by=by, patterns=closed)
    _switch(scope, Side.TIMETABLER, Mode.MIRROR_ONLY, by)


def _switch(scope: Scope, side: Side, mode: Mode, by: Operator) -> None:
    if side == Side.TIMETABLER:
        timetabler().set_mode(scope.key, mode=mode.value, operator=by.name, reason=by.reason)
    else:
        set_mode(scope=scope, side=side, mode=mode, by=by)
    _read_back(scope, side, "mode", mode)


def _set_reverse_delivery(scope: Scope, side: Side, on: bool, by: Operator) -> None:
    if side == Side.TIMETABLER:
        timetabler().set_ingress(scope.key, on=on, operator=by.name, reason=by.reason)
    else:
        set_flags(scope=scope, side=side, by=by, reverse_delivery=on)
    _read_back(scope, side, "ingress", on)


def _read_back(scope: Scope, side: Side, name: str, wanted: object) -> None:
    """A call that returned proves nothing. What the side then says of itself does."""
    seen = read_status(scope)
    if (found := getattr(getattr(seen, side), name)) != wanted or (side == Side.TIMETABLER and seen.silence):
        mismatch = f"{side.label} reports that its {name} is {found}, and not {wanted}."
        raise StepFailed(seen.silence or mismatch)
