"""A scope that enforces, with both sides in this process and the messages carried by hand."""

from apps.booking.models import Opening
from apps.core.flags import set_flags, set_mode, set_token_floor
from apps.core.models import Mode, Side
from apps.ledger.reservations import next_token
from apps.timetable.commands.receiving import receive_commands
from apps.timetable.models import ReservationReceipt
from tests.support import OPERATOR, change_sets, deliver, record


def enforce(scope):
    """Take a scope that has no activities yet straight to enforcing, with every resource open."""
    deliver(scope)
    token = next_token()
    for side in Side.values:
        set_mode(scope=scope, side=side, mode=Mode.PAUSED, by=OPERATOR)
        set_token_floor(scope=scope, side=side, token=token, by=OPERATOR)
        set_mode(scope=scope, side=side, mode=Mode.ENFORCING, by=OPERATOR)
        set_flags(scope=scope, side=side, by=OPERATOR, reverse_delivery=True)
    Opening.objects.create(scope=scope, pattern="*")


def commands(scope):
    return change_sets(scope, Side.BOOKING)


def send(scope, *chosen):
    """Hand Timetabler the given commands, or all that are still open, as the publisher and Kafka would."""
    waiting = chosen or commands(scope).exclude(request_id__in=_decided(scope))
    receive_commands([record(scope.key, command.payload) for command in waiting])


def pump(scope):
    """Carry every command to Timetabler, and every change set back."""
    send(scope)
    deliver(scope)


def _decided(scope):
    return ReservationReceipt.objects.filter(scope=scope).values("reservation_id")
