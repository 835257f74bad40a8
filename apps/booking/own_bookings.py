"""All that a signed-in person does to their own bookings, under the rules."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date, timedelta
from itertools import chain

import msgspec
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone
from msgspec import UNSET

from apps.booking.accounts import acting_for_self, bookings_of, organiser_of
from apps.booking.aggregate import BookingAggregate
from apps.booking.approvals.models import ApprovalRequest, RequestedDate
from apps.booking.approvals.queries import awaiting, requests_of
from apps.booking.approvals.records import State, close, drafted, lock_awaiting, record, requested_dates
from apps.booking.bodies import BookingBody, BookingPatch, Cancellation
from apps.booking.bookings import Body, Overseer, Submission, submission_of, submit
from apps.booking.catalogue.queries import floor_plan
from apps.booking.models import Booking, BookingRequest, Organiser
from apps.booking.notices.approvals import record_request
from apps.booking.notices.models import Asker
from apps.booking.offers import BookingClosed, BookingConflict
from apps.booking.planning.blockages import blockages
from apps.booking.planning.plans import Plan
from apps.booking.rules.rulebook import Rulebook
from apps.core.errors import BridgeError, NotAllowedNow, NotFound, ResourceConflict, or_not_found
from apps.core.flags import lock_flags
from apps.core.models import Scope, Side

MAX_AWAITING = 20  # Requests of one person in one scope.
# So that one person can neither fill a scope's backlog nor flood its approvers with mail.
MAX_A_DAY = 200
OVER = "That date is over, so only the booking office can change or cancel it."


class TooManyRequests(BridgeError):
    """This person has too many requests that await approval, or has asked for too much in a day."""

    code = "too_many_requests"


def submit_own(
    *, scope: Scope, user: User, key: str, body: Body, day: date | None = None
) -> Booking | ApprovalRequest:
    """Make, change or cancel a booking of the user's own, or ask for approval and change nothing yet.

    With `day`, an `OccurrenceBody` changes that date or brings it back, and a `Cancellation` cancels it.
    Any organiser in the body is ignored. A repeat gives the same booking or the same request.
    """
    if isinstance(body, BookingBody | BookingPatch):
        body = msgspec.structs.replace(body, organiser=UNSET)
    submission = submission_of(scope, body, day)
    try:
        return submit(scope, key, submission, acting_for_self(user), _UnderRules(scope, user, body, day))
    except _NeedsApproval as needed:
        return _ask(scope, user, needed.draft)


def withdraw_request(*, scope: Scope, user: User, request_id: int) -> ApprovalRequest:
    """Take back a request of the user's own. Doing so again changes nothing."""
    with transaction.atomic():
        own = requests_of(user).filter(scope=scope, pk=request_id).select_for_update(no_key=True)
        request = or_not_found(own.first())
        if request.state != State.WITHDRAWN:
            close(request := lock_awaiting(request), State.WITHDRAWN, by=acting_for_self(user))
    return request


class _NeedsApproval(Exception):
    def __init__(self, draft: ApprovalRequest) -> None:
        self.draft = draft


