"""Noticing that reverse delivery was turned off on Timetabler alone, which a split site allows."""

from contextlib import suppress

from apps.core.audit import Operator
from apps.core.flags import set_flags
from apps.core.models import Scope, Side
from apps.core.ports import PortRefused, PortUnavailable, timetabler
from apps.cutover.procedures import ProcedureBusy, procedure_lock

NOTICED = Operator("Resource Booking", "Reverse delivery is off on Timetabler")


def follow_timetabler_reverse_delivery(scope: Scope) -> None:
    """Pause bookings of Timetabler's resources if it says that it would park their commands."""

    def is_off() -> bool:
        return not timetabler().status(scope.key).flags["reverse_delivery"]

    with suppress(PortUnavailable, PortRefused, ProcedureBusy):
        if is_off():
            with procedure_lock(scope):
                if is_off():  # A step may have turned it on while we waited for the lock.
                    set_flags(scope=scope, side=Side.BOOKING, by=NOTICED, reverse_delivery=False)
