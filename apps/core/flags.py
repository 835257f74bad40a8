"""Reading and changing a side's mode and switches."""

from django.conf import settings
from django.db import transaction

from apps.core.audit import Operator, audit
from apps.core.db.rows import load_row
from apps.core.db.sql import require_transaction, run_prepared
from apps.core.errors import Invalid, NotAllowedNow
from apps.core.models import Continuity, Flags, Mode, Scope, Side

PUBLISHING_SWITCHES = ("capture", "publication", "activation_approved")  # The mirror needs all three.
SWITCHES: dict[str, tuple[str, ...]] = {
    Side.TIMETABLER: (*PUBLISHING_SWITCHES, "engine_responses", "reverse_delivery"),
    Side.BOOKING: ("application", "reverse_delivery"),
}
RECOVER_FIRST = "A database was restored to an earlier time. Only `recover` can end this pause."
NOTHING_PUBLISHED = "Nothing is published yet, so Resource Booking cannot see the timetable."
GO_LIVE = "The “Go live” page of Resource Booking's console has the steps."
READ_FLAGS = "SELECT {columns} FROM core_flags WHERE scope_id = %s AND side = %s"


def read_flags(scope: Scope, side: str) -> Flags:
    if flags := load_row(Flags, READ_FLAGS, [scope.pk, side]):
        return flags
    raise Flags.DoesNotExist()


def lock_flags(scope: Scope, side: str, *, exclusive: bool = False) -> Flags:
    """Take the side's first lock and return its flags, which cannot change until the transaction ends.

    The lock is advisory because PostgreSQL queues those fairly. With `FOR SHARE`, a steady flow of
    writers could keep a pause waiting for ever.
    """
    require_transaction()
    function = "pg_advisory_xact_lock" if exclusive else "pg_advisory_xact_lock_shared"
    run_prepared(f"SELECT {function}(%s::int, %s::int)", [Side.values.index(side) + 1, scope.pk])
    return read_flags(scope, side)


def has_lapses(scope: Scope, side: str) -> bool:
    """Say whether the side is paused because of a restore."""
    return Continuity.objects.filter(scope=scope, side=side).exclude(lapses=[]).exists()


def is_unpublished(flags: Flags) -> bool:
    return flags.side == Side.TIMETABLER and not all(getattr(flags, name) for name in PUBLISHING_SWITCHES)


def unpublished_note(scope: Scope) -> str:
    """Say so if what is written to the timetable stays in Timetabler. Only that side knows."""
    if Side.TIMETABLER not in settings.BRIDGE_SIDES:
        return ""
    if not is_unpublished(read_flags(scope, Side.TIMETABLER)):
        return ""
    return f"Nothing is being published, so Resource Booking does not see this scope's changes. {GO_LIVE}"


def set_flags(*, scope: Scope, side: str, by: Operator, **switches: bool) -> Flags:
    """Change switches, once the writes in flight have ended. Setting what is set records nothing."""
    if unknown := switches.keys() - SWITCHES[side]:
        raise Invalid(min(unknown), f"The {side} side's flags are {', '.join(SWITCHES[side])}")
    with transaction.atomic():
        flags = lock_flags(scope, side, exclusive=True)
        changed = {name: value for name, value in switches.items() if getattr(flags, name) != value}
        for name, value in changed.items():
            setattr(flags, name, value)
        _refuse_unsafe(flags)
        if changed:
            flags.save()
            audit(scope, side, "flags.set", by=by, **changed)
    return flags


def set_mode(*, scope: Scope, side: str, mode: str, by: Operator) -> Flags:
    """Move one side between modes, always by way of a pause, once its writes in flight have ended.

    Only cutover and rollback call this. They keep the two sides in step.
    """
    with transaction.atomic():
        flags = lock_flags(scope, side, exclusive=True)
        previous = flags.mode
        if mode == previous:
            return flags
        if Mode.PAUSED not in (previous, mode):
            raise NotAllowedNow(f"Pause the {side} side first.")
        if previous == Mode.PAUSED and has_lapses(scope, side):
            raise NotAllowedNow(RECOVER_FIRST)
        if mode == Mode.ENFORCING and not flags.seeded:
            raise NotAllowedNow(f"The {side} side has been mirror-only since the ledger was last seeded.")
        flags.mode, flags.seeded = mode, flags.seeded and mode != Mode.MIRROR_ONLY
        _refuse_unsafe(flags)
        flags.save()
        audit(scope, side, "mode.set", mode, by=by, previous=previous)
    return flags


def set_token_floor(*, scope: Scope, side: str, token: int, by: Operator) -> None:
    """Record a seed of the ledger. From now on nothing that was reserved before it can be committed."""
    with transaction.atomic():
        flags = lock_flags(scope, side, exclusive=True)
        if flags.mode != Mode.PAUSED or token < flags.token_floor:
            raise NotAllowedNow("The floor can only be raised, and only while the side is paused.")
        flags.token_floor, flags.seeded = token, True
        flags.save()
        audit(scope, side, "floor.set", token, by=by)


def _refuse_unsafe(flags: Flags) -> None:
    if not flags.capture and flags.mode != Mode.MIRROR_ONLY:
        raise NotAllowedNow("Capture can be off only while the scope is mirror-only.")
    if flags.reverse_delivery and flags.mode == Mode.MIRROR_ONLY:
        raise NotAllowedNow("Reverse delivery cannot be on while the scope is mirror-only.")
    if flags.publication and not flags.capture:
        raise NotAllowedNow("Publication needs capture, or the mirror would miss changes.")
