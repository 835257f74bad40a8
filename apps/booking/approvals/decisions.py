"""Approving and declining. A decision commits together with its booking, or not at all."""

from dataclasses import replace

import msgspec
from django.contrib.auth.models import User
from django.db import transaction

from apps.booking.accounts import bookings_of
from apps.booking.aggregate import BookingAggregate
from apps.booking.approvals.models import ApprovalRequest, RequestedDate
from apps.booking.approvals.queries import groups_approved_by, requests_of
from apps.booking.approvals.records import (
    Asked,
    RequestClosed,
    State,
    body_of,
    close,
    lock_awaiting,
    record,
    requested_dates,
)
from apps.booking.bodies import BookingBody, BookingPatch
from apps.booking.bookings import Overseer, Submission, submission_of, submit
from apps.booking.models import Booking
from apps.booking.notices.models import Approver
from apps.booking.planning.plans import Plan
from apps.booking.rules.rulebook import JUST_BEGUN, Rulebook
from apps.core.access.models import numbered_name
from apps.core.audit import Operator
from apps.core.errors import BridgeError, Invalid, NotAllowedNow, NotFound
from apps.core.models import Scope
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.states import Name

EXPIRY = Operator("Resource Booking", "Nobody decided before its time came")
MAX_EXPIRED_AT_ONCE = 200
ROOM_GONE = "A room that it asks for has been archived, merged or deleted since. Decline it instead."


class RequestOutdated(BridgeError):
    """The booking has changed since this was asked for, so it cannot be approved. Decline it instead."""

    code = "request_outdated"


def approve_request(
    *, request: ApprovalRequest, user: User, office: Operator | None = None
) -> ApprovalRequest:
    """Approve for each group that the user approves for. The last approval books, as the office would.

    If that is refused, the request goes on waiting. The `office` decides for every group.
    """
    with transaction.atomic():
        locked, groups = _lock_for(request, user, office)
        if others := [group for group in locked.awaits if group not in groups]:
            locked.awaits = others
            locked.save(update_fields=["awaits"])
            record(locked, "approved_in_part", _acting(user, office), groups=groups)
            return locked
    approval = _Approval(locked, user, Approver(*_acting(user, office)))
    submit(locked.scope, locked.key, approval.submission(locked.body["version"]), approval.by, approval)
    return approval.request


def decline_request(
    *, request: ApprovalRequest, user: User, reason: str, office: Operator | None = None
) -> ApprovalRequest:
    """One group's refusal is enough. The reason is for the organiser."""
    if not reason.strip():
        raise Invalid("reason", "Say why, since the organiser is told")
    reason = parse_value(reason.strip(), Name, "reason")
    with transaction.atomic():
        locked, _ = _lock_for(request, user, office)
        close(locked, State.DECLINED, by=_acting(user, office), decider=user, reason=reason)
    return locked


def expire_requests(scope: Scope) -> None:
    """Close the requests that nobody decided before their last date began."""
    with transaction.atomic():
        late = ApprovalRequest.objects.filter(scope=scope, state=State.AWAITING, expires_at__lte=scope.now())
        for request in late.select_for_update(no_key=True, skip_locked=True)[:MAX_EXPIRED_AT_ONCE]:
            close(request, State.EXPIRED, by=EXPIRY)


def why_outdated(request: ApprovalRequest) -> str:
    """Say what has changed so that the request can never be approved, if anything has. This only reads."""
    where = {"scope": request.scope, "key": request.key}
    booking = Booking.objects.filter(**where).first() or Booking(**where)
    try:
        _require_same_booking(request, booking)
        aggregate = BookingAggregate(booking)
        _require_same_dates(request, aggregate, _submission(request, booking.version + 1).plan(aggregate))
    except BridgeError as error:
        is_room = isinstance(error, Invalid) and error.field.startswith("resources")
        return ROOM_GONE if is_room else RequestOutdated.title()
    return ""


def _acting(user: User, office: Operator | None) -> Operator:
    """An approver may be an organiser too, so the audit log has only the number of their account."""
    return office or Operator(numbered_name(user), "Approver")


