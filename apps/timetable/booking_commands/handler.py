"""Deciding a batch of bookings' commands, with one look at the ledger before and one report to it after."""

from collections.abc import Iterator, Sequence

from apps.core.errors import BridgeError, NotFound, Paused
from apps.core.models import Scope
from apps.core.ports import PortRefused, authority
from apps.core.restore_check import after_restore_check
from apps.core.telemetry import metrics
from apps.core.telemetry.correlation import correlated, current_correlation_id
from apps.timetable.booking_commands.write import Arrival, CommandsWrite, ReservedCommand
from apps.timetable.write.outcomes import find_outcomes, record_abort, tell_authority_of_all
from timetabler_bridge.reservations import (
    BOOKING_ORIGIN,
    BookingCommand,
    Conclusion,
    ReservationOutcome,
    ReservationStatus,
)
from timetabler_bridge.states import Key

# Other writers of the scope wait for a transaction's commit, so it is kept short.
TRANSACTION_COMMANDS = 50
TRANSACTION_OCCURRENCES = 500

Outcomes = dict[str, ReservationOutcome]


class NotReserved(BridgeError):
    """The ledger has no such reservation for this command."""

    code = "not_reserved"


def apply_command(*, scope: Scope, command: BookingCommand, event_id: str) -> ReservationOutcome:
    return apply_commands(scope, [Arrival(command, event_id, current_correlation_id())])[0]


def apply_commands(scope: Scope, arrivals: Sequence[Arrival]) -> list[ReservationOutcome]:
    """Commit or reject each command, in order. A repeat gets the first receipt, and never a new rejection.

    A pause in reverse delivery, an authority that does not answer, or a command that was never reserved is
    raised, and decides nothing more.
    """
    ids = [each.command.reservation_id for each in arrivals]
    outcomes = find_outcomes(scope, ids)
    undecided: dict[str, Arrival] = {}
    for id, arrival in zip(ids, arrivals, strict=True):
        if id in outcomes or undecided.setdefault(id, arrival) is not arrival:
            metrics.COMMANDS.labels(scope.key, "repeat").inc()
    if undecided:
        after_restore_check(scope, lambda: _decide(scope, list(undecided.values()), outcomes))
    return [outcomes[id] for id in ids]


def _decide(scope: Scope, arrivals: Sequence[Arrival], outcomes: Outcomes) -> None:
    commands = _with_reservations(
        scope, [each for each in arrivals if each.command.reservation_id not in outcomes]
    )
    held = [each for each in commands if each.reservation.state != "released"]
    for each in commands:
        if each.reservation.state == "released":  # A restore may have lost that receipt. Its rooms are free.
            outcomes[each.reservation.id] = _abort(scope, each, "voided", each.reservation.reason)
    try:
        for together in _transactions(held):
            _commit(scope, together, outcomes)
    finally:
        decided = [each.reservation for each in held if each.reservation.id in outcomes]
        for reservation in decided:
            metrics.COMMANDS.labels(scope.key, outcomes[reservation.id].outcome).inc()
        tell_authority_of_all(scope, [Conclusion(outcomes[each.id], each.fencing_token) for each in decided])


def _with_reservations(scope: Scope, arrivals: Sequence[Arrival]) -> list[ReservedCommand]:
    found = {each.id: each for each in _look_up(scope, [each.command.reservation_id for each in arrivals])}
    commands = []
    for arrival in arrivals:
        if (reservation := found.get(arrival.command.reservation_id)) is None:
            raise NotReserved()
        commands.append(ReservedCommand(arrival, reservation))
        expected = (
            BOOKING_ORIGIN,
            arrival.command.fencing_token,
            sorted(key.id for key in commands[-1].named),
        )
        if (reservation.origin, reservation.fencing_token, reservation.owners) != expected:
            raise NotReserved()
    return commands


def _look_up(scope: Scope, ids: list[str]) -> list[ReservationStatus]:
    try:
        return authority().reservations(scope.key, reservation_ids=ids)
    except PortRefused as refusal:
        if refusal.code != NotFound.code:
            raise
    # A Resource Booking of an earlier release answers for one at a time.
    return list(filter(None, (authority().reservation(scope.key, reservation_id=id) for id in ids)))


def _transactions(commands: Sequence[ReservedCommand]) -> Iterator[list[ReservedCommand]]:
    """Group neighbours that share no occurrence, so that none is judged on what another leaves."""
    together: list[ReservedCommand] = []
    keys: set[Key] = set()
    for each in commands:
        is_full = (
            len(together) == TRANSACTION_COMMANDS or len(keys) + len(each.named) > TRANSACTION_OCCURRENCES
        )
        if together and (is_full or not keys.isdisjoint(each.named)):
            yield together
            together, keys = [], set()
        together.append(each)
        keys.update(each.named)
    if together:
        yield together


def _commit(scope: Scope, commands: Sequence[ReservedCommand], outcomes: Outcomes) -> None:
    """Commit commands together. If that is refused, halving them leads to the ones that are at fault."""
    write = CommandsWrite(scope=scope, commands=commands)
    try:
        write.commit()
    except Paused:
        raise
    except BridgeError as error:
        if len(commands) == 1:
            outcomes[commands[0].reservation.id] = _abort(scope, commands[0], "rejected", error.code)
        else:
            _commit(scope, commands[: len(commands) // 2], outcomes)
            _commit(scope, commands[len(commands) // 2 :], outcomes)
    else:
        outcomes |= {id: ReservationOutcome(id, "applied", "", at) for id, at in write.sequences.items()}


def _abort(scope: Scope, command: ReservedCommand, outcome: str, reason: str) -> ReservationOutcome:
    with correlated(command.arrival.correlation_id):
        return record_abort(scope, command.reservation.id, outcome, reason)
