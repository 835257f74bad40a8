"""Making, changing and cancelling bookings. Each request is one transaction, and uses up one version."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from typing import Annotated, NamedTuple

from django.db import transaction
from msgspec import Meta

from apps.booking.admission import bulkheads, require_room_in_backlog
from apps.booking.aggregate import BookingAggregate, resources_in
from apps.booking.catalogue.queries import closures_of, current_keys, floor_plan
from apps.booking.commands import open_workflow
from apps.booking.conflicts import counting_conflicts
from apps.booking.local_claims import claim_at_once
from apps.booking.models import Booking, BookingRequest
from apps.booking.offers import BookingClosed, asking_for
from apps.booking.queries import archived_flags, unopened_resources
from apps.booking.recurrence import expand_series
from apps.booking.slots import Series, Slot, Wanted
from apps.booking.storage import cancelled_dates, lock_booking
from apps.core.audit import Operator, audit
from apps.core.errors import BridgeError, Invalid, MirrorOnly, NotFound, Paused, or_not_found
from apps.core.flags import lock_flags
from apps.core.models import Flags, Scope, Side
from apps.core.restore_check import after_restore_check
from apps.core.stale_claims import past_stale_claims
from apps.ledger.reservations import require_enforcing
from timetabler_bridge.changes import Moment
from timetabler_bridge.claims import ResourceKey
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.parsers import parse_moment, parse_period
from timetabler_bridge.references import LocalRef
from timetabler_bridge.reservations import BOOKING_ORIGIN
from timetabler_bridge.states import TEXT_PATTERN, Name, Strict
from timetabler_bridge.wire import digest

Outcome = BookingRequest.Outcome
Version = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Resources = Annotated[list[ResourceKey], Meta(min_length=1, max_length=20)]

MAX_TIMETABLED_ID = 180  # With its prefix and a date, it must fit in an activity's id.


class BookingBody(Strict):
    """Version 1 creates a booking, and each change names the next."""

    version: Version
    title: Name
    resources: Resources
    start: Moment
    end: Moment
    rrule: Annotated[str, Meta(max_length=200, pattern=TEXT_PATTERN)] | None = None


class OccurrenceBody(Strict):
    """Changes one date, or brings it back. What is left out stays as it is."""

    version: Version
    title: Name | None = None
    resources: Resources | None = None
    start: Moment | None = None
    end: Moment | None = None


class MixedResources(BridgeError):
    """A booking uses only Timetabler's resources or only Resource Booking's own, for life."""

    code = "mixed_resources"


class StaleVersion(BridgeError):
    """A request must name the booking's next version."""

    code = "stale_version"


class Plan(NamedTuple):
    action: str
    wanted: Wanted
    series: Series | None = None
    by_date: bool = False


def place_booking(*, scope: Scope, key: str, body: BookingBody, by: Operator) -> Booking:
    """Create, replace or reactivate a booking. Dates that were cancelled one by one stay cancelled."""
    first = parse_period(body.start, body.end, scope.zone)
    periods = expand_series(first, body.rrule or "", scope.zone, written=parse_moment(body.start, "start"))
    series = Series(body.title, sorted(body.resources), first.start, first.end, body.rrule or "", periods)

    def plan(aggregate: BookingAggregate) -> Plan:
        booking = aggregate.booking
        _check_resources(scope, aggregate, body.resources)
        cancelled = cancelled_dates(booking) if booking.version else set()
        # With nothing else left to hold, the request can only mean to bring those dates back.
        revives = periods.keys() <= cancelled
        wanted: Wanted = dict.fromkeys(aggregate.possibly_held() - periods.keys())
        wanted |= {day: series.slot(day) for day in periods if revives or day not in cancelled}
        action = "change" if aggregate.expected() else "reactivate" if booking.version else "create"
        return Plan(action, wanted, series, by_date=revives)

    content = [body.title, series.resources, first, series.rrule]
    return _submit(scope, key, body.version, content, plan, by, creates=True)


def cancel_booking(*, scope: Scope, key: str, version: int, by: Operator) -> Booking:
    """Free all that a booking holds. A later version can bring it back."""

    def plan(aggregate: BookingAggregate) -> Plan:
        return Plan("cancel", dict.fromkeys(aggregate.possibly_held()))

    return _submit(scope, key, version, "cancel", plan, by)


def place_occurrence(*, scope: Scope, key: str, day: date, body: OccurrenceBody, by: Operator) -> Booking:
    """Change one date of a booking, or bring it back."""
    if (body.start is None) != (body.end is None):
        raise Invalid("start" if body.start is None else "end", "Give both start and end, or neither")
    period = None if body.start is None else parse_period(body.start, body.end or "", scope.zone)

    def plan(aggregate: BookingAggregate) -> Plan:
        _check_day(aggregate, day)
        live = aggregate.expected().get(day)
        base = live or aggregate.series.slot(day)
        resources = body.resources or (live.resources if live else current_keys(scope, base.resources))
        times = period or base
        _check_resources(scope, aggregate, resources)
        slot = Slot(body.title or base.title, sorted(resources), times.start, times.end)
        return Plan("change_date" if live else "reactivate_date", {day: slot}, by_date=True)

    return _submit(scope, key, body.version, [day, body], plan, by)


