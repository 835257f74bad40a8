"""Making, changing and cancelling bookings. Each request is one transaction, and uses up one version."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Annotated

from django.db import transaction
from msgspec import Meta

from apps.booking.models import LOCAL_PREFIX, Allocation, Booking, Occurrence, Resource, Status
from apps.booking.recurrence import expand_series
from apps.core.audit import Operator, audit
from apps.core.db import copy_rows
from apps.core.errors import BridgeError, Invalid, NotFound
from apps.core.models import Scope, Side
from apps.core.parsing import parse_moment, parse_period
from apps.ledger.claims import Wish, replace_claims
from timetabler_bridge.changes import Moment
from timetabler_bridge.claims import ResourceKey
from timetabler_bridge.states import TEXT_PATTERN, Name, Period, Strict
from timetabler_bridge.wire import digest

Version = Annotated[int, Meta(ge=1, le=2**31 - 1)]


class BookingBody(Strict):
    """Version 1 creates a booking, and each change names the next."""

    version: Version
    title: Name
    resources: Annotated[list[ResourceKey], Meta(min_length=1, max_length=20)]
    start: Moment
    end: Moment
    rrule: Annotated[str, Meta(max_length=200, pattern=TEXT_PATTERN)] | None = None


class MirrorOnly(BridgeError):
    """Timetabler's resources cannot be booked here."""

    code = "mirror_only"


class MixedResources(BridgeError):
    """A booking uses only Timetabler's resources or only Resource Booking's own, for life."""

    code = "mixed_resources"


class StaleVersion(BridgeError):
    """A request must name the booking's next version."""

    code = "stale_version"


def place_booking(*, scope: Scope, key: str, body: BookingBody, by: Operator) -> Booking:
    """Create or replace a booking. Repeating the latest request changes nothing."""
    first = parse_period(body.start, body.end, scope.zone)
    series = expand_series(first, body.rrule or "", scope.zone, written=parse_moment(body.start, "start"))
    request_hash = digest([body.title, sorted(body.resources), first, body.rrule or ""])
    with transaction.atomic(durable=True):
        booking, _ = Booking.objects.select_for_update().get_or_create(scope=scope, key=key)
        if _is_repeat(booking, body.version, request_hash):
            return booking
        _check_resources(scope, booking, body.resources)
        booking.title, booking.resources = body.title, sorted(body.resources)
        booking.start, booking.end, booking.rrule = first.start, first.end, body.rrule or ""
        _occupy(scope, booking, series, Status.CONFIRMED)
        _accept(scope, booking, "change" if booking.version else "create", request_hash, by)
    return booking


def cancel_booking(*, scope: Scope, key: str, version: int, by: Operator) -> Booking:
    """Free all that a booking holds. A later version can bring it back."""
    request_hash = digest("cancel")
    with transaction.atomic(durable=True):
        booking = Booking.objects.select_for_update().filter(scope=scope, key=key).first()
        if booking is None:
            raise NotFound()
        if _is_repeat(booking, version, request_hash):
            return booking
        _occupy(
            scope,
            booking,
            {o.day: Period(o.start, o.end) for o in booking.occurrences.all()},
            Status.CANCELLED,
        )
        _accept(scope, booking, "cancel", request_hash, by)
    return booking


def _is_repeat(booking: Booking, version: int, request_hash: str) -> bool:
    if version == booking.version + 1:
        return False
    if (
        version == booking.version
        and booking.requests.filter(version=version, request_hash=request_hash).exists()
    ):
        return True
    raise StaleVersion(f"The next version is {booking.version + 1}.", current_version=booking.version)


def _check_resources(scope: Scope, booking: Booking, keys: Sequence[str]) -> None:
    known = set(Resource.objects.filter(scope=scope, key__in=keys).values_list("key", flat=True))
    for index, key in enumerate(keys):
        if key not in known:
            raise Invalid(f"resources[{index}]", f"There is no resource {key}")
        if key in keys[:index]:
            raise Invalid(f"resources[{index}]", f"{key} is named twice")
    is_local = {key.startswith(LOCAL_PREFIX) for key in (*keys, *booking.resources)}
    if len(is_local) > 1:
        raise MixedResources()
    if is_local == {False}:
        raise MirrorOnly(resources=sorted(keys))


def _occupy(scope: Scope, booking: Booking, series: Mapping[date, Period], status: Status) -> None:
    """Replace a booking's occurrences, with their claims and their allocations."""
    wishes: dict[str, list[Wish]] = {occurrence.owner: [] for occurrence in booking.occurrences.all()}
    occurrences = [
        Occurrence(booking=booking, day=day, start=period.start, end=period.end, status=status)
        for day, period in series.items()
    ]
    if status == Status.CONFIRMED:
        wishes |= {
            o.owner: [Wish(resource, o.start, o.end) for resource in booking.resources] for o in occurrences
        }
    replace_claims(scope, wishes)
    booking.status = status
    booking.occurrences.all().delete()
    Occurrence.objects.bulk_create(occurrences)
    Allocation.objects.filter(scope=scope, owner__in=wishes).delete()
    rows = ((scope.pk, owner, *wish) for owner, owned in wishes.items() for wish in owned)
    copy_rows(Allocation, ("scope_id", "owner", *Wish._fields), rows)


def _accept(scope: Scope, booking: Booking, action: str, request_hash: str, by: Operator) -> None:
    booking.version += 1
    booking.save()
    booking.requests.create(
        version=booking.version, action=action, request_hash=request_hash, outcome="applied"
    )
    audit(scope, Side.BOOKING, f"booking.{action}", booking.key, by=by, version=booking.version)
