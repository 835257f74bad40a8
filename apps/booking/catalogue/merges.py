"""Making one of two resources of Resource Booking's own that are really the same."""

from django.db import transaction
from msgspec.structs import replace

from apps.booking.aggregate import BookingAggregate
from apps.booking.catalogue.lookalikes import report_lookalikes
from apps.booking.catalogue.own_resources import (
    changing_catalogue,
    dates_in,
    existing_states,
    state_of_resource,
    store_resources,
)
from apps.booking.catalogue.queries import floor_plan
from apps.booking.local_claims import claim_at_once
from apps.booking.models import Booking, BookingRequest, Resource
from apps.booking.notices.models import Asker, Notice
from apps.booking.notices.outcomes import changes_to
from apps.booking.notices.recording import NewNotices
from apps.booking.slots import Wanted
from apps.booking.storage import lock_bookings
from apps.core.audit import Operator, audit
from apps.core.edits import EditedSince, fingerprint
from apps.core.errors import Invalid
from apps.core.models import Scope, Side
from timetabler_bridge.references import LocalRef
from timetabler_bridge.resource_states import merged, swapped


def merge_resources(*, scope: Scope, dropped: str, kept: str, by: Operator, seen: str | None = None) -> None:
    """Move the bookings of `dropped` to `kept`, which takes its id and name as aliases, and delete it.

    Each booking that is moved uses up a version. A merge that would show a double booking is refused.
    `seen` is the fingerprint that `dropped` must have.
    """
    if dropped == kept:
        raise Invalid("kept", "Choose another one to merge it into")
    old, new = str(LocalRef(dropped)), str(LocalRef(kept))
    with transaction.atomic(), changing_catalogue(scope):
        states = existing_states(scope, [dropped, kept])
        if seen not in (None, fingerprint(states[dropped])):
            raise EditedSince()
        own = Resource.objects.filter(scope=scope, key__startswith=LocalRef.prefix)
        wholes = {
            row.key.removeprefix(LocalRef.prefix): replace(
                state_of_resource(row), parts=swapped(row.parts, dropped, kept)
            )
            for row in own.filter(parts__contains=[dropped]).exclude(key=old)
        }
        store_resources(scope, wholes | {kept: merged(states[kept], kept, states[dropped], dropped)})
        own.filter(key=old).delete()
        plan = floor_plan(scope)
        plan.check({new: "kept"})
        moved = _move_bookings(scope, old, new, by)
        claim_at_once(scope, plan, dates_in(scope, plan.containing(new)))
        audit(scope, Side.BOOKING, "resource.merge", new, by=by, dropped=old, bookings=moved)
        report_lookalikes(scope)


def _move_bookings(scope: Scope, old: str, new: str, by: Operator) -> int:
    dates = dates_in(scope, [old])
    defined = Booking.objects.filter(scope=scope, resources__contains=[old]).values_list("key", flat=True)
    aggregates = BookingAggregate.of_all(lock_bookings(scope, {*dates, *defined}).values())
    notices = NewNotices(scope)
    for aggregate in aggregates:
        booking, series = aggregate.booking, aggregate.series
        wanted: Wanted = {
            day: slot and replace(slot, resources=swapped(slot.resources, old, new))
            for day, slot in dates.get(booking.key, {}).items()
        }
        series = replace(series, resources=swapped(series.resources, old, new))
        changes = changes_to(aggregate, wanted)
        aggregate.record(BookingRequest.MERGE, BookingRequest.Outcome.APPLIED, wanted, series=series)
        for day, slot in wanted.items():
            aggregate.acknowledge(day, slot)
        # It is the same room to the organiser, but another system knows it by its id.
        notices.add(aggregate, booking.version, Notice.Kind.MOVED, Asker.OFFICE, changes, for_organiser=False)
        audit(scope, Side.BOOKING, "booking.merge", booking.key, by=by, version=booking.version)
    BookingAggregate.save_all(aggregates)
    notices.save()
    return len(aggregates)
