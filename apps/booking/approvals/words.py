"""What both the site's queue and the console say of a request."""

from django.template.defaultfilters import pluralize

from apps.booking.approvals.models import ApprovalRequest
from apps.booking.models import RoomGroup
from apps.booking.organisers import details_of
from timetabler_bridge.dates_in_words import period_in_words
from timetabler_bridge.words import listed

STANDINGS = {
    "free": "Free",
    "contested": "Also requested",
    "blocked": "Not free",
    "begun": "Has begun",
    "dropped": "Given up",
}


def dates_in_words(request: ApprovalRequest) -> str:
    first, *others = request.events
    more = f", and {len(others)} more date{pluralize(len(others))}" if others else ""
    return period_in_words(first.start, first.end, request.scope.zone) + more


def asker_in_words(request: ApprovalRequest) -> str:
    return details_of(request.organiser) if request.organiser else "Erased"


def groups_awaited(request: ApprovalRequest) -> str:
    names = RoomGroup.objects.filter(pk__in=request.awaits).order_by("name")
    return listed(names) or "a group that has been removed"


def approval_in_words(request: ApprovalRequest) -> str:
    """Say what came of approving."""
    if request.is_awaiting:
        return f"Your approval is recorded. The request still awaits approval for {groups_awaited(request)}."
    if request.booking and request.booking.status == "pending":
        return "The request is approved. The room is held, and is being written into the timetable."
    return "The request is approved, and the room is booked."
