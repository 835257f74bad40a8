"""How the dates of a notice stand now, and the rooms that could take those which still need one."""

from dataclasses import dataclass, field
from datetime import date, datetime

import msgspec

from apps.booking.aggregate import BookingAggregate, wanted_by
from apps.booking.catalogue.queries import closures_of, floor_plan, heirs_of
from apps.booking.models import Resource
from apps.booking.notices.models import Asker, DateChange, Described, Notice
from apps.booking.obstacles import Enquiry, blocked_resources
from apps.booking.organisers import STANDING
from apps.booking.rooms import MAX_OFFERS, ROOMS, FreeRoom, RoomSearch
from apps.booking.rules.offers import first_allowed
from apps.booking.rules.rulebook import Rulebook
from apps.booking.slots import Margins, Slot
from timetabler_bridge.closures import Closures, Use
from timetabler_bridge.references import LocationRef, occurrence_owner

Kind = Notice.Kind

MAX_DATES_SEARCHED = 25  # As these are booked again, later ones take their turn.


@dataclass
class Prospect:
    """One date. `holds` is what it has now, or will have once its open request is applied."""

    change: DateChange
    holds: Slot | None
    slot: Slot  # What the form for this date opens with.
    margins: Margins
    is_pending: bool
    needs_room: bool
    unavailable: list[str] | None = None  # What it cannot have at its time. None if that was not looked up.
    offers: list[FreeRoom] = field(default_factory=list)
    is_one_room_short: bool = False

    @property
    def event(self) -> Slot:
        return self.margins.event_in(self.slot)


def prospects_of(notice: Notice, now: datetime, *, for_office: bool = False) -> list[Prospect]:
    """The office may book any free room. Others are offered only what the rules allow."""
    if not notice.booking:
        return [Prospect(each, None, each.slot, each.new_margins, False, False) for each in notice.changes]
    aggregate = BookingAggregate(notice.booking)
    expected, pending, prospects = aggregate.expected(), aggregate.pending(), []
    is_unasked = notice.kind in Notice.SETBACKS or notice.asker == Asker.TIMETABLER
    closures = closures_of(notice.scope, floor_plan(notice.scope)) if notice.kind == Kind.CLOSED else None
    given_up = _given_up(notice, aggregate) if is_unasked else set()
    for change in notice.changes:
        day, holds = change.day, expected.get(change.day)
        if holds and closures is not None:
            is_wanted = day not in pending and bool(closures.entered(holds.use))
        elif holds:
            is_wanted = notice.kind == Kind.ROOM_LOST and day not in pending and aggregate.has_lost_room(day)
        else:
            is_wanted = is_unasked and change.after is None and day in aggregate.series.periods
            is_wanted &= day not in given_up and not notice.approval_id
        slot = holds or (aggregate.unheld(day) if is_wanted else change.slot)
        margins, needs_room = aggregate.series.margins_on(day), is_wanted and slot.end > now
        prospects.append(Prospect(change, holds, slot, margins, day in pending, needs_room))
    if searched := [each for each in prospects if each.needs_room][:MAX_DATES_SEARCHED]:
        _search(notice, searched, closures, for_office)
    return prospects


def _given_up(notice: Notice, aggregate: BookingAggregate) -> set[date]:
    """Give the dates that have been cancelled since, with their series or by themselves."""
    days, given_up = {each.day for each in notice.changes}, set[date]()
    for request in aggregate.booking.requests.filter(version__gt=notice.version, outcome__in=STANDING):
        wanted = wanted_by(request)
        if request.action == "cancel":
            given_up |= days
        elif request.action == "cancel_from":
            # It names only the dates that it freed. If there were none, it was meant for these.
            given_up |= {day for day in days if day >= min(wanted, default=day)}
        else:
            given_up |= {day for day, slot in wanted.items() if not slot}
    return given_up


def _search(notice: Notice, prospects: list[Prospect], closures: Closures | None, for_office: bool) -> None:
    scope, search = notice.scope, RoomSearch(notice.scope)
    slots = [each.slot for each in prospects]
    today = heirs_of(scope, {key for slot in slots for key in slot.resources})
    enquiries = [
        Enquiry(
            [slot.period],
            [today.get(key, key) for key in slot.resources],
            occurrence_owner(notice.booking_key, each.change.day),
        )
        for each, slot in zip(prospects, slots, strict=True)
    ]
    stored = Resource.objects.filter(scope=scope, key__in=today.values(), archived=False)
    usable = set(stored.values_list("key", flat=True))
    taken = blocked_resources(scope, search.plan, search.flags.mode, enquiries)
    own_rooms = set(stored.filter(ROOMS).values_list("key", flat=True))
    short = []
    for each, enquiry, blocked in zip(prospects, enquiries, taken, strict=True):
        if closures is not None:
            uses = {key: Use([key], enquiry.periods) for key in enquiry.resources}
            each.unavailable = [key for key, use in uses.items() if closures.entered(use)]
        elif each.holds and each.change.before and each.change.after:
            gone = set(each.change.before.resources).difference(each.change.after.resources)
            each.unavailable = sorted(filter(LocationRef.matches, gone))[:1]
        else:
            each.unavailable = [key for key in enquiry.resources if key in blocked or key not in usable]
        key = each.unavailable[0] if len(each.unavailable) == 1 else ""
        if LocationRef.matches(key) or key in own_rooms:
            each.is_one_room_short = True
            room = Resource(key=key, **msgspec.structs.asdict(notice.described.get(key, Described(""))))
            short.append((each, (room, enquiry)))
    rulebook = Rulebook(scope)
    for (each, _), rooms in zip(short, search.instead_of([lost for _, lost in short]), strict=True):
        if for_office:
            each.offers = [room for room in rooms if room.bookable][:MAX_OFFERS]
        else:
            each.offers = [offer.room for offer in first_allowed(rulebook, rooms, [each.slot.period])]
