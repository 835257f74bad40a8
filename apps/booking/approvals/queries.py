"""Which requests await approval, and who may decide each."""

from collections.abc import Collection
from datetime import datetime

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from apps.booking.accounts import organisers_of
from apps.booking.approvals.models import ApprovalRequest
from apps.booking.models import Booking
from apps.booking.rules.models import RoomGroup
from apps.booking.slots import Slot
from apps.core.access.models import may_book, scopes_for
from apps.core.models import Scope


def awaiting(*scopes: Scope) -> QuerySet[ApprovalRequest]:
    """Select those that can still be approved, the soonest first. A sweep closes the others."""
    return ApprovalRequest.objects.filter(
        scope__in=scopes, state=ApprovalRequest.State.AWAITING, expires_at__gt=scopes[0].now()
    ).order_by("start", "pk")


def requests_of(user: User) -> QuerySet[ApprovalRequest]:
    return ApprovalRequest.objects.filter(organiser__in=organisers_of(user))


def own_changes_awaiting(user: User, booking: Booking) -> QuerySet[ApprovalRequest]:
    """What an earlier organiser asked for is not this one's business."""
    return awaiting(booking.scope).filter(booking=booking) & requests_of(user)


def requested_between(
    scope: Scope, start: datetime, end: datetime, rooms: Collection[str]
) -> list[tuple[ApprovalRequest, Slot]]:
    """List each date that is asked for in a window and names any of some rooms. It takes one query."""
    near = awaiting(scope).filter(start__lt=end, end__gt=start, rooms__overlap=list(rooms))
    return [
        (request, slot)
        for request in near
        for slot in request.slots
        if slot.start < end and slot.end > start and any(key in rooms for key in slot.resources)
    ]


def is_approver(user: User) -> bool:
    return RoomGroup.objects.filter(approvers=user).exists()


def groups_approved_by(user: User, scope: Scope) -> list[int]:
    return list(RoomGroup.objects.filter(scope=scope, approvers=user).values_list("pk", flat=True))


def queue_of(user: User, *scopes: Scope) -> QuerySet[ApprovalRequest]:
    """Select what somebody may decide. Nobody decides a request of their own."""
    groups = RoomGroup.objects.filter(approvers=user).values_list("pk")
    theirs = awaiting(*scopes).filter(awaits__overlap=groups)
    return theirs.exclude(organiser__in=organisers_of(user))


def approvers_of(request: ApprovalRequest) -> list[User]:
    """List who can decide a request on the site now. The office always can, in the console."""
    named = RoomGroup.objects.filter(pk__in=request.awaits).values("approvers")
    asker = Q(pk=request.organiser.account_id) if request.organiser else Q()
    users = User.objects.filter(pk__in=named, is_active=True).exclude(asker).order_by("pk")
    return [user for user in users if may_use_site(user, request.scope)]


def may_use_site(user: User, scope: Scope) -> bool:
    return may_book(user) and scopes_for(user, on_site=True).filter(pk=scope.pk).exists()
