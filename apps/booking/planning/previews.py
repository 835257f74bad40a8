"""What a request would do to each date of a booking, from the plan that the write itself would follow."""

from datetime import date
from enum import StrEnum

from msgspec import Struct

from apps.booking.aggregate import BookingAggregate
from apps.booking.bodies import BookingBody, BookingPatch, Cancellation
from apps.booking.bookings import StaleVersion, submission_of
from apps.booking.catalogue.queries import floor_plan
from apps.booking.models import Booking
from apps.booking.organisers import checked_organiser
from apps.booking.planning.blockages import Blockage, blockages
from apps.booking.planning.own_changes import own_fields
from apps.booking.planning.plans import Plan
from apps.booking.slots import Slot
from apps.core.errors import NotFound
from apps.core.models import Scope
from timetabler_bridge.claims import OccupancyRow
from timetabler_bridge.closures import ClosedTime


class Fate(StrEnum):
    NEW = "new"
    MOVED = "moved"  # To another time or other resources.
    CHANGED = "changed"  # Only in its title, or its set-up or clear-down.
    KEPT = "kept"
    OWN_CHANGE = "own_change"  # It keeps what was changed for it alone, and takes the rest.
    STAYS_CANCELLED = "stays_cancelled"
    SKIPPED = "skipped"
    DROPPED = "dropped"


class PlannedDate(Struct):
    """`slot` and `before` have the event's own time. A date that holds nothing goes without `slot`."""

    day: date
    fate: Fate
    slot: Slot
    before: Slot | None
    was: date | None  # The old date that it stands for, when the weekday changes.
    own: list[str]  # Which of `title`, `resources` and `time` it keeps as its own.
    conflicts: list[OccupancyRow]
    closures: list[ClosedTime]

    @property
    def is_blocked(self) -> bool:
        return bool(self.conflicts or self.closures)


def preview_booking(
    *, scope: Scope, key: str, body: BookingBody | BookingPatch | Cancellation
) -> list[PlannedDate]:
    """List a request's dates in order. It writes nothing, and answers in every mode.

    A date that is blocked is described as it was asked for, whether or not the request would skip it.
    """
    booking = Booking.objects.filter(scope=scope, key=key).first() or Booking(scope=scope, key=key)
    if not booking.version and not isinstance(body, BookingBody):
        raise NotFound()
    if body.version != booking.version + 1:
        raise StaleVersion.at(booking)
    if not isinstance(body, Cancellation) and body.organiser:
        checked_organiser(body.organiser)
    aggregate = BookingAggregate(booking)
    plan = submission_of(scope, body).plan(aggregate)
    return _describe(aggregate, plan, blockages(scope, floor_plan(scope), aggregate, plan.wanted))


def _describe(aggregate: BookingAggregate, plan: Plan, blocked: dict[date, Blockage]) -> list[PlannedDate]:
    series, held, dates = plan.series or aggregate.series, aggregate.expected(), []
    final = {**held, **plan.wanted}
    for day in sorted((series.periods.keys() | held.keys()) - set(plan.was.values())):
        source, own = plan.was.get(day, day), []
        old, new = held.get(source), final.get(day)
        before = old and aggregate.series.event(source, old)
        if new:
            slot = series.event(day, new)
            if plan.series and series.rrule and old:
                own = own_fields(new, series.slot(day)) if day in series.periods else ["time"]
            fate = Fate.OWN_CHANGE if own else _fate_of_held(slot, before, is_same=new == old)
        else:
            is_skipped = day in series.skipped and not (old and not plan.series)
            slot = before if before and not is_skipped else series.event(day, series.slot(day))
            fate = Fate.SKIPPED if is_skipped else Fate.DROPPED if old else Fate.STAYS_CANCELLED
        found = blocked.get(day) or Blockage()
        dates.append(
            PlannedDate(day, fate, slot, before, plan.was.get(day), own, found.conflicts, found.closures)
        )
    return dates


def _fate_of_held(slot: Slot, before: Slot | None, *, is_same: bool) -> Fate:
    if before is None:
        return Fate.NEW
    if (slot.period, slot.resources) != (before.period, before.resources):
        return Fate.MOVED
    return Fate.KEPT if is_same else Fate.CHANGED
