"""Rooms as the site offers them: whether this user could book each, and whether it needs approval."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from apps.booking.models import ApprovalRequest, Resource
from apps.booking.obstacles import Enquiry
from apps.booking.rooms import MAX_OFFERS, FreeRoom, RoomSearch
from apps.booking.rules.rulebook import Rulebook
from apps.booking.self_service.links import new_booking_path
from apps.booking.slots import Slot
from apps.core.errors import MirrorOnly, Paused
from apps.core.models import Scope
from timetabler_bridge.states import Period

REFUSALS = {
    MirrorOnly.code: "The room is not open to bookings.",
    Paused.code: "Bookings are paused for now. Try again later.",
}


class Offer(NamedTuple):
    room: FreeRoom
    needs_approval: bool
    refusal: str  # Why it cannot be booked, if it cannot.


def judged(scope: Scope, rooms: Sequence[FreeRoom], periods: Collection[Period]) -> list[Offer]:
    rulings = Rulebook(scope).rulings([room.key for room in rooms], periods)

    def offer(room: FreeRoom) -> Offer:
        breach = rulings[room.key].breach
        refusal = REFUSALS[room.reason] if room.reason else breach.words if breach else ""
        return Offer(room, rulings[room.key].needs_approval, refusal)

    return list(map(offer, rooms))


def offers_instead(scope: Scope, lost: str, slots: Sequence[Slot], *, apart: bool = False) -> list[Offer]:
    """Offer rooms that are free and allowed at all of some times, the most like the one lost first.

    With `apart`, none of them shares any floor with it.
    """
    room = Resource.objects.filter(scope=scope, key=lost).first() or Resource(key=lost)
    enquiry = Enquiry({slot.period for slot in slots}, {key for slot in slots for key in slot.resources})
    search = RoomSearch(scope)
    unwanted = search.plan.overlapping(lost) if apart else set()
    free = [each for each in search.instead_of([(room, enquiry)])[0] if each.key not in unwanted]
    return [each for each in judged(scope, free, enquiry.periods) if not each.refusal][:MAX_OFFERS]


def offers_for_declined(asked: ApprovalRequest) -> list[tuple[Offer, str]] | None:
    """Give each with its form's path, or None unless a new booking was declined and could still be made."""
    scope = asked.scope
    if asked.is_change or asked.state != asked.State.DECLINED or asked.start <= scope.now():
        return None
    offers, period = offers_instead(scope, asked.rooms[0], asked.slots, apart=True), asked.events[0].period
    return [(each, new_booking_path(scope, each.room.key, period, like=asked.pk)) for each in offers]
