"""Resource Booking's answers to Timetabler."""

from django.conf import settings

from apps.adapter.hold_recovery import apply_outcome
from apps.adapter.queries import applied_sequence
from apps.adapter.restores import booking_memory, compare_booking
from apps.booking.conflicts import counting_conflicts, periods_of
from apps.core.continuity import require_continuity
from apps.core.errors import Invalid, ResourceConflict
from apps.core.flags import read_flags
from apps.core.models import Side
from apps.core.ports import port_routes
from apps.core.scopes import get_scope
from apps.core.telemetry.refusals import count_refusal
from apps.ledger.models import Reservation
from apps.ledger.queries import known_reservation, reservation_statuses
from apps.ledger.reservations import StaleFencingToken, get_reservation, reserve
from timetabler_bridge.claims import ClaimRequest, patience_for
from timetabler_bridge.ports import Authority, AuthorityStatus
from timetabler_bridge.reservations import Conclusion, ReservationOutcome, ReservationStatus
from timetabler_bridge.restores import BookingMemory, Lapse, TimetablerMemory


class LocalAuthority(Authority):
    def status(self, scope_key: str) -> AuthorityStatus:
        scope = get_scope(scope_key)
        flags = read_flags(scope, Side.BOOKING)
        return AuthorityStatus(flags.mode, flags.reverse_delivery, applied_sequence(scope))

    def reserve(
        self, scope_key: str, *, reservation_id: str, wishes: dict[str, ClaimRequest]
    ) -> ReservationStatus:
        scope, origin = get_scope(scope_key), Reservation.Origin.TIMETABLER
        seconds = settings.BRIDGE_LEASE_SECONDS * patience_for(wishes)
        try:
            with counting_conflicts(scope, origin, periods_of(wishes)):
                reserve(scope=scope, key=reservation_id, wishes=wishes, origin=origin, lease_seconds=seconds)
        except ResourceConflict as conflict:
            # Timetabler settles them. Calling it back from here could find all its threads waiting for us.
            conflict.details["holds"] = conflict.holds
            raise
        return known_reservation(scope, reservation_id)

    def confirm(self, scope_key: str, *, verdict: ReservationOutcome, fencing_token: int) -> None:
        _conclude(scope_key, verdict, fencing_token, applied=True)

    def release(self, scope_key: str, *, verdict: ReservationOutcome, fencing_token: int) -> None:
        _conclude(scope_key, verdict, fencing_token, applied=False)

    def reservation(self, scope_key: str, *, reservation_id: str) -> ReservationStatus | None:
        return next(iter(self.reservations(scope_key, reservation_ids=[reservation_id])), None)

    def reservations(self, scope_key: str, *, reservation_ids: list[str]) -> list[ReservationStatus]:
        scope = get_scope(scope_key)
        require_continuity(scope, Side.BOOKING)  # Timetabler commits commands on the strength of this.
        return reservation_statuses(scope, reservation_ids)

    def conclude(self, scope_key: str, *, conclusions: list[Conclusion]) -> list[str]:
        scope, receipts, passed_over = get_scope(scope_key), [], []
        known = reservation_statuses(scope, [each.verdict.reservation_id for each in conclusions])
        tokens = {each.id: each.fencing_token for each in known}
        for each in conclusions:
            if tokens.get(id := each.verdict.reservation_id) == each.fencing_token:
                receipts.append(each.verdict)
            else:
                count_refusal(scope, StaleFencingToken.code, reservation_id=id)
                passed_over.append(id)
        apply_outcome(scope, *receipts)
        return passed_over

    def memory(self, scope_key: str) -> BookingMemory:
        return booking_memory(get_scope(scope_key))

    def compare(self, scope_key: str, *, timetabler: TimetablerMemory) -> list[Lapse]:
        return compare_booking(get_scope(scope_key), timetabler)


def _conclude(scope_key: str, receipt: ReservationOutcome, token: int, *, applied: bool) -> None:
    if applied != (receipt.outcome == "applied"):
        raise Invalid("verdict", "Must be applied to confirm, and rejected or voided to release")
    scope = get_scope(scope_key)
    get_reservation(scope, receipt.reservation_id, token=token)
    apply_outcome(scope, receipt)


urlpatterns = port_routes(Authority, LocalAuthority())
