"""Some bookings' commands become their mappings, activities, receipts and echoes, in one transaction."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from apps.core.errors import BridgeError, Paused
from apps.core.models import Flags
from apps.core.telemetry import tracing
from apps.core.telemetry.correlation import correlated
from apps.outbox.capture import Head
from apps.timetable.models import Origin, Owner
from apps.timetable.storage import load_states
from apps.timetable.write.closed_time import refuse_closed_time
from apps.timetable.write.fencing_tokens import take_tokens
from apps.timetable.write.outcomes import claim_reservations, record_sequences
from apps.timetable.write.pipeline import States, Write
from apps.timetable.write.plan import RequestedState, plan_changes
from timetabler_bridge.references import occurrence_owner
from timetabler_bridge.reservations import (
    BOOKING_ORIGIN,
    BookingCommand,
    OccurrenceCommand,
    ReservationStatus,
)
from timetabler_bridge.states import Key
from timetabler_bridge.wire import Member


class EditedInTimetabler(BridgeError):
    """A Timetabler user changed an occurrence after this request was made."""

    code = "edited_in_timetabler"


class ShareKeyDiffers(BridgeError):
    """Only Timetabler sets share keys, and this is not the one that the activity has."""

    code = "share_key_differs"


class Arrival(NamedTuple):
    """A command, with the ids of the record that brought it."""

    command: BookingCommand
    event_id: str
    correlation_id: str
    trace_parent: str = ""


class ReservedCommand:
    def __init__(self, arrival: Arrival, reservation: ReservationStatus) -> None:
        self.arrival, self.reservation, command = arrival, reservation, arrival.command
        self.named = {
            Key("activity", occurrence_owner(command.booking_id, each.day)): each
            for each in command.occurrences
        }


@dataclass(kw_only=True)
class CommandsWrite(Write):
    """The commands share no occurrence. Each gets a change set of its own, and one refusal undoes all."""

    commands: Sequence[ReservedCommand]
    origin: str = Origin.BOOKING
    sequences: dict[str, int | None] = field(default_factory=dict)  # By reservation.

    def admit(self, flags: Flags) -> Collection[Key]:
        # A paused side still applies commands, so that a rollback can drain them.
        if flags.seeded and not flags.reverse_delivery:
            raise Paused()
        return [key for each in self.commands for key in each.named]

    def plan(self, heads: Mapping[Key, Head]) -> States:
        """Every occurrence is emitted, changed or not: its echo is what carries the token back."""
        return {key: occurrence.state for each in self.commands for key, occurrence in each.named.items()}

    def fence(self, flags: Flags, states: States, members: Mapping[Key, Member]) -> None:
        claim_reservations(
            self.scope, {each.reservation.id: each.arrival.correlation_id for each in self.commands}
        )
        parts, placed = [], {}
        for each in self.commands:
            own = [members[key] for key in each.named]
            for member in own:
                member.origin, member.booking_version = BOOKING_ORIGIN, each.arrival.command.booking_version
            parts.append((each.reservation, own))
            if not each.arrival.command.cancels:
                placed.update(each.named)
        self._refuse_blind_edits(placed, take_tokens(self.scope, flags, states, parts))
        # This refuses a resource that has been deleted or archived.
        plan_changes(self.scope, {key: RequestedState("occurrences", state) for key, state in states.items()})
        refuse_closed_time(self.scope, states)

    def record(self, flags: Flags, members: Mapping[Key, Member]) -> None:
        for each in self.commands:
            id, arrival = each.reservation.id, each.arrival
            with (
                correlated(arrival.correlation_id),
                tracing.span("command.apply", parent=arrival.trace_parent),
            ):
                own = [members[key] for key in each.named]
                ids = {"request_id": id, "reservation_id": id, "causation_id": arrival.event_id}
                self.sequences[id] = self.capture(flags, own, **ids)
        record_sequences(self.scope, self.sequences)

    def _refuse_blind_edits(
        self, placed: Mapping[Key, OccurrenceCommand], owners: Mapping[str, Owner]
    ) -> None:
        live = load_states(self.scope, placed)
        for key, occurrence in placed.items():
            if owners[key.id].edited_token > occurrence.seen_token:
                raise EditedInTimetabler()
            if occurrence.state and occurrence.state.share_key != getattr(live.get(key), "share_key", None):
                raise ShareKeyDiffers()
