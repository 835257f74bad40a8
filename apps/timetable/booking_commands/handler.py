"""A booking's command becomes its mappings, its activities, its receipt and its echo, in one transaction."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from apps.core.errors import BridgeError, Paused
from apps.core.models import Flags, Scope
from apps.core.ports import authority
from apps.core.restore_check import after_restore_check
from apps.core.telemetry import metrics
from apps.outbox.capture import Head
from apps.timetable.models import Activity, Origin, ReservationReceipt
from apps.timetable.write.fencing_tokens import stored_owners, take_token
from apps.timetable.write.outcomes import claim_reservation, find_outcome, record_abort, tell_authority
from apps.timetable.write.pipeline import States, Write
from apps.timetable.write.plan import RequestedState, plan_changes
from timetabler_bridge.references import occurrence_owner
from timetabler_bridge.reservations import (
    BOOKING_ORIGIN,
    BookingCommand,
    OccurrenceCommand,
    ReservationOutcome,
    ReservationStatus,
)
from timetabler_bridge.states import Key
from timetabler_bridge.wire import Member


class NotReserved(BridgeError):
    """The ledger has no such reservation for this command."""

    code = "not_reserved"


class EditedInTimetabler(BridgeError):
    """A Timetabler user changed an occurrence after this request was made."""

    code = "edited_in_timetabler"


class ShareKeyDiffers(BridgeError):
    """Only Timetabler sets share keys, and this is not the one that the activity has."""

    code = "share_key_differs"


def apply_command(*, scope: Scope, command: BookingCommand, event_id: str) -> ReservationOutcome:
    """Commit or reject a command. A repeat gets the first receipt, and never a new rejection.

    A pause in reverse delivery, or an authority that does not answer, is raised and decides nothing.
    """
    if existing := find_outcome(scope, command.reservation_id):
        metrics.COMMANDS.labels(scope.key, "repeat").inc()
        return existing
    return after_restore_check(scope, lambda: _decide(scope, command, event_id))


def _decide(scope: Scope, command: BookingCommand, event_id: str) -> ReservationOutcome:
    named = {
        Key("activity", occurrence_owner(command.booking_id, each.day)): each for each in command.occurrences
    }
    reservation = authority().reservation(scope.key, reservation_id=command.reservation_id)
    expected = (BOOKING_ORIGIN, command.fencing_token, sorted(key.id for key in named))
    if reservation is None or (reservation.origin, reservation.fencing_token, reservation.owners) != expected:
        raise NotReserved()
    if reservation.state == "released":  # A restore may have lost that receipt, and its rooms are free again.
        return record_abort(scope, reservation.id, "voided", reservation.reason)
    write = CommandWrite(
        scope=scope,
        origin=Origin.BOOKING,
        request_id=reservation.id,
        causation_id=event_id,
        command=command,
        named=named,
        reservation=reservation,
    )
    try:
        write.commit()
        receipt = ReservationOutcome(reservation.id, "applied", "", write.reserved.source_sequence)
    except Paused:
        raise
    except BridgeError as error:
        receipt = record_abort(scope, reservation.id, "rejected", error.code)
    metrics.COMMANDS.labels(scope.key, receipt.outcome).inc()
    tell_authority(scope, receipt, reservation.fencing_token)
    return receipt


@dataclass(kw_only=True)
class CommandWrite(Write):
    command: BookingCommand
    named: Mapping[Key, OccurrenceCommand]
    reservation: ReservationStatus
    reserved: ReservationReceipt = field(init=False)  # Set by `fence`.

    def admit(self, flags: Flags) -> Collection[Key]:
        # A paused side still applies commands, so that a rollback can drain them.
        if flags.seeded and not flags.reverse_delivery:
            raise Paused()
        return self.named

    def plan(self, heads: Mapping[Key, Head]) -> States:
        """Every occurrence is emitted, changed or not: its echo is what carries the token back."""
        return {key: occurrence.state for key, occurrence in self.named.items()}

    def fence(self, flags: Flags, states: States, members: Sequence[Member]) -> ReservationReceipt:
        self.reserved = claim_reservation(self.scope, self.reservation.id)
        for member in members:
            member.origin, member.booking_version = BOOKING_ORIGIN, self.command.booking_version
        take_token(self.scope, flags, self.reservation, states, members)
        if not self.command.cancels:
            _refuse_blind_edit(self.scope, self.named, members)
        # This refuses a resource that has been deleted or archived.
        plan_changes(self.scope, {key: RequestedState("occurrences", state) for key, state in states.items()})
        return self.reserved


def _refuse_blind_edit(
    scope: Scope, named: Mapping[Key, OccurrenceCommand], members: Sequence[Member]
) -> None:
    owners = stored_owners(scope, members)
    live = Activity.objects.filter(scope=scope, key__in=[key.id for key in named])
    share_keys = dict(live.values_list("key", "share_key"))
    for key, occurrence in named.items():
        if owners[key.id].edited_token > occurrence.seen_token:
            raise EditedInTimetabler()
        if occurrence.state and occurrence.state.share_key != share_keys.get(key.id):
            raise ShareKeyDiffers()
