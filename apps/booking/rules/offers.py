"""Free rooms as a self-service user is offered them, on the site or in mail."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from apps.booking.rooms import MAX_OFFERS, FreeRoom
from apps.booking.rules.rulebook import Rulebook
from apps.core.errors import MirrorOnly, Paused
from timetabler_bridge.states import Period

REFUSALS = {
    MirrorOnly.code: "The room is not open to bookings.",
    Paused.code: "Bookings are paused for now. Try again later.",
}


class Offer(NamedTuple):
    room: FreeRoom
    needs_approval: bool
    refusal: str  # Why it cannot be booked, if it cannot.


def judged(rulebook: Rulebook, rooms: Sequence[FreeRoom], periods: Collection[Period]) -> list[Offer]:
    rulings = rulebook.rulings([room.key for room in rooms], periods)

    def offer(room: FreeRoom) -> Offer:
        breach = rulings[room.key].breach
        refusal = REFUSALS[room.reason] if room.reason else breach.words if breach else ""
        return Offer(room, rulings[room.key].needs_approval, refusal)

    return list(map(offer, rooms))


def first_allowed(rulebook: Rulebook, rooms: Sequence[FreeRoom], periods: Collection[Period]) -> list[Offer]:
    """Keep the first few that can be booked at these times. They may still need approval."""
    return [each for each in judged(rulebook, rooms, periods) if not each.refusal][:MAX_OFFERS]