def _lock_for(
    request: ApprovalRequest, user: User, office: Operator | None
) -> tuple[ApprovalRequest, list[int]]:
    """Lock a request that this user may decide, and give the groups that they decide for."""
    theirs = request.awaits if office else groups_approved_by(user, request.scope)
    if set(theirs).isdisjoint(request.awaits):
        raise NotFound()
    if requests_of(user).filter(pk=request.pk).exists():
        raise NotAllowedNow("This request is your own, so somebody else must decide it.")
    locked = lock_awaiting(request)
    if locked.expires_at <= request.scope.now():
        raise RequestClosed.as_(State.EXPIRED)
    if not (groups := [group for group in locked.awaits if group in theirs]):
        raise RequestClosed(
            "It has been approved for your rooms already, and awaits another group's approval."
        )
    return locked, groups


class _Approval(Overseer):
    def __init__(self, request: ApprovalRequest, user: User, by: Operator) -> None:
        self.request, self.user, self.by = request, user, by

    def submission(self, version: int) -> Submission:
        return _submission(self.request, version)

    def admit(self, booking: Booking, submission: Submission) -> Submission:
        self.request = lock_awaiting(self.request)
        _require_same_booking(self.request, booking)
        submission = self.submission(booking.version + 1)
        return submission if booking.version else replace(submission, organiser=self.request.organiser)

    def judge(self, aggregate: BookingAggregate, plan: Plan) -> None:
        _require_same_dates(self.request, aggregate, plan)

    def conclude(self, aggregate: BookingAggregate) -> None:
        self.request.booking = aggregate.booking
        close(self.request, State.APPROVED, by=self.by, decider=self.user)


def _submission(request: ApprovalRequest, version: int) -> Submission:
    body = msgspec.structs.replace(_without_begun_dates(request), version=version)
    return submission_of(request.scope, body, request.day)


def _without_begun_dates(request: ApprovalRequest) -> Asked:
    """A series that is approved late goes on from its next date."""
    body, rulebook = body_of(request), Rulebook(request.scope)
    begun = [each.day for each in request.requested if has_begun(rulebook, each)]
    if begun and isinstance(body, BookingBody):
        return msgspec.structs.replace(body, skip=[*body.skip, *begun])
    if begun and isinstance(body, BookingPatch):
        coming = (min(each.day, each.was or each.day) for each in request.requested if each.day > max(begun))
        return msgspec.structs.replace(body, from_=min(coming, default=body.from_))
    return body


def has_begun(rulebook: Rulebook, date: RequestedDate) -> bool:
    """Say whether the time that a date newly takes is too far gone to be booked."""
    if not (date.after and date.after.start < rulebook.now):
        return False
    new_from = rulebook.ruling_on(date.after, date.before).new_from
    return bool(new_from and new_from + JUST_BEGUN < rulebook.now)


def _require_same_booking(request: ApprovalRequest, booking: Booking) -> None:
    """The id may have been used since for another booking, or the booking given to another organiser."""
    if bool(booking.version) != request.is_change:
        raise RequestOutdated()
    if request.is_change and booking.organiser_id != request.organiser_id:
        account = request.organiser.account_id if request.organiser else None
        asker = User.objects.filter(pk=account).first() if account else None
        if not (asker and bookings_of(asker).filter(pk=booking.pk).exists()):
            raise RequestOutdated()


def _require_same_dates(request: ApprovalRequest, aggregate: BookingAggregate, plan: Plan) -> None:
    """What is booked must be what the approver saw, or a part of it. Other changes since do not matter."""
    seen, rulebook = {each.day: _change_in(each) for each in request.requested}, Rulebook(request.scope)
    dates = requested_dates(aggregate, plan)
    if not any(each.after for each in dates) or any(
        seen.get(each.day) != _change_in(each) or has_begun(rulebook, each) for each in dates
    ):
        raise RequestOutdated()


def _change_in(date: RequestedDate) -> tuple[object, ...]:
    before, after = date.before, date.after
    titles = (before.title, after.title) if before and after and before.title != after.title else None
    return before and before.use, after and after.use, titles
