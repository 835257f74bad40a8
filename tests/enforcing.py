"""A scope that enforces, with both sides in this process and the messages carried by hand."""

from apps.benchmarks import tools
from apps.core.models import Side
from apps.timetable.booking_commands.consumer import receive_commands
from apps.timetable.models import ReservationReceipt
from tests.support import change_sets, deliver, record


def enforce(scope):
    """Take a scope that has no activities yet straight to enforcing, with every resource open."""
    deliver(scope)
    tools.enforce(scope)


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
