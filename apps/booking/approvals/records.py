"""A request's row: making it from a plan, locking it, and closing it."""

from collections.abc import Collection, Mapping
from datetime import date

import msgspec
from django.contrib.auth.models import User
from django.utils import timezone

from apps.booking.aggregate import BookingAggregate
from apps.booking.approvals.models import ApprovalRequest, RequestedDate
from apps.booking.bodies import BookingBody, BookingPatch, OccurrenceBody
from apps.booking.notices.approvals import record_request
from apps.booking.planning.plans import Plan
from apps.booking.rules.rulebook import JUST_BEGUN, Ruling
from apps.core.audit import Operator, audit
from apps.core.db.sql import require_transaction
from apps.core.errors import BridgeError
from apps.core.models import Side

State = ApprovalRequest.State
Asked = BookingBody | BookingPatch | OccurrenceBody
KINDS: dict[str, type[Asked]] = {"booking": BookingBody, "patch": BookingPatch, "date": OccurrenceBody}


class RequestClosed(BridgeError):
    """The request no longer awaits approval."""

    code = "request_closed"

    @classmethod
    def as_(cls, state: str) -> "RequestClosed":
        return cls(
            f"This request no longer awaits approval. It was {State(state).label.lower()}.", state=state
        )


def requested_dates(aggregate: BookingAggregate, plan: Plan) -> list[RequestedDate]:
    """List the dates that a plan changes. An old date is listed only as the new one that it becomes."""
    held, series = aggregate.expected(), plan.series or aggregate.series
    moved = {source for day, source in plan.was.items() if plan.wanted.get(day)}
    dates = (
        RequestedDate(day, held.get(plan.was.get(day, day)), slot, series.margins_on(day), plan.was.get(day))
        for day, slot in sorted(plan.wanted.items())
        if slot or not (day in moved or day in plan.was)
    )
    return [each for each in dates if each.before != each.after]


def drafted(
    aggregate: BookingAggregate,
    body: Asked,
    day: date | None,
    dates: Collection[RequestedDate],
    rulings: Mapping[date, Ruling],
) -> ApprovalRequest:
    """Give the unsaved row of a request that takes new time in some group that must approve."""
    booking, slots = aggregate.booking, [each.after for each in dates if each.after]
    return ApprovalRequest(
        scope_id=booking.scope_id,
        key=booking.key,
        booking=booking if booking.version else None,
        is_change=bool(booking.version),
        kind=next(name for name, kind in KINDS.items() if isinstance(body, kind)),
        body=msgspec.to_builtins(body),
        day=day,
        dates=msgspec.to_builtins(dates),
        title=slots[-1].title,
        rooms=sorted({key for slot in slots for key in slot.resources}),
        start=min(slot.start for slot in slots),
        end=max(slot.end for slot in slots),
        expires_at=max(ruling.new_from for ruling in rulings.values() if ruling.new_from) + JUST_BEGUN,
        awaits=sorted({group.pk for ruling in rulings.values() for group in ruling.approving}),
    )


def body_of(request: ApprovalRequest) -> Asked:
    body: Asked = msgspec.convert(request.body, KINDS[request.kind])
    return body


def lock_awaiting(request: ApprovalRequest) -> ApprovalRequest:
    """Read a request again under its lock, which comes after its booking's and its organiser's."""
    require_transaction()
    locked = ApprovalRequest.objects.select_for_update(no_key=True).get(pk=request.pk)
    if not locked.is_awaiting:
        raise RequestClosed.as_(locked.state)
    return locked


def close(
    locked: ApprovalRequest, state: str, *, by: Operator, decider: User | None = None, reason: str = ""
) -> None:
    """End a request's wait. A reason may name people, so it stays out of the audit log."""
    locked.state, locked.reason, locked.decided_at, locked.decided_by = state, reason, timezone.now(), decider
    locked.save(update_fields=["state", "reason", "decided_at", "decided_by", "booking"])
    record(locked, state, by)
    record_request(locked)


def record(request: ApprovalRequest, action: str, by: Operator, **details: object) -> None:
    audit(
        request.scope, Side.BOOKING, f"approval.{action}", request.key, by=by, request=request.pk, **details
    )
