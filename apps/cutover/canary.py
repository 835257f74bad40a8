"""A create, an update and a cancel that go the way of every booking, in a room that nobody else uses."""

import uuid
from datetime import timedelta

from django.utils import timezone

from apps.adapter.queries import applied_sequence
from apps.adapter.workflows import open_workflows
from apps.booking.bookings import BookingBody, cancel_booking, place_booking
from apps.booking.models import Allocation, Booking, BookingRequest, Opening
from apps.core.audit import Operator
from apps.core.models import Scope
from apps.core.ports import timetabler
from apps.cutover.status import CANARY_RESOURCE, StepFailed, wait_for_none
from apps.ledger.models import Claim
from timetabler_bridge.ports import CANARY

ADVICE = "Check that Kafka, both publishers, the command consumer and the adapter run, then repeat the step."
HOUR = timedelta(hours=1)


def try_canary(scope: Scope, by: Operator) -> dict[str, str]:
    """Prove the round trip, and name its booking. What an earlier try left is removed first."""
    _await_workflows(scope)
    remove_canary(scope, by)
    _set_room(scope, True, by)
    Opening.objects.get_or_create(scope=scope, pattern=CANARY_RESOURCE)
    key, tomorrow = f"{CANARY}-{uuid.uuid4()}", timezone.now().astimezone(scope.zone) + timedelta(days=1)
    noon = tomorrow.replace(hour=12, minute=0, second=0, microsecond=0)
    for version, (action, start) in enumerate({"create": noon, "update": noon + HOUR}.items(), 1):
        times = start.isoformat(), (start + HOUR).isoformat()
        body = BookingBody(version, "Cutover canary", [CANARY_RESOURCE], *times)
        _expect(place_booking(scope=scope, key=key, body=body, by=by), action, [start])
    _expect(cancel_booking(scope=scope, key=key, version=3, by=by), "cancel", [])
    _set_room(scope, False, by)
    remove_canary(scope, by)
    return {"booking": key}


def remove_canary(scope: Scope, by: Operator) -> None:
    Opening.objects.filter(scope=scope, pattern=CANARY_RESOURCE).delete()
    timetabler().set_canary(scope.key, present=False, operator=by.name)


def _set_room(scope: Scope, present: bool, by: Operator) -> None:
    timetabler().set_canary(scope.key, present=present, operator=by.name)
    sequence = timetabler().status(scope.key).source_sequence
    wait_for_none(lambda: [f"change set {sequence}"] if applied_sequence(scope) < sequence else [], ADVICE)


def _await_workflows(scope: Scope) -> None:
    ours = open_workflows(scope).filter(request__booking__key__startswith=CANARY)
    wait_for_none(lambda: [f"the canary's workflow {workflow}" for workflow in ours.all()], ADVICE)


def _expect(booking: Booking, action: str, starts: list[object]) -> None:
    """Check Timetabler's receipt, the mirror that its echo made, and the ledger."""
    scope = booking.scope
    _await_workflows(scope)
    request = booking.requests.get(version=booking.version)
    if request.outcome != BookingRequest.Outcome.APPLIED:
        raise StepFailed(f"The canary's {action} was {request.outcome} ({request.reason}). {ADVICE}")
    mirrored = [row.start for row in Allocation.objects.filter(scope=scope, resource=CANARY_RESOURCE)]
    claims = Claim.objects.filter(resource__scope=scope, resource__key=CANARY_RESOURCE, hold=None)
    if not mirrored == [claim.during.lower for claim in claims] == starts:
        raise StepFailed(f"The canary's {action} was applied, but the mirror or the ledger does not show it.")
