"""Notices of a request for approval. One that is approved gets its booking's."""

from apps.booking.approvals.models import ApprovalRequest
from apps.booking.approvals.queries import approvers_of
from apps.booking.notices.models import Asker, DateChange, Notice
from apps.booking.notices.recording import NewNotices

Kind, State = Notice.Kind, ApprovalRequest.State

KINDS: dict[str, str] = {
    State.AWAITING: Kind.REQUESTED,
    State.DECLINED: Kind.DECLINED,
    State.EXPIRED: Kind.EXPIRED,
}


def record_request(request: ApprovalRequest) -> None:
    """Tell the approvers of a new request, or its organiser that it has come to nothing."""
    if request.state not in KINDS:
        return
    notice = Notice(
        approval=request,
        booking=request.booking,
        version=request.booking.version if request.booking else 0,
        kind=KINDS[request.state],
        asker=Asker.ORGANISER,
        leaves_nothing=not request.is_change,
        for_organiser=bool(request.organiser_id and not request.is_awaiting),
    )
    dates = (
        DateChange(
            each.day,
            each.before,
            each.before,
            margins=each.margins,
            new_margins=each.margins,
            asked=each.after,
        )
        for each in request.requested
    )
    notices = NewNotices(request.scope)
    notices.add_notice(
        notice, dates, [user.pk for user in approvers_of(request)] if request.is_awaiting else ()
    )
    notices.save()
