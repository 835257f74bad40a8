"""Applying checked change sets in sequence order: inbox rows, mirrors and cursor commit together."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

import structlog
from django.db import connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from apps.adapter.models import Cursor, InboxEntry
from apps.adapter.projection import Sourced, advance_mirrors
from apps.adapter.workflows import close_workflows
from apps.core.continuity import Restored
from apps.core.db.rows import load_row
from apps.core.db.sql import copy_rows, require_transaction, run_prepared
from apps.core.models import Scope, Side
from apps.core.telemetry import metrics
from apps.core.telemetry.stopwatch import Stopwatch
from apps.ledger.closure import close_reservations
from apps.outbox.lost_change_sets import written_off
from timetabler_bridge.reservations import BOOKING_ORIGIN, ReservationOutcome
from timetabler_bridge.wire import Envelope

GAP = "sequence_gap"
CONFLICTING_REPEAT = "conflicting_repeat"
# An inbox entry's columns: those that its envelope has under the same name, and then the rest.
COPIED = ("event_id", "transaction_hash", "correlation_id", "captured_at")
ENTRY_COLUMNS = (*COPIED, "scope_id", "sequence", "member_count", "applied_at", "apply_ms")
LOCK_CURSOR = "SELECT {columns} FROM adapter_cursor WHERE scope_id = %s FOR UPDATE"
MOVE_CURSOR = "UPDATE adapter_cursor SET applied_sequence = %s WHERE id = %s"
log = structlog.get_logger(__name__)


def lock_cursor(scope: Scope) -> Cursor:
    require_transaction()
    return (
        load_row(Cursor, LOCK_CURSOR, [scope.pk])
        or Cursor.objects.select_for_update().get_or_create(scope=scope)[0]
    )


def apply_in_order(
    scope: Scope, cursor: Cursor, arrivals: Sequence[Envelope | str]
) -> tuple[int, str | None]:
    """Apply arrivals up to the first fault. Return how many were dealt with, and that fault's code.

    An arrival is an envelope, or the code of what was wrong with its record.
    """
    if cursor.is_recovering:
        raise Restored()
    envelopes = [arrival for arrival in arrivals if isinstance(arrival, Envelope)]
    old = [each.source_sequence for each in envelopes if each.source_sequence <= cursor.applied_sequence]
    ids = [each.event_id for each in envelopes]
    lost = written_off(scope, Side.BOOKING, ids) if cursor.was_recovered else set()
    passed_over = 0
    hashes = dict(_entries(scope, old).values_list("sequence", "transaction_hash")) if old else {}
    fresh: list[Envelope] = []
    repeats: Counter[int] = Counter()
    fault = None
    for arrival in arrivals:
        if isinstance(arrival, str):
            fault = arrival
            break
        if arrival.event_id in lost:
            passed_over += 1
            continue
        sequence, expected = arrival.source_sequence, cursor.applied_sequence + len(fresh) + 1
        if sequence > expected:
            fault = GAP
            break
        # A sequence that a snapshot passed over has no inbox row, and counts as a repeat.
        if hashes.setdefault(sequence, arrival.transaction_hash) != arrival.transaction_hash:
            fault = CONFLICTING_REPEAT
            break
        if sequence == expected:
            fresh.append(arrival)
        else:
            repeats[sequence] += 1
    if fresh:
        _apply(scope, cursor, fresh)
    for times in set(repeats.values()):
        repeated = [sequence for sequence, count in repeats.items() if count == times]
        _entries(scope, repeated).update(repeats=F("repeats") + times)
    metrics.DELIVERIES.labels(scope.key, "repeat").inc(repeats.total())
    return len(fresh) + repeats.total() + passed_over, fault


def _entries(scope: Scope, sequences: Sequence[int]) -> QuerySet[InboxEntry]:
    return InboxEntry.objects.filter(scope=scope, sequence__in=sequences)


def _apply(scope: Scope, cursor: Cursor, envelopes: Sequence[Envelope]) -> None:
    with Stopwatch() as writing:
        # An echo is known by its reservation. It confirms and acknowledges, and never sends a command.
        receipts = [
            ReservationOutcome(e.reservation_id, "applied", "", e.source_sequence)
            for e in envelopes
            if e.reservation_id
        ]
        if receipts:
            close_reservations(scope, receipts)
        history = [Sourced(e.source_sequence, member) for e in envelopes for member in e.members]
        advance_mirrors(scope, history)
        if echoes := [e.reservation_id for e in envelopes if e.origin == BOOKING_ORIGIN and e.reservation_id]:
            close_workflows(scope, envelopes[-1].source_sequence, reservation_ids=echoes)
        connection.check_constraints()  # Left to the commit, this work would be missing from both times.
    copied, timing = attrgetter(*COPIED), (timezone.now(), writing.milliseconds)
    rows = ((*copied(e), scope.pk, e.source_sequence, len(e.members), *timing) for e in envelopes)
    copy_rows(InboxEntry, ENTRY_COLUMNS, rows)
    cursor.applied_sequence = envelopes[-1].source_sequence
    run_prepared(MOVE_CURSOR, [cursor.applied_sequence, cursor.pk])
    transaction.on_commit(lambda: _report_applied(scope, envelopes, writing.seconds), robust=True)


def _report_applied(scope: Scope, envelopes: Sequence[Envelope], seconds: float) -> None:
    """Count and log a batch of change sets that has committed."""
    metrics.APPLY_TIME.labels(scope.key).observe(seconds)
    metrics.DELIVERIES.labels(scope.key, "applied").inc(len(envelopes))
    metrics.ECHOES.labels(scope.key).inc(sum(each.origin == BOOKING_ORIGIN for each in envelopes))
    now, delay, scoped = timezone.now(), metrics.MIRROR_DELAY.labels(scope.key), log.bind(scope=scope.key)
    for envelope in envelopes:
        delay.observe(max(now.timestamp() - envelope.captured_at.timestamp(), 0))
        ids = {name: getattr(envelope, name) for name in ("event_id", "request_id", "correlation_id")}
        scoped.info("change_set_applied", sequence=envelope.source_sequence, **ids)
