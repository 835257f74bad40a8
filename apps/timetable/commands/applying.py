"""A booking's command becomes its mappings, its activities, its receipt and its echo, in one transaction."""

from collections.abc import Mapping, Sequence

from django.db import transaction

from apps.core import metrics
from apps.core.errors import BridgeError, Paused
from apps.core.flags import lock_flags
from apps.core.models import Scope, Side
from apps.core.ports import authority
from apps.outbox.capture import capture, lock_aggregates, next_member
from apps.timetable.fencing import stored_owners, take_token
from apps.timetable.models import Activity, Origin
from apps.timetable.planning import Wanted, plan_changes
from apps.timetable.storage import store_states
from apps.timetable.verdicts import claim_reservation, find_verdict, forbid, record_sequence, tell_authority
from timetabler_bridge.claims import occurrence_owner
from timetabler_bridge.reservations import (
    BOOKING_ORIGIN,
    BookingCommand,
    OccurrenceCommand,
    ReservationStatus,
    Verdict,
)
from timetabler_bridge.states import Key
from timetabler_bridge.wire import Member


class NotReserved(BridgeError):
    """The authority made no such reservation for this command."""

    code = "not_reserved"


class EditedInTimetabler(BridgeError):
    """A Timetabler user changed an occurrence after this request was made."""

    code = "edited_in_timetabler"


class ShareKeyDiffers(BridgeError):
    """Only Timetabler sets share keys, and this is not the one that the activity has."""

    code = "share_key_differs"


def apply_command(*, scope: Scope, command: BookingCommand, event_id: str) -> Verdict:
    """Commit or reject a command. A repeat gets the receipt that stands, and never a new rejection.

    A pause in ingress, or an authority that does not answer, is raised and decides nothing.
    """
    if standing := find_verdict(scope, command.reservation_id):
        metrics.COMMANDS.labels(scope.key, "repeat").inc()
        return standing
    named = {
        Key("activity", occurrence_owner(command.booking_id, each.day)): each for each in command.occurrences
    }
    reservation = authority().reservation(scope.key, reservation_id=command.reservation_id)
    expected = (BOOKING_ORIGIN, command.fencing_token, sorted(key.id for key in named))
    if reservation is None or (reservation.origin, reservation.fencing_token, reservation.owners) != expected:
        raise NotReserved()
    try:
        verdict = _commit(scope, command, named, reservation, event_id)
    except Paused:
        raise
    except BridgeError as error:
        verdict = forbid(scope, reservation.id, "rejected", error.code)
    metrics.COMMANDS.labels(scope.key, verdict.outcome).inc()
    tell_authority(scope, verdict, reservation.fencing_token)
    return verdict


def _commit(
    scope: Scope,
    command: BookingCommand,
    named: Mapping[Key, OccurrenceCommand],
    reservation: ReservationStatus,
    event_id: str,
) -> Verdict:
    states = {key: occurrence.state for key, occurrence in named.items()}
    with transaction.atomic(durable=True):
        # A paused side still applies commands, so that a rollback can drain them.
        flags = lock_flags(scope, Side.TIMETABLER)
        if flags.seeded and not flags.reverse_delivery:
            raise Paused()
        heads = lock_aggregates(scope, Side.TIMETABLER, named)
        receipt = claim_reservation(scope, reservation.id)
        # Every occurrence is emitted, changed or not: its echo is what carries the token back.
        members = [next_member(key, heads, state) for key, state in states.items()]
        for member in members:
            member.origin, member.booking_version = BOOKING_ORIGIN, command.booking_version
        take_token(scope, flags, reservation, states, members)
        if not command.cancels:
            _refuse_blind_edit(scope, named, members)
        store_states(scope, plan_changes(scope, {key: Wanted("occurrences", s) for key, s in states.items()}))
        echo = capture(
            scope=scope,
            flags=flags,
            members=members,
            origin=Origin.BOOKING,
            request_id=reservation.id,
            causation_id=event_id,
            reservation_id=reservation.id,
        )
        record_sequence(receipt, echo.sequence)
    return Verdict(reservation.id, "applied", "", echo.sequence)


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
