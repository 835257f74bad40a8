"""A booking request's trip to Timetabler: opening it with its reservation and command, and closing it."""

import uuid
from collections.abc import Collection

from django.conf import settings
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from apps.adapter.models import Workflow
from apps.booking.models import BookingRequest
from apps.booking.queries import non_exclusive_keys
from apps.booking.standing import Slot, Standing, lock_bookings, wanted_by
from apps.core.db import require_transaction
from apps.core.models import Flags, Scope, Side
from apps.ledger.models import Reservation
from apps.ledger.reservations import reserve
from apps.outbox.capture import capture, lock_aggregates, next_member
from timetabler_bridge.claims import Wish, occurrence_owner
from timetabler_bridge.reservations import BOOKING_ORIGIN, COMMAND_TYPE, BookingCommand, OccurrenceCommand
from timetabler_bridge.states import ActivityState, Key, Period


def open_workflow(scope: Scope, flags: Flags, standing: Standing, request: BookingRequest) -> Workflow:
    """Reserve for a pending request and capture its command, in the transaction that accepts it."""
    require_transaction()
    booking, wanted = standing.booking, wanted_by(request)
    occurrences = [
        OccurrenceCommand(
            day, max(standing.occurrences[day].fencing_token, flags.token_floor), _activity_of(slot)
        )
        for day, slot in sorted(wanted.items())
    ]
    named = {resource for slot in wanted.values() if slot for resource in slot.resources}
    shared = set(non_exclusive_keys(scope).filter(key__in=named))
    reservation = reserve(
        scope=scope,
        key=str(uuid.uuid4()),
        wishes={occurrence_owner(booking.key, each.day): Wish.of(each.state, shared) for each in occurrences},
        origin=Reservation.Origin.BOOKING,
        # A cancellation holds nothing, and its user has stopped waiting. It must arrive, however late.
        lease_seconds=settings.BRIDGE_BOOKING_LEASE_SECONDS if any(wanted.values()) else None,
    )
    command = BookingCommand(
        reservation.key, reservation.fencing_token, booking.key, request.version, occurrences
    )
    key = Key(COMMAND_TYPE, booking.key)
    change_set = capture(
        scope=scope,
        flags=flags,
        members=[next_member(key, lock_aggregates(scope, Side.BOOKING, [key]), command)],
        origin=BOOKING_ORIGIN,
        request_id=reservation.key,
        reservation_id=reservation.key,
    )
    return Workflow.objects.create(scope=scope, request=request, reservation=reservation, command=change_set)


def open_workflows(scope: Scope) -> QuerySet[Workflow]:
    return Workflow.objects.filter(scope=scope, closed_at=None)


def close_workflows(
    scope: Scope, applied_sequence: int, *, reservation_ids: Collection[str] | None = None
) -> None:
    """Close those that were turned down, and those applied at a sequence that the mirror has passed.

    Closing restores and deletes nothing. It only takes the request's pending state off its occurrences.
    """
    due = open_workflows(scope).filter(
        Q(reservation__state=Reservation.State.RELEASED)
        | Q(reservation__source_sequence__lte=applied_sequence)
    )
    if reservation_ids is not None:
        due = due.filter(reservation__key__in=reservation_ids)
    found = list(
        due.values_list(
            "pk", "request", "request__booking__key", "reservation__outcome", "reservation__reason"
        )
    )
    bookings = lock_bookings(scope, {key for _, _, key, _, _ in found})
    for _, request, _, outcome, reason in found:
        BookingRequest.objects.filter(pk=request).update(outcome=outcome, reason=reason)
    open_workflows(scope).filter(pk__in=[pk for pk, *_ in found]).update(closed_at=Now())
    applied = [request for _, request, _, outcome, _ in found if outcome == BookingRequest.Outcome.APPLIED]
    for booking in bookings.values():
        standing = Standing(booking)
        standing.note_applied(applied)
        standing.save()


def _activity_of(slot: Slot | None) -> ActivityState | None:
    if slot is None:
        return None
    keys = [Key(*resource.split(":", 1)) for resource in slot.resources]
    return ActivityState(
        name=slot.title,
        locations=sorted(key.id for key in keys if key.type == "location"),
        staff=sorted(key.id for key in keys if key.type == "staff"),
        share_key=slot.share_key or None,
        occurrences=[Period(slot.start, slot.end)],
    )
