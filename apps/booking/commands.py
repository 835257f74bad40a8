"""Sending a booking request to Timetabler: its reservation, its command and the workflow that ties them."""

import uuid

from django.conf import settings

from apps.booking.aggregate import BookingAggregate, wanted_by
from apps.booking.catalogue.queries import floor_plan
from apps.booking.models import BookingRequest, Workflow
from apps.booking.slots import Slot
from apps.core.db.rows import insert_row
from apps.core.db.sql import require_transaction
from apps.core.models import Flags, Scope, Side
from apps.ledger.models import Reservation
from apps.ledger.reservations import place_hold
from apps.outbox.capture import capture, lock_aggregates, next_member
from timetabler_bridge.claims import activity_request
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.references import LocationRef, StaffRef, occurrence_owner
from timetabler_bridge.reservations import BOOKING_ORIGIN, COMMAND_TYPE, BookingCommand, OccurrenceCommand
from timetabler_bridge.states import ActivityState, Key


def open_workflow(
    scope: Scope,
    flags: Flags,
    standing: BookingAggregate,
    request: BookingRequest,
    plan: FloorPlan | None = None,
) -> Workflow:
    """Reserve for a pending request and capture its command, in the transaction that accepts it."""
    require_transaction()
    booking, wanted, stored = standing.booking, wanted_by(request), standing.occurrences
    occurrences = [
        OccurrenceCommand(day, max(stored[day].fencing_token, flags.token_floor), activity_of(slot))
        for day, slot in sorted(wanted.items())
    ]
    plan = plan or floor_plan(scope)
    reservation = place_hold(
        scope,
        flags,
        str(uuid.uuid4()),
        {occurrence_owner(booking.key, each.day): activity_request(each.state, plan) for each in occurrences},
        origin=Reservation.Origin.BOOKING,
        # A cancellation holds nothing, and its user has stopped waiting. It must arrive, however late.
        lease_seconds=settings.BRIDGE_BOOKING_LEASE_SECONDS if any(wanted.values()) else None,
    )
    assert reservation, "Its id is new."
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
    workflow = Workflow(scope=scope, request=request, reservation=reservation, command=change_set)
    insert_row(workflow)
    return workflow


def activity_of(slot: Slot | None) -> ActivityState | None:
    if slot is None:
        return None
    return ActivityState(
        name=slot.title,
        locations=sorted(room.id for room in map(LocationRef.parse, slot.resources) if room),
        staff=sorted(person.id for person in map(StaffRef.parse, slot.resources) if person),
        share_key=slot.share_key or None,
        occurrences=[slot.period],
    )
