"""Claims on Resource Booking's own resources. They are confirmed at once, in every mode."""

from collections.abc import Mapping

from apps.booking.conflicts import naming_rooms
from apps.booking.slots import Wanted
from apps.core.models import Scope
from apps.ledger.claims import replace_claims
from timetabler_bridge.claims import ClaimRequest, claim_request
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.references import occurrence_owner


def claim_at_once(scope: Scope, plan: FloorPlan, bookings: Mapping[str, Wanted]) -> None:
    """Give some bookings' dates exactly what they want, or refuse them all."""
    requests = {}
    for key, wanted in bookings.items():
        for day, slot in wanted.items():
            request = claim_request(slot.resources, [slot.period], None, plan) if slot else ClaimRequest()
            requests[occurrence_owner(key, day)] = request
    with naming_rooms(scope):
        replace_claims(scope, requests)
