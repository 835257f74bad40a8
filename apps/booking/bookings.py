"""Making, changing and cancelling bookings. Each request is one transaction, and uses up one version."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import chain

from django.db import transaction
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from apps.booking.admission import bulkheads, require_room_in_backlog
from apps.booking.aggregate import BookingAggregate, resources_in
from apps.booking.bodies import BookingBody as BookingBody
from apps.booking.bodies import BookingPatch, Cancellation, OrganiserBody
from apps.booking.bodies import OccurrenceBody as OccurrenceBody
from apps.booking.bodies import Version as Version
from apps.booking.catalogue.queries import floor_plan
from apps.booking.commands import open_workflow
from apps.booking.conflicts import counting_conflicts
from apps.booking.local_claims import claim_at_once
from apps.booking.models import Booking, BookingRequest, Organiser
from apps.booking.notices.handovers import Handover
from apps.booking.notices.outcomes import asker_of, changes_to, note_applied
from apps.booking.notices.recording import NewNotices
from apps.booking.offers import BookingClosed, BookingConflict, asking_for
from apps.booking.organisers import checked_organiser, organiser_for
from apps.booking.planning import plans
from apps.booking.planning.blockages import closures_entered, without_blocked
from apps.booking.planning.patches import plan_patching
from apps.booking.planning.plans import MixedResources as MixedResources
from apps.booking.planning.plans import Plan
from apps.booking.queries import unopened_resources
from apps.booking.slots import Wanted
from apps.booking.storage import lock_booking
from apps.core.audit import Operator, audit
from apps.core.errors import BridgeError, Invalid, MirrorOnly, Paused, or_not_found
from apps.core.flags import lock_flags
from apps.core.models import Flags, Scope, Side
from apps.core.restore_check import after_restore_check
from apps.core.stale_claims import past_stale_claims
from apps.ledger.reservations import require_enforcing
from timetabler_bridge.parsers import parse_period
from timetabler_bridge.reservations import BOOKING_ORIGIN
from timetabler_bridge.states import Period
from timetabler_bridge.wire import digest

Outcome = BookingRequest.Outcome
Body = BookingBody | BookingPatch | OccurrenceBody | Cancellation

MAX_TIMETABLED_ID = 180  # With its prefix and a date, it must fit in an activity's id.
MAX_LOST_RACES = 3  # A request that skips clashes looks again if a date is taken just after it looked.


class StaleVersion(BridgeError):
    """A request must name the booking's next version."""

    code = "stale_version"

    @classmethod
    def at(cls, booking: Booking) -> "StaleVersion":
        return cls(f"The next version is {booking.version + 1}.", current_version=booking.version)


@dataclass
class Submission:
    """`content` is what makes a repeat the same request. It never holds an organiser's name or address."""

    version: int
    content: object
    plan: Callable[[BookingAggregate], Plan]
    organiser: Organiser | OrganiserBody | UnsetType | None = UNSET
    skips_clashes: bool = False
    creates: bool = False
    before_opening: bool = False


class Overseer:
    """Steps that another use case adds to a request's transaction. Each refuses by raising."""

    def admit(self, booking: Booking, submission: Submission) -> Submission:
        """Give the request to take, once its booking is locked."""
        return submission

    def judge(self, aggregate: BookingAggregate, plan: Plan) -> None:
        """See all that the request asks for, before any date is left out."""

    def conclude(self, aggregate: BookingAggregate) -> None:
        """Add to a request that has been taken."""


UNWATCHED = Overseer()


def place_booking(
    *, scope: Scope, key: str, body: BookingBody, by: Operator, before_opening: bool = False
) -> Booking:
    """Create, replace or reactivate a booking. Dates that were cancelled one by one stay cancelled.

    `before_opening` lets a cutover book resources that it has not opened to everyone yet.
    """
    return submit(scope, key, _placing(scope, body, before_opening), by)


def patch_booking(*, scope: Scope, key: str, body: BookingPatch, by: Operator) -> Booking:
    """Change only what is named. Dates keep their own changes, and cancelled ones stay cancelled."""
    return submit(scope, key, submission_of(scope, body), by)