def cancel_occurrence(*, scope: Scope, key: str, day: date, version: int, by: Operator) -> Booking:
    """Cancel one date. It stays cancelled, and is no conflict, when its series is changed."""

    def plan(aggregate: BookingAggregate) -> Plan:
        _check_day(aggregate, day)
        return Plan("cancel_date", {day: None}, by_date=True)

    return _submit(scope, key, version, ["cancel", day], plan, by)


def _submit(
    scope: Scope,
    key: str,
    version: int,
    content: object,
    make_plan: Callable[[BookingAggregate], Plan],
    by: Operator,
    *,
    creates: bool = False,
) -> Booking:
    """Take a request: its version, claims, audit row and any command commit together, or not at all."""
    take = partial(_take, scope, key, version, digest(content), make_plan, by, creates)
    with bulkheads[scope.pk].admitting():
        return after_restore_check(scope, lambda: past_stale_claims(scope, take))


def _take(
    scope: Scope,
    key: str,
    version: int,
    request_hash: str,
    make_plan: Callable[[BookingAggregate], Plan],
    by: Operator,
    creates: bool,
) -> Booking:
    with transaction.atomic(durable=True):
        flags = lock_flags(scope, Side.BOOKING)
        booking = or_not_found(lock_booking(scope, key, create=creates))
        if _is_repeat(booking, version, request_hash):
            return booking
        aggregate = BookingAggregate(booking)
        action, wanted, series, by_date = make_plan(aggregate)
        travels = booking.shared and bool(wanted)
        if travels:
            _require_open(scope, flags, key, wanted)
            _copy_share_keys(aggregate, wanted)
        plan = floor_plan(scope)
        _refuse_closed_time(scope, plan, aggregate, wanted)
        outcome = Outcome.PENDING if travels else Outcome.APPLIED
        request = aggregate.record(
            action, outcome, wanted, request_hash=request_hash, series=series, by_date=by_date
        )
        if not booking.shared:
            with asking_for(wanted):
                claim_at_once(scope, plan, {key: wanted})
            for day, slot in wanted.items():
                aggregate.acknowledge(day, slot)
        aggregate.save()
        audit(scope, Side.BOOKING, f"booking.{action}", key, by=by, version=version)
        if travels:
            periods = (slot.period for slot in wanted.values() if slot)
            with asking_for(wanted), counting_conflicts(scope, BOOKING_ORIGIN, periods):
                open_workflow(scope, flags, aggregate, request, plan)
    return booking


def _is_repeat(booking: Booking, version: int, request_hash: str) -> bool:
    if version == booking.version + 1:
        return False
    unasked = (BookingRequest.TIMETABLER_EDIT, BookingRequest.MERGE)
    requested = booking.requests.exclude(action__in=unasked).order_by("version")
    if requested.values_list("version", "request_hash").last() == (version, request_hash):
        return True
    raise StaleVersion(f"The next version is {booking.version + 1}.", current_version=booking.version)


def _check_day(aggregate: BookingAggregate, day: date) -> None:
    if day not in aggregate.series.periods and day not in aggregate.expected():
        raise NotFound(f"The booking has no occurrence on {day}.")


def _check_resources(scope: Scope, aggregate: BookingAggregate, keys: Sequence[str]) -> None:
    """Check a request's resources. A new booking learns here whose resources it uses."""
    booking = aggregate.booking
    archived = archived_flags(scope, keys)
    for index, key in enumerate(keys):
        if key not in archived:
            raise Invalid(f"resources[{index}]", f"There is no resource {key}")
        if key in keys[:index]:
            raise Invalid(f"resources[{index}]", f"{key} is named twice")
        if archived[key] and key not in booking.resources:
            raise Invalid(f"resources[{index}]", f"{key} is archived")
    if not booking.version:
        booking.shared = not LocalRef.matches(keys[0])
    if any(LocalRef.matches(key) == booking.shared for key in keys):
        raise MixedResources()


def _require_open(scope: Scope, flags: Flags, key: str, wanted: Wanted) -> None:
    """Refuse a request for Timetabler's resources, unless they can be booked now and under this id."""
    require_enforcing(flags)
    if not flags.reverse_delivery:
        raise Paused("Bookings of Timetabler's resources are paused. Try again later.")
    if unopened := unopened_resources(scope, resources_in(wanted)):
        raise MirrorOnly(resources=unopened)
    if len(key) > MAX_TIMETABLED_ID:
        raise Invalid("id", f"Must be at most {MAX_TIMETABLED_ID} characters to book Timetabler's resources")
    if any(wanted.values()):  # A cancellation is always let in, since it frees a room.
        require_room_in_backlog(scope)


def _copy_share_keys(aggregate: BookingAggregate, wanted: Wanted) -> None:
    """Only Timetabler sets a share key. A date keeps the one acknowledged, unless it is cancelled first."""
    expected = aggregate.expected()
    for day, slot in wanted.items():
        if slot and day in expected:
            slot.share_key = expected[day].share_key


def _refuse_closed_time(scope: Scope, plan: FloorPlan, aggregate: BookingAggregate, wanted: Wanted) -> None:
    """A date keeps what it has in a closure. On Timetabler's resources, the last word is Timetabler's."""
    closures, entered = closures_of(scope, plan, resources_in(wanted)), []
    expected = aggregate.expected() if closures else {}
    for day, slot in wanted.items():
        if slot and closures:
            held = filter(None, (aggregate.acknowledged(day), expected.get(day)))
            entered += closures.entered(slot.use, [each.use for each in held])
    if entered:
        raise BookingClosed(entered, scope.zone, wanted)
