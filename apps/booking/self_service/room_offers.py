"""The other rooms that the site offers to somebody who cannot have the one that they wanted."""

from collections.abc import Sequence

from apps.booking.models import ApprovalRequest, Resource
from apps.booking.obstacles import Enquiry
from apps.booking.rooms import RoomSearch
from apps.booking.rules.offers import Offer, first_allowed
from apps.booking.rules.rulebook import Rulebook
from apps.booking.self_service.links import new_booking_path
from apps.booking.slots import Slot
from apps.core.models import Scope


def offers_instead(scope: Scope, lost: str, slots: Sequence[Slot], *, apart: bool = False) -> list[Offer]:
    """Offer rooms that are free and allowed at all of some times, the most like the one lost first.

    With `apart`, none of them shares any floor with it.
    """
    room = Resource.objects.filter(scope=scope, key=lost).first() or Resource(key=lost)
    enquiry = Enquiry({slot.period for slot in slots}, {key for slot in slots for key in slot.resources})
    search = RoomSearch(scope)
    unwanted = search.plan.overlapping(lost) if apart else set()
    free = [each for each in search.instead_of([(room, enquiry)])[0] if each.key not in unwanted]
    return first_allowed(Rulebook(scope), free, enquiry.periods)


def offers_for_declined(asked: ApprovalRequest) -> list[tuple[Offer, str]] | None:
    """Give each with its form's path, or None unless a new booking was declined and could still be made."""
    scope = asked.scope
    if asked.is_change or asked.state != asked.State.DECLINED or asked.start <= scope.now():
        return None
    offers, period = offers_instead(scope, asked.rooms[0], asked.slots, apart=True), asked.events[0].period
    return [(each, new_booking_path(scope, each.room.key, period, like=asked.pk)) for each in offers]