def cancel_booking(
    *, scope: Scope, key: str, version: int, by: Operator, from_: date | None = None
) -> Booking:
    """Free all that a booking holds, or its dates from one on. A later version can bring it back."""
    return submit(scope, key, submission_of(scope, Cancellation(version, from_)), by)


def place_occurrence(
    *, scope: Scope, key: str, day: date, body: OccurrenceBody, by: Operator, before_opening: bool = False
) -> Booking:
    """Change one date of a booking, or bring it back."""
    return submit(scope, key, _placing_date(scope, day, body, before_opening), by)


def cancel_occurrence(*, scope: Scope, key: str, day: date, version: int, by: Operator) -> Booking:
    """Cancel one date. It stays cancelled, and is no conflict, when its series is changed."""
    return submit(scope, key, submission_of(scope, Cancellation(version), day), by)


def submission_of(scope: Scope, body: Body, day: date | None = None) -> Submission:
    """Read any kind of request. `day` is the one date that it changes or cancels."""
    match body:
        case BookingBody():
            return _placing(scope, body)
        case BookingPatch():
            content = ["patch", replace(body, organiser=UNSET)]
            plan = partial(plan_patching, scope, patch=body)
            return Submission(body.version, content, plan, body.organiser, body.on_clash == "skip")
        case OccurrenceBody():
            return _placing_date(scope, or_not_found(day), body)
        case Cancellation() if day:
            return Submission(body.version, ["cancel", day], partial(plans.plan_cancelling_date, day=day))
        case Cancellation(version, from_):
            cancelling = partial(plans.plan_cancelling, scope, from_=from_)
            return Submission(version, ["cancel_from", from_] if from_ else "cancel", cancelling)


def _placing(scope: Scope, body: BookingBody, before_opening: bool = False) -> Submission:
    series, skips_clashes = plans.series_of(scope, body), body.on_clash == "skip"
    content: list[object] = [body.title, series.resources, Period(series.start, series.end), series.rrule]
    additions = [sorted(set(body.skip)), skips_clashes, body.setup_minutes, body.clear_minutes]
    if any(additions):  # A request without them has the hash that it always had.
        content.append(additions)
    plan = partial(plans.plan_placing, scope, series=series, named=body.resources)
    return Submission(body.version, content, plan, body.organiser, skips_clashes, True, before_opening)


def _placing_date(scope: Scope, day: date, body: OccurrenceBody, before_opening: bool = False) -> Submission:
    if (body.start is None) != (body.end is None):
        raise Invalid("start" if body.start is None else "end", "Give both start and end, or neither")
    event = None if body.start is None else parse_period(body.start, body.end or "", scope.zone)
    plan = partial(plans.plan_placing_date, scope, day=day, body=body, event=event)
    return Submission(body.version, [day, body], plan, before_opening=before_opening)


def submit(
    scope: Scope, key: str, submission: Submission, by: Operator, overseer: Overseer = UNWATCHED
) -> Booking:
    """Take a request: its version, claims, notices, audit row and any command commit together, or none."""

    def attempt(*, skipping: bool) -> Booking:
        take = partial(_take, scope, key, submission, by, overseer, skipping)
        return after_restore_check(scope, lambda: past_stale_claims(scope, take))

    with bulkheads[scope.pk].admitting():
        if not submission.skips_clashes:
            return attempt(skipping=False)
        # Asking for every date first ends any hold that only seems to be in the way.
        for skipping in (False, *[True] * MAX_LOST_RACES):
            with suppress(BookingConflict):
                return attempt(skipping=skipping)
        return attempt(skipping=True)


