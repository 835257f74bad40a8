"""Telling whether a side's database is still the one that was last compared with its peer and with Kafka.

A restore gives no sign of itself, except that the server or the stored rows are new. Every write that a
restore could make unsafe looks for that in its own transaction, so none can slip in before the comparison.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec
from django.db import transaction
from django.db.models.functions import Now
from django.utils.crypto import salted_hmac

from apps.core.alerts import raise_alert, resolve_alert
from apps.core.audit import Operator, audit
from apps.core.db.sql import require_transaction, run_prepared, run_sql
from apps.core.errors import BridgeError, Paused
from apps.core.flags import lock_flags, set_mode
from apps.core.models import AuditEntry, Continuity, Mode, Scope, Side
from timetabler_bridge.restores import Lapse

RESTORE_ALERT = "restore_detected"
UNCHECKED = "restore_check"
CHECK_INTERVAL = timedelta(seconds=20)
CHECKER = Operator("restore check", "A database is behind the other side or Kafka")

# A scope's row is written once, so its `xmin` changes only when a dump is loaded, even one of data alone.
COPY = "concat_ws('/', (SELECT oid FROM pg_database WHERE datname = current_database()), tableoid, xmin)"
# Files that are put back, and a standby that is promoted, are served by a server with another start time.
IS_SAME_DATABASE = f"""(
    server_started_at = pg_postmaster_start_time()
    AND copy = (SELECT {COPY} FROM core_scope WHERE id = scope_id)
)"""
IS_CHECKED = f"""
    SELECT lapses <> '[]', {IS_SAME_DATABASE} FROM core_continuity WHERE scope_id = %s AND side = %s
"""
LONG_UNCHECKED = f"""
    SELECT scope_id, side FROM core_continuity WHERE checked_at < %s AND NOT {IS_SAME_DATABASE}
"""
IDENTITY = f"""
    SELECT {COPY}, left(pg_walfile_name(pg_current_wal_lsn()), 8), pg_postmaster_start_time()
    FROM core_scope WHERE id = %s
"""


class Unchecked(Paused):
    """Writes wait until this database, which has been restarted or replaced, has been checked."""

    def __init__(self) -> None:
        advice = "The check needs an answer from the other side and, after a restore, from Kafka."
        super().__init__(f"{self.title()} {advice} Try again later.", cause=UNCHECKED)


class Restored(Paused):
    """A database was restored to an earlier time, so writes are paused until an operator runs `recover`."""


@dataclass(frozen=True)
class Identity:
    """Recovery to a point in time, and promotion, start a new timeline. A plain restart never does."""

    copy: str
    timeline: str
    server_started_at: datetime


def is_unchecked(error: BridgeError) -> bool:
    """Recognise `Unchecked`, also once it has crossed a port."""
    return error.details.get("cause") == UNCHECKED


def require_continuity(scope: Scope, side: str) -> None:
    """Refuse a write that might rest on what a restore has forgotten. Call it under the side's flags lock."""
    [(has_lapsed, is_checked)] = run_prepared(IS_CHECKED, [scope.pk, side]) or [(False, False)]
    if has_lapsed:
        raise Restored()
    if not is_checked:
        raise Unchecked()


def is_check_due(scope: Scope, side: str) -> bool:
    recent = Continuity.objects.filter(scope=scope, side=side, checked_at__gt=Now() - CHECK_INTERVAL)
    if not recent.exists():
        return True
    [(has_lapsed, is_checked)] = run_prepared(IS_CHECKED, [scope.pk, side])
    return not (has_lapsed or is_checked)


def unchecked_sides(*, since: datetime) -> list[tuple[int, str]]:
    """List the scope id and side of each that needs a check, and has passed none since that time."""
    return run_sql(LONG_UNCHECKED, [since])


def database_identity(scope: Scope) -> Identity:
    return Identity(*run_sql(IDENTITY, [scope.pk])[0])


def continuity_of(scope: Scope, side: str) -> Continuity:
    """A scope from an earlier release gets its row here, and counts as restarted."""
    return Continuity.objects.get_or_create(scope=scope, side=side)[0]


def lapses_of(scope: Scope, side: str) -> list[Lapse]:
    stored = Continuity.objects.filter(scope=scope, side=side).values_list("lapses", flat=True).first()
    return msgspec.convert(stored or [], list[Lapse])


def key_id() -> str:
    """Name the secret key without giving it away."""
    return salted_hmac(__name__, "key id", algorithm="sha256").hexdigest()[:16]


def trust_database(scope: Scope, side: str, **fields: object) -> None:
    """Take the database as it stands for the true one: it is new, or it has been checked or recovered."""
    passed = {"key_id": key_id(), "checked_at": Now(), "kafka_checked_at": Now(), "owes_kafka": False}
    values = vars(database_identity(scope)) | passed | {"lapses": []} | fields
    Continuity.objects.update_or_create(values, scope=scope, side=side)


def pause_for_restore(scope: Scope, side: str, found: Sequence[Lapse]) -> list[Lapse]:
    """Pause a side and open its alert, once its writes in flight have ended. Return all its lapses."""
    with transaction.atomic():
        flags, known = lock_flags(scope, side, exclusive=True), lapses_of(scope, side)
        lapses = list({(each.side, each.witness): each for each in (*found, *known)}.values())
        behind = sorted(map(str, lapses))
        rows = Continuity.objects.filter(scope=scope, side=side)
        rows.update(lapses=msgspec.to_builtins(lapses), checked_at=Now())
        if len(lapses) > len(known):
            audit(scope, side, "restore.detect", by=CHECKER, behind=behind, previous=flags.mode)
        if flags.capture:  # Without it there is no paused mode, and the lapses alone refuse writes.
            set_mode(scope=scope, side=side, mode=Mode.PAUSED, by=CHECKER)
        restored = sorted({each.side for each in lapses})
        raise_alert(scope, side, RESTORE_ALERT, restored=restored, behind=behind)
    return lapses


def forgive_lapses(scope: Scope, side: str, by: Operator, **fields: object) -> None:
    """Let a side leave its pause again. Only a recovery calls this, once the sides agree."""
    require_transaction()
    lock_flags(scope, side, exclusive=True)
    if lapses := lapses_of(scope, side):
        audit(scope, side, "restore.clear", by=by, behind=sorted(map(str, lapses)))
    trust_database(scope, side, **fields)
    if side == Side.TIMETABLER:  # Resource Booking's stays open until the last step.
        resolve_alert(scope, side, RESTORE_ALERT)


def has_enforced(scope: Scope, side: str) -> bool:
    """Say whether a side has enforced since it was last mirror-only, which it cannot do past a shut gate."""
    ends = (Mode.ENFORCING, Mode.MIRROR_ONLY)
    changes = AuditEntry.objects.filter(scope=scope, side=side, action="mode.set", subject__in=ends)
    return changes.order_by("pk").values_list("subject", flat=True).last() == Mode.ENFORCING