class _UnderRules(Overseer):
    def __init__(self, scope: Scope, user: User, body: Body, day: date | None) -> None:
        self.scope, self.user, self.body, self.day = scope, user, body, day

    def admit(self, booking: Booking, submission: Submission) -> Submission:
        if booking.version and not bookings_of(self.user).filter(pk=booking.pk).exists():
            raise NotFound()
        if not booking.version and submission.version != 1:
            raise NotFound()  # As for another's booking, so that the answer does not show which ids are used.
        is_first = submission.creates and submission.version == 1
        return replace(submission, organiser=_organiser(self.scope, self.user)) if is_first else submission

    def judge(self, aggregate: BookingAggregate, plan: Plan) -> None:
        self.dates = requested_dates(aggregate, plan)
        # Only the first is judged. A later date that was moved ahead of it must not bar the rest of a series.
        if any(aggregate.is_over(each.was or each.day, self.scope.now()) for each in self.dates[:1]):
            raise NotAllowedNow(OVER)
        if not (isinstance(self.body, Cancellation) and self.dates):  # A room can always be given up.
            _require_allowance(self.scope, self.user)
        changes = ((each.day, each.before, each.after) for each in self.dates)
        rulings = Rulebook(self.scope).judge(aggregate, changes)
        if any(ruling.needs_approval for ruling in rulings.values()):
            assert not isinstance(self.body, Cancellation), "A cancellation takes no new time."
            draft = drafted(aggregate, self.body, self.day, self.dates, rulings)
            self._require_free(aggregate, plan, may_skip=draft.skips_clashes)
            raise _NeedsApproval(draft)

    def conclude(self, aggregate: BookingAggregate) -> None:
        is_cancelled = isinstance(self.body, Cancellation) and not aggregate.expected()
        _replace_earlier(self.user, self.scope, aggregate.booking.key, self.dates, all_of_them=is_cancelled)

    def _require_free(self, aggregate: BookingAggregate, plan: Plan, *, may_skip: bool) -> None:
        """Nobody is asked to approve what could not be booked now."""
        scope, key, wanted = self.scope, aggregate.booking.key, plan.wanted
        blocked = blockages(scope, floor_plan(scope), aggregate, wanted)
        if may_skip and any(slot and day not in blocked for day, slot in wanted.items()):
            return
        if closures := list(chain(*(each.closures for each in blocked.values()))):
            raise BookingClosed(closures, scope, key, wanted)
        if conflicts := list(chain(*(each.conflicts for each in blocked.values()))):
            raise BookingConflict(ResourceConflict(conflicts=conflicts), scope, key, wanted)


def _ask(scope: Scope, user: User, request: ApprovalRequest) -> ApprovalRequest:
    with transaction.atomic(durable=True):
        lock_flags(scope, Side.BOOKING)
        # The lock makes one person's requests take turns, so that they can be counted and told from repeats.
        own = Organiser.objects.filter(pk=_organiser(scope, user).pk).select_for_update(no_key=True)
        request.organiser = own.get()
        earlier = awaiting(scope).filter(organiser=request.organiser)
        if repeated := earlier.filter(key=request.key, body=request.body, dates=request.dates).first():
            return repeated
        _replace_earlier(user, scope, request.key, request.requested, all_of_them=not request.is_change)
        if earlier.count() >= MAX_AWAITING:
            raise TooManyRequests(
                f"You have {MAX_AWAITING} requests that await approval. Withdraw one, or wait for an answer.",
                limit=MAX_AWAITING,
            )
        request.save()
        record(request, "asked", acting_for_self(user), groups=request.awaits)
        record_request(request)
    return request


def _require_allowance(scope: Scope, user: User) -> None:
    recent = {"created_at__gt": timezone.now() - timedelta(days=1)}
    bookings = bookings_of(user).filter(scope=scope)
    made = BookingRequest.objects.filter(booking__in=bookings, asker=Asker.ORGANISER, **recent)
    if made.count() + requests_of(user).filter(scope=scope, **recent).count() >= MAX_A_DAY:
        raise TooManyRequests(
            f"You have made {MAX_A_DAY} bookings, changes and requests in the last 24 hours, which is the "
            "most that one person may. You can still cancel. For more, ask the booking office.",
            limit=MAX_A_DAY,
        )


def _organiser(scope: Scope, user: User) -> Organiser:
    """A request that was under way when its sender was erased must not write their name again."""
    return organiser_of(scope, or_not_found(User.objects.filter(pk=user.pk, is_active=True).first()))


def _replace_earlier(
    user: User, scope: Scope, key: str, dates: Iterable[RequestedDate], *, all_of_them: bool
) -> None:
    """A person's last word on some dates stands, so no approval can later undo it."""
    earlier = requests_of(user).filter(scope=scope, key=key, state=State.AWAITING)
    moved = _days_moved(dates)
    for request in earlier.order_by("pk").select_for_update(no_key=True):
        if all_of_them or _days_moved(request.requested) <= moved:
            close(request, State.REPLACED, by=acting_for_self(user))


def _days_moved(dates: Iterable[RequestedDate]) -> set[date]:
    """Give the days, as the booking knows them now, that get another time or room, or none."""
    return {
        each.was or each.day
        for each in dates
        if (each.before and each.before.use) != (each.after and each.after.use)
    }
