"""The alert for a booking request that was accepted and then turned down. Its user may never look again."""

from collections.abc import Collection

from apps.booking.models import BookingRequest
from apps.booking.planning.plans import PATCH
from apps.core.alerts import raise_alert, resolve_alert
from apps.core.db.sql import run_prepared
from apps.core.models import Scope, Side
from timetabler_bridge.ports import CANARY
from timetabler_bridge.references import LocationRef

REJECTED_ALERT = "booking_rejected"
EXPLANATIONS = {
    "edited_in_timetabler": "A Timetabler user changed one of its dates after the request was made.",
    "superseded": "A later request, edit or change of parts came first, or the ledger was seeded again.",
    "share_key_differs": "One of its dates has been given another share key in Timetabler.",
    "claims_differ": "A room's parts, or whether it is exclusive, changed while it was on its way.",
    "resource_closed": "A room that it names has been closed, or a person is away, for some of its time.",
    "invalid": "A room or person that it names has been deleted or archived.",
    "too_large": "It is over a size limit of Timetabler's.",
    "mirror_only": "Timetabler had gone back to mirror-only.",
    "lease_expired": "It did not reach the timetable in the longest time that a request may wait.",
    "released": "Its hold was released through the API.",
    "voided_by_operator": "An operator voided its hold.",
    "stuck_in_pause": "A cutover or a rollback could wait for it no longer.",
}
UNEXPLAINED = "Timetabler did not write it into the timetable."
ALERTED = f"""
    SELECT details ->> 'booking_id', array_agg((details ->> 'version')::int) FROM core_alert
    WHERE scope_id = %s AND side = 'booking' AND name = '{REJECTED_ALERT}' AND resolved_at IS NULL
      AND details ->> 'booking_id' = ANY(%s::text[])
    GROUP BY 1
"""


def report_rejections(scope: Scope, request_ids: Collection[int]) -> None:
    """Open an alert for each request. It is logged, so it gives the booking's id and not its title."""
    requests = BookingRequest.objects.filter(pk__in=request_ids).order_by("pk")
    for request in requests.select_related("booking", "workflow__reservation"):
        booking, reservation = request.booking, request.workflow.reservation
        if booking.key.startswith(CANARY) and booking.resources == [str(LocationRef(CANARY))]:
            continue  # Nobody is waiting for that room, and the cutover's step reports its own failure.
        raise_alert(
            scope,
            Side.BOOKING,
            REJECTED_ALERT,
            _subject(request),
            booking_id=booking.key,
            version=request.version,
            action=request.action,
            outcome=request.outcome,
            reason=request.reason,
            explanation=EXPLANATIONS.get(request.reason, UNEXPLAINED),
            workflow_id=reservation.key,
            correlation_id=reservation.correlation_id,
        )


def resolve_rejections(scope: Scope, booking_keys: Collection[str], applied_ids: Collection[int]) -> None:
    """Resolve the alert of each of some bookings' requests that one of those just applied has replaced."""
    for booking_key, versions in run_prepared(ALERTED, [scope.pk, list(booking_keys)]):
        requests = BookingRequest.objects.filter(booking__scope=scope, booking__key=booking_key)
        applied = list(requests.filter(pk__in=applied_ids))
        for rejected in requests.filter(version__in=versions).select_related("booking"):
            if any(_replaces(later, rejected) for later in applied):
                resolve_alert(scope, Side.BOOKING, REJECTED_ALERT, _subject(rejected))


def _replaces(later: BookingRequest, rejected: BookingRequest) -> bool:
    """A change to some dates says nothing about a request for the others."""
    is_whole = (later.series is not None and later.action != PATCH) or later.action == "cancel"
    return later.version > rejected.version and (is_whole or rejected.wanted.keys() <= later.wanted.keys())


def _subject(request: BookingRequest) -> str:
    return f"{request.booking.key}, version {request.version}"
