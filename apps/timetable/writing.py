"""The one way in which the timetable changes."""

from collections.abc import Callable
from functools import partial

import structlog
from django.db import transaction

from apps.core import metrics, tracing
from apps.core.errors import Paused, RequestIdReused
from apps.core.flags import lock_flags
from apps.core.models import Flags, Mode, Scope, Side
from apps.core.stopwatch import Stopwatch
from apps.outbox.capture import capture, lock_aggregates, next_member
from apps.timetable.mapped import check_mapped_activities, is_mapped
from apps.timetable.models import Receipt
from apps.timetable.planning import Wanted, plan_changes, read_changes, with_indirect_changes
from apps.timetable.receipts import claim_request_id, report_reuse
from apps.timetable.reserving import Grant, commit_reserving, coordinate
from apps.timetable.storage import store_states
from apps.timetable.verdicts import record_sequence
from timetabler_bridge.changes import ChangeRequest
from timetabler_bridge.states import Key
from timetabler_bridge.wire import digest

log = structlog.get_logger(__name__)

Admit = Callable[[Flags, Receipt], None]


def apply_changes(
    *,
    scope: Scope,
    request: ChangeRequest,
    origin: str,
    actor: str,
    source: str = "",
    admit: Admit | None = None,
) -> Receipt:
    """Apply a request whole or not at all, and once however often it is repeated.

    While the scope enforces, it reserves first. The receipt, the timetable and the change set
    commit together. `source` names the import that owns any new activities.
    `admit` joins the transaction, a repeat's too, once the flags are locked and
    the receipt is known: what it writes commits with the request, and what it raises refuses it.
    """
    try:
        with (
            tracing.span("timetable.write", scope=scope.key, request_id=request.request_id, origin=origin),
            metrics.WRITE_TIME.labels(scope.key, origin).time(),
        ):
            wanted = read_changes(request.changes, scope.zone)
            commit = partial(_commit, scope, request, wanted, origin, actor, source, admit)
            receipt = commit_reserving(scope, request.request_id, commit)
    except RequestIdReused:
        report_reuse(scope, request_id=request.request_id, origin=origin)
        raise
    log.info(
        "timetable_written",
        scope=scope.key,
        request_id=receipt.request_id,
        outcome=receipt.outcome,
        sequence=receipt.source_sequence,
    )
    return receipt


def _commit(
    scope: Scope,
    request: ChangeRequest,
    wanted: dict[Key, Wanted],
    origin: str,
    actor: str,
    source: str,
    admit: Admit | None,
    grant: Grant | None,
) -> Receipt:
    waiting = Stopwatch()
    with transaction.atomic(durable=True):
        # Activities are written side by side. A term or a resource is written alone, so that no
        # activity can come to depend on it between our finding its dependants and our commit. So is a
        # booking's activity, which is checked for clashes here when there is no authority to ask.
        alone = any(key.type != "activity" or is_mapped(key) for key in wanted)
        with waiting:
            flags = lock_flags(scope, Side.TIMETABLER, exclusive=alone)
        receipt, is_new = claim_request_id(
            scope, request_id=request.request_id, request_hash=digest(request), origin=origin, actor=actor
        )
        if admit:
            admit(flags, receipt)
        if not is_new:
            metrics.WRITES.labels(scope.key, origin, "repeat").inc()
            return receipt
        if flags.mode == Mode.PAUSED:
            raise Paused()
        wanted = with_indirect_changes(scope, wanted)
        with waiting:
            heads = lock_aggregates(scope, Side.TIMETABLER, wanted)
        changed = plan_changes(scope, wanted)
        if not changed:
            metrics.WRITES.labels(scope.key, origin, "no_op").inc()
            return receipt
        check_mapped_activities(scope, wanted, changed)
        members = [next_member(key, heads, state) for key, state in changed.items()]
        reserved = coordinate(scope, flags, changed, members, grant)
        store_states(scope, changed, source=source)
        if flags.capture:
            receipt.source_sequence = capture(
                scope=scope,
                flags=flags,
                members=members,
                origin=origin,
                request_id=request.request_id,
                reservation_id=reserved.reservation_id if reserved else None,
                waiting=waiting,
            ).sequence
        if reserved:
            record_sequence(reserved, receipt.source_sequence)
        receipt.outcome, receipt.lock_wait_ms = Receipt.Outcome.APPLIED, waiting.milliseconds
        receipt.save(update_fields=["outcome", "source_sequence", "lock_wait_ms"])
    metrics.WRITES.labels(scope.key, origin, "applied").inc()
    metrics.LOCK_WAIT.labels(scope.key, Side.TIMETABLER).observe(waiting.seconds)
    return receipt
