"""How the dates of a notice stand now, and the rooms that could take those which still need one."""

from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from apps.booking.aggregate import BookingAggregate
from apps.booking.catalogue.queries import current_keys
from apps.booking.models import Resource
from apps.booking.notices.models import DateChange, Described, Notice
from apps.booking.obstacles import Enquiry, blocked_resources
from apps.booking.rooms import MAX_OFFERS, FreeRoom, RoomSearch
from apps.booking.slots import Slot
from timetabler_bridge.references import LocationRef, occurrence_owner

MAX_DATES_SEARCHED = 25  # As these are booked again, later ones take their turn.


@dataclass
class Prospect:
    """One date. `holds` is what it has now, or will have once its open request is applied."""

    change: DateChange
    holds: Slot | None
    slot: Slot  # What the form for this date opens with.
    is_pending: bool
    needs_room: bool
    unavailable: list[str] | None = None  # What it cannot have at its time. None if that was not looked up.
    offers: list[FreeRoom] = field(default_factory=list)

    @property
    def is_one_room_short(self) -> bool:
        return len(self.unavailable or ()) == 1 and all(map(LocationRef.matches, self.unavailable or ()))


def prospects_of(notice: Notice, now: datetime) -> list[Prospect]:
    aggregate = BookingAggregate(notice.booking)
    expected, pending, prospects = aggregate.expected(), aggregate.pending(), []
    for change in notice.changes:
        day, holds = change.day, expected.get(change.day)
        if holds:
            is_lost = day not in pending and aggregate.has_lost_room(day)
            is_wanted = is_lost and notice.kind == Notice.Kind.ROOM_LOST
        else:
            is_wanted = change.after is None and day in aggregate.series.periods
        slot = holds or (aggregate.unheld(day) if is_wanted else change.before)
        needs_room = is_wanted and slot.end > now
        prospects.append(Prospect(change, holds, slot, day in pending, needs_room))
    if searched := [each for each in prospects if each.needs_room][:MAX_DATES_SEARCHED]:
        _search(notice, searched)
    return prospects


def _search(notice: Notice, prospects: list[Prospect]) -> None:
    scope, search = notice.scope, RoomSearch(notice.scope)
    slots = [each.slot for each in prospects]
    today = {key: current_keys(scope, [key])[0] for key in {key for slot in slots for key in slot.resources}}
    enquiries = [
        Enquiry(
            [slot.period],
            [today[key] for key in slot.resources],
            occurrence_owner(notice.booking.key, each.change.day),
        )
        for each, slot in zip(prospects, slots, strict=True)
    ]
    stored = Resource.objects.filter(scope=scope, key__in=today.values(), archived=False)
    usable = set(stored.values_list("key", flat=True))
    taken = blocked_resources(scope, search.plan, search.flags.mode, enquiries)
    short = []
    for each, enquiry, blocked in zip(prospects, enquiries, taken, strict=True):
        if each.holds and each.change.after:
            gone = set(each.change.before.resources).difference(each.change.after.resources)
            each.unavailable = sorted(filter(LocationRef.matches, gone))[:1]
        else:
            each.unavailable = [key for key in enquiry.resources if key in blocked or key not in usable]
        if each.is_one_room_short:
            key = each.unavailable[0]
            room = Resource(key=key, **msgspec.structs.asdict(notice.described.get(key, Described(""))))
            short.append((each, (room, enquiry)))
    for (each, _), rooms in zip(short, search.instead_of([lost for _, lost in short]), strict=True):
        each.offers = [room for room in rooms if room.bookable][:MAX_OFFERS]
