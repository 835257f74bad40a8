"""Resource Booking's half of noticing a restore."""

from collections.abc import Iterator

from apps.adapter.models import Cursor, InboxEntry
from apps.adapter.queries import applied_sequence
from apps.core.continuity import continuity_of, lapses_of
from apps.core.flags import has_lapses, read_flags
from apps.core.models import Continuity, Flags, Mode, Scope, Side
from apps.ledger.models import Reservation
from apps.outbox.self_check import SelfCheck
from timetabler_bridge.restores import Applied, BookingMemory, Lapse, TimetablerMemory

SIDE = Side.BOOKING


def booking_memory(scope: Scope) -> BookingMemory:
    flags = read_flags(scope, SIDE)
    # A seed supersedes the reservations before it, among them any that a recovery has given up.
    confirmed = Reservation.objects.filter(
        scope=scope, source_sequence__isnull=False, fencing_token__gt=flags.token_floor
    )
    inbox = InboxEntry.objects.filter(scope=scope).order_by("sequence")
    applied = inbox.values_list("sequence", "event_id").last()
    return BookingMemory(
        enforces=flags.mode == Mode.ENFORCING,
        token_floor=flags.token_floor,
        last_confirmed=confirmed.order_by("source_sequence").values_list("key", flat=True).last(),
        last_applied=Applied(*applied) if applied else None,
        compared_sequence=_compared_sequence(continuity_of(scope, SIDE)),
        lapses=lapses_of(scope, SIDE),
        is_recovering=is_recovering(scope),
    )


def compare_booking(scope: Scope, timetabler: TimetablerMemory) -> list[Lapse]:
    """Judge this side against one page of what Timetabler remembers. Only the last page can clear it."""
    check = SelfCheck(scope, SIDE)
    if is_recovering(scope) or timetabler.after > _compared_sequence(check.continuity):
        return []  # The page was read for a database that has been replaced since.
    forgotten = next(_forgotten(scope, check.flags, timetabler), None)
    found = timetabler.lapses + ([Lapse("booking", "timetabler", forgotten)] if forgotten else [])
    if found or timetabler.is_last:
        return check.conclude(found, compared_sequence=timetabler.through)
    rows = Continuity.objects.filter(pk=check.continuity.pk)
    rows.exclude(compared_sequence__gt=timetabler.through).update(compared_sequence=timetabler.through)
    return []


def is_recovering(scope: Scope) -> bool:
    return Cursor.objects.filter(scope=scope, is_recovering=True).exists()


def awaits_recovery(scope: Scope) -> bool:
    """Say whether a restore has been noticed, and its recovery has yet to begin or to end."""
    return has_lapses(scope, SIDE) or is_recovering(scope)


def _compared_sequence(continuity: Continuity) -> int:
    """This is not the adapter's cursor, which a restored side may move past what its ledger has forgotten."""
    compared = continuity.compared_sequence
    return applied_sequence(continuity.scope) if compared is None else compared


def _forgotten(scope: Scope, flags: Flags, timetabler: TimetablerMemory) -> Iterator[str]:
    # Resource Booking takes a seed's floor first, and is the first to stop enforcing.
    if timetabler.token_floor > flags.token_floor:
        yield "the last cutover"
    same_seed = timetabler.token_floor == flags.token_floor
    if same_seed and timetabler.is_mirror_only and flags.mode == Mode.ENFORCING:
        yield "the last rollback"
    known = Reservation.objects.filter(scope=scope, key__in=timetabler.committed)
    if unknown := set(timetabler.committed) - set(known.values_list("key", flat=True)):
        yield f"reservation {min(unknown)}, which Timetabler committed"
