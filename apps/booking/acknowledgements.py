"""Updating a booking's dates from the change sets that carry their activities. This sends no command."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import groupby

from msgspec.structs import replace

from apps.booking.aggregate import ROOM_LOST, BookingAggregate
from apps.booking.catalogue.queries import current_keys
from apps.booking.models import BookingRequest, Resource
from apps.booking.notices.models import Asker, Notice
from apps.booking.notices.stream import StreamNotices, rooms_in
from apps.booking.slots import Series, Slot, Wanted
from apps.booking.storage import lock_bookings
from apps.core.audit import Operator, audit
from apps.core.models import Scope, Side
from timetabler_bridge.references import occurrence_of
from timetabler_bridge.reservations import BOOKING_ORIGIN
from timetabler_bridge.states import ActivityState
from timetabler_bridge.wire import Member, state_of

TIMETABLER = Operator("Timetabler", "Edited in Timetabler")


def acknowledge(
    scope: Scope, history: Iterable[tuple[int, Member]], deleted: Sequence[Resource] = ()
) -> None:
    """Move occurrences to their members' states, in order. Each edit made in Timetabler uses up a version.

    `deleted` are the resources that the same members removed.
    """
    by_booking: dict[str, list[tuple[int, date, Member]]] = defaultdict(list)
    for sequence, member in history:
        if member.aggregate_type == "activity" and (found := occurrence_of(member.aggregate_id)):
            by_booking[found[0]].append((sequence, found[1], member))
    aggregates = BookingAggregate.of_all(
        each for each in lock_bookings(scope, by_booking).values() if each.shared
    )
    notices = StreamNotices(scope, aggregates)
    for aggregate in aggregates:
        booking, key = aggregate.booking, aggregate.booking.key
        for sequence, members in groupby(by_booking[key], key=lambda entry: entry[0]):
            edits: dict[date, tuple[Slot | None, Slot | None]] = {}
            for _, day, member in members:
                _catch_up(aggregate, day, member)
                before, after, kind = aggregate.acknowledged(day), slot_of(member), None
                if member.origin == BOOKING_ORIGIN:
                    notices.note_echo(aggregate, day, after, member.booking_version or 0)
                elif before != after:
                    edits[day] = (before, after)
                    kind = notices.note_edit(aggregate, day, after, member.displaced_by or "")
                _move(aggregate, day, member, after, loses_room=kind == Notice.Kind.ROOM_LOST)
            if edits:
                _record_edit(scope, aggregate, edits)
                details = {"version": booking.version, "sequence": sequence}
                audit(scope, Side.BOOKING, "booking.edit", key, by=TIMETABLER, **details)
            notices.end_change_set(aggregate)
    BookingAggregate.save_all(aggregates)
    notices.save(deleted)


def slot_of(member: Member) -> Slot | None:
    state = state_of(member)
    if not isinstance(state, ActivityState) or not state.occurrences:
        return None
    period, resources = state.occurrences[0], sorted(map(str, state.resources))
    return Slot(state.name, resources, period.start, period.end, state.share_key or "")


def _catch_up(aggregate: BookingAggregate, day: date, member: Member) -> None:
    """A snapshot may pass over the echo that gave a date its room. If it was displaced, it did hold one."""
    if not member.displaced_by or aggregate.acknowledged(day):
        return
    asked = [slot for request in aggregate.open if (slot := request.wanted.get(day))]
    if asked and (member.fencing_token or 0) > aggregate.occurrences[day].fencing_token:
        aggregate.acknowledge(day, asked[-1])


def _move(
    aggregate: BookingAggregate, day: date, member: Member, after: Slot | None, *, loses_room: bool
) -> None:
    """A date shows that it lost a room until it gets another, or its own user settles for what is left."""
    if after and aggregate.has_lost_room(day) and (before := aggregate.acknowledged(day)):
        is_settled = member.origin == BOOKING_ORIGIN and rooms_in(after)
        loses_room |= rooms_in(after) <= rooms_in(before) and not is_settled
    has_held = (
        day in aggregate.occurrences and aggregate.occurrences[day].start
    )  # A restore may have lost it.
    taken_by = member.displaced_by if member.displaced_by and has_held else ""
    aggregate.acknowledge(day, after, member.fencing_token or 0, taken_by=taken_by)
    if loses_room:
        aggregate.occurrences[day].reason = ROOM_LOST


def _record_edit(
    scope: Scope, aggregate: BookingAggregate, edits: dict[date, tuple[Slot | None, Slot | None]]
) -> None:
    moved = any(before and after and before.resources != after.resources for before, after in edits.values())
    series = _after_merges(scope, aggregate.series) if moved and not aggregate.open else None
    # What an open request defines must not last through this edit, since the edit may well turn it down.
    is_plain_single = not (aggregate.series.rrule or aggregate.being_redefined())
    for day, (_, slot) in edits.items():
        if slot and is_plain_single and day in aggregate.series.periods:
            series = aggregate.series.as_single(day, slot)
    # Only a deletion or a revival bears on which dates stay cancelled. A move must not outrank a
    # cancellation of ours that was asked for before it and is applied after it.
    flips: Wanted = {day: after for day, (before, after) in edits.items() if not (before and after)}
    outcome = BookingRequest.Outcome.APPLIED
    aggregate.record(
        BookingRequest.TIMETABLER_EDIT,
        outcome,
        flips,
        series=series,
        by_date=bool(flips),
        asker=Asker.TIMETABLER,
    )


def _after_merges(scope: Scope, series: Series) -> Series | None:
    """Give a definition in which each resource that has been merged into another is that one, if any has."""
    current = current_keys(scope, series.resources)
    return replace(series, resources=current) if current != series.resources else None
