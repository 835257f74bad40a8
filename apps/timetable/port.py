"""Timetabler's answers to Resource Booking."""

from apps.core.audit import Operator
from apps.core.errors import Invalid
from apps.core.flags import SWITCHES, read_flags, set_flags, set_token_floor
from apps.core.models import Mode, Side
from apps.core.ports import port_routes
from apps.core.scopes import get_scope
from apps.outbox.queries import position
from apps.outbox.snapshot import snapshot_page
from apps.timetable.backfill.uncaptured import count_uncaptured
from apps.timetable.cutover import backlog_of, change_mode, set_canary
from apps.timetable.inspection import activity_ids, inspect_activities
from apps.timetable.restores import compare_timetabler, end_restore, losses_of
from apps.timetable.write.outcomes import find_outcome, record_abort
from apps.timetable.write.reemission import reemit_activities
from apps.timetable.write.reinstatement import reinstate_occurrence
from timetabler_bridge.inspection import Inspection
from timetabler_bridge.ports import Backlog, SnapshotPage, Timetabler, TimetablerStatus
from timetabler_bridge.reservations import ReservationOutcome
from timetabler_bridge.restores import BookingMemory, Lapse, Losses, Reinstatement


class LocalTimetabler(Timetabler):
    def status(self, scope_key: str) -> TimetablerStatus:
        scope = get_scope(scope_key)
        flags = read_flags(scope, Side.TIMETABLER)
        switches = {name: getattr(flags, name) for name in SWITCHES[Side.TIMETABLER]}
        sequences = position(scope, Side.TIMETABLER)
        return TimetablerStatus(flags.mode, switches, *sequences, flags.seeded, flags.token_floor)

    def snapshot(self, scope_key: str, *, watermark: int | None = None, after: int = 0) -> SnapshotPage:
        return snapshot_page(get_scope(scope_key), watermark=watermark, after=after)

    def activity_ids(self, scope_key: str, *, after: str | None = None) -> list[str]:
        return activity_ids(get_scope(scope_key), after=after or "")

    def inspect(self, scope_key: str, *, ids: list[str]) -> Inspection:
        return inspect_activities(get_scope(scope_key), ids)

    def reemit(
        self, scope_key: str, *, versions: dict[str, int], operator: str, reason: str, restore: bool = False
    ) -> None:
        by = Operator(operator, reason)
        reemit_activities(scope=get_scope(scope_key), versions=versions, restore=restore, by=by)

    def verdict(self, scope_key: str, *, reservation_id: str) -> ReservationOutcome | None:
        return find_outcome(get_scope(scope_key), reservation_id)

    def void(self, scope_key: str, *, reservation_id: str, reason: str) -> ReservationOutcome:
        return record_abort(get_scope(scope_key), reservation_id, "voided", reason)

    def set_mode(self, scope_key: str, *, mode: str, operator: str, reason: str) -> None:
        if mode not in Mode.values:
            raise Invalid("mode", f"Must be one of {', '.join(Mode.values)}")
        change_mode(scope=get_scope(scope_key), mode=mode, by=Operator(operator, reason))

    def set_ingress(self, scope_key: str, *, on: bool, operator: str, reason: str) -> None:
        by = Operator(operator, reason)
        set_flags(scope=get_scope(scope_key), side=Side.TIMETABLER, by=by, reverse_delivery=on)

    def set_token_floor(self, scope_key: str, *, token: int, operator: str, reason: str) -> None:
        by = Operator(operator, reason)
        set_token_floor(scope=get_scope(scope_key), side=Side.TIMETABLER, token=token, by=by)

    def set_canary(self, scope_key: str, *, present: bool, operator: str) -> None:
        set_canary(scope=get_scope(scope_key), present=present, by=Operator(operator))

    def backlog(self, scope_key: str) -> Backlog:
        return backlog_of(get_scope(scope_key))

    def uncaptured(self, scope_key: str) -> int:
        return count_uncaptured(get_scope(scope_key))

    def compare(self, scope_key: str, *, booking: BookingMemory | None) -> list[Lapse]:
        return compare_timetabler(get_scope(scope_key), booking)

    def losses(self, scope_key: str) -> Losses:
        return losses_of(get_scope(scope_key))

    def reinstate(self, scope_key: str, *, occurrence: Reinstatement, operator: str, reason: str) -> None:
        reinstate_occurrence(scope=get_scope(scope_key), occurrence=occurrence, by=Operator(operator, reason))

    def end_restore(self, scope_key: str, *, token: int, operator: str, reason: str) -> None:
        end_restore(get_scope(scope_key), token=token, by=Operator(operator, reason))


urlpatterns = port_routes(Timetabler, LocalTimetabler())