def _take(
    scope: Scope, key: str, submission: Submission, by: Operator, overseer: Overseer, skipping: bool
) -> Booking:
    with transaction.atomic(durable=True):
        flags = lock_flags(scope, Side.BOOKING)
        booking = or_not_found(lock_booking(scope, key, create=submission.creates))
        submission = overseer.admit(booking, submission)
        organiser = _organiser_named(scope, booking, submission)
        names_organiser, content = submission.organiser is not UNSET, submission.content
        request_hash = digest([content, organiser and organiser.pk] if names_organiser else content)
        if _is_repeat(booking, submission.version, request_hash):
            return booking
        aggregate = BookingAggregate(booking)
        plan, floor = submission.plan(aggregate), floor_plan(scope)
        travels = booking.shared and bool(plan.wanted)
        if travels:
            _require_open(scope, flags, key, plan.wanted, before_opening=submission.before_opening)
        overseer.judge(aggregate, plan)
        closed = closures_entered(scope, floor, aggregate, plan.wanted)
        if skipping or (closed and submission.skips_clashes):
            plan = without_blocked(scope, floor, aggregate, plan, clashes=skipping)
            closed = closures_entered(scope, floor, aggregate, plan.wanted)
        wanted = plan.wanted
        if closed:
            raise BookingClosed(chain(*closed.values()), scope, key, wanted)
        handover = None
        if names_organiser:
            handover = Handover.between(scope, aggregate, booking.organiser, organiser)
            booking.organiser = organiser
            booking.save(update_fields=["organiser"])
        notices = NewNotices(scope)
        is_noticed = not travels and notices.is_followed(booking)  # One that travels is noticed at its echo.
        changes = changes_to(aggregate, wanted, plan.series) if is_noticed else []
        request = aggregate.record(
            plan.action,
            Outcome.PENDING if travels else Outcome.APPLIED,
            wanted,
            request_hash=request_hash,
            series=plan.series,
            by_date=plan.by_date,
            stays_cancelled=plan.stays_cancelled,
            names_organiser=names_organiser,
            asker=asker_of(by),
        )
        if not booking.shared:
            with asking_for(scope, key, wanted):
                claim_at_once(scope, floor, {key: wanted})
            for day, slot in wanted.items():
                aggregate.acknowledge(day, slot)
        aggregate.save()
        if is_noticed:
            note_applied(notices, aggregate, request, changes, for_organiser=not handover)
        if handover:
            handover.note(notices, request.asker)
        notices.save()
        audit(scope, Side.BOOKING, f"booking.{plan.action}", key, by=by, version=submission.version)
        if travels:
            periods = (slot.period for slot in wanted.values() if slot)
            with asking_for(scope, key, wanted), counting_conflicts(scope, BOOKING_ORIGIN, periods):
                open_workflow(scope, flags, aggregate, request, floor)
        overseer.conclude(aggregate)
    return booking


def _organiser_named(scope: Scope, booking: Booking, submission: Submission) -> Organiser | None:
    """A request that names the organiser as they stand keeps their row, and so their account."""
    if not isinstance(named := submission.organiser, OrganiserBody):
        return named or None
    current = booking.organiser
    if current and OrganiserBody(current.name, current.email) == checked_organiser(named):
        return current
    return organiser_for(scope, named)


def _is_repeat(booking: Booking, version: int, request_hash: str) -> bool:
    if version == booking.version + 1:
        return False
    unasked = (BookingRequest.TIMETABLER_EDIT, BookingRequest.MERGE)
    requested = booking.requests.exclude(action__in=unasked).order_by("version")
    if requested.values_list("version", "request_hash").last() == (version, request_hash):
        return True
    raise StaleVersion.at(booking)


def _require_open(scope: Scope, flags: Flags, key: str, wanted: Wanted, *, before_opening: bool) -> None:
    """Refuse a request for Timetabler's resources, unless they can be booked now and under this id."""
    require_enforcing(flags)
    if not flags.reverse_delivery:
        raise Paused("Bookings of Timetabler's resources are paused. Try again later.")
    if not before_opening and (unopened := unopened_resources(scope, resources_in(wanted))):
        raise MirrorOnly(resources=unopened)
    if len(key) > MAX_TIMETABLED_ID:
        raise Invalid("id", f"Must be at most {MAX_TIMETABLED_ID} characters to book Timetabler's resources")
    if any(wanted.values()):  # A cancellation is always let in, since it frees a room.
        require_room_in_backlog(scope)
