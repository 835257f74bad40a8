"""Keeping Kafka records that cannot be processed yet, and an operator's two ways to clear one."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import structlog
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from apps.core.alerts import raise_alert, resolve_alert
from apps.core.audit import Operator, audit, audit_alone
from apps.core.consumers.failures import INTERNAL_ERROR, is_database_trouble
from apps.core.db.sql import run_prepared
from apps.core.errors import NotAllowedNow
from apps.core.models import HeldRecord, Scope
from apps.core.scopes import find_scope
from timetabler_bridge.kafka import Record

log = structlog.get_logger(__name__)

State = HeldRecord.State
ALERT = "record_quarantined"
PARKED_COLUMNS = [field.attname for field in HeldRecord._meta.concrete_fields if not field.primary_key]
QUOTED = '"{}"'
PARK = f"""
    INSERT INTO core_heldrecord ({", ".join(map(QUOTED.format, PARKED_COLUMNS))})
    VALUES ({", ".join(["%s"] * len(PARKED_COLUMNS))}) ON CONFLICT DO NOTHING
"""


def group_by_scope(consumer: str, records: Sequence[Record]) -> Iterator[tuple[Scope, list[Record]]]:
    """Split a batch by scope, keeping each scope's order. Records of no known scope are quarantined."""
    groups: dict[bytes, list[Record]] = defaultdict(list)
    for record in records:
        groups[record.key].append(record)
    for key, group in groups.items():
        try:
            scope, reason = _scope_of(key), "unknown_scope"
        except Exception as error:
            if is_database_trouble(error):
                raise
            log.error("record_key_crashed", consumer=consumer, offset=group[0].offset, exc_info=error)
            scope, reason = None, INTERNAL_ERROR
        if scope:
            yield scope, group
        else:
            for record in group:
                quarantine_without_scope(consumer, record, reason)


def park(consumer: str, scope: Scope, records: Iterable[tuple[Record, int | None]]) -> None:
    """Keep records, each with its sequence if it has one. A record that is fetched again is kept once."""
    rows = [_row(consumer, scope, record, sequence) for record, sequence in records]
    with transaction.atomic():
        for row in rows:  # The ORM would send each payload as text, at twice its size.
            run_prepared(PARK, [getattr(row, name) for name in PARKED_COLUMNS])


def quarantine_without_scope(consumer: str, record: Record, reason: str) -> None:
    """Keep a record of no known scope and quarantine it, unless it has been dealt with before."""
    row = _row(consumer, None, record, None)
    with transaction.atomic():
        HeldRecord.objects.bulk_create([row], ignore_conflicts=True)
        identity = {name: getattr(row, name) for name in ("topic", "partition", "offset", "sha256")}
        if held := HeldRecord.objects.filter(consumer=consumer, state=State.PARKED, **identity).first():
            quarantine(held, reason)


def quarantine(held: HeldRecord, reason: str) -> None:
    still_open = HeldRecord.objects.filter(pk=held.pk, state__in=HeldRecord.OPEN)
    if not still_open.update(state=State.QUARANTINED, reason=reason):
        return
    details = {name: getattr(held, name) for name in ("sequence", "partition", "offset")}
    raise_alert(held.scope, _side_of(held), ALERT, held.consumer, record=held.pk, reason=reason, **details)


def mark_processed(records: Sequence[HeldRecord]) -> None:
    rows = HeldRecord.objects.filter(pk__in=[held.pk for held in records])
    rows.update(state=State.PROCESSED, closed_at=timezone.now())
    for held in records:
        if held.state == State.QUARANTINED:
            _resolve_alert_if_clear(held, held.scope)


def dismiss_record(*, record_id: int, by: Operator) -> HeldRecord:
    """Give up on a quarantined record. Its bytes are kept, and its scope goes on."""
    with transaction.atomic():
        held = _lock_quarantined(record_id)
        held.state, held.closed_at = State.DISMISSED, timezone.now()
        held.save(update_fields=["state", "closed_at"])
        _resolve_alert_if_clear(held, held.scope)
        _audit(held, "quarantine.dismiss", by)
    return held


def retry_record(*, record_id: int, by: Operator) -> HeldRecord:
    """Put a quarantined record back in line, after an upgrade or once its scope exists."""
    with transaction.atomic():
        held = _lock_quarantined(record_id)
        alerted_scope = held.scope
        held.scope = held.scope or _scope_of(bytes(held.key))
        if held.scope is None:
            raise NotAllowedNow("The record's key names no scope. Create the scope, or dismiss the record.")
        held.state = State.PARKED
        held.save(update_fields=["state", "scope"])
        _resolve_alert_if_clear(held, alerted_scope)
        _audit(held, "quarantine.retry", by)
    return held


def _row(consumer: str, scope: Scope | None, record: Record, sequence: int | None) -> HeldRecord:
    return HeldRecord(
        consumer=consumer,
        scope=scope,
        topic=record.topic,
        partition=record.partition,
        offset=record.offset,
        key=record.key,
        payload=record.value,
        size=len(record.value),
        sha256=hashlib.sha256(record.value).hexdigest(),
        sequence=sequence,
        state=State.PARKED.value,
    )


def _scope_of(key: bytes) -> Scope | None:
    return find_scope(key.decode(errors="replace"))


def _side_of(held: HeldRecord) -> str:
    return settings.BRIDGE_CONSUMERS[held.consumer][0]


def _lock_quarantined(record_id: int) -> HeldRecord:
    held = HeldRecord.objects.select_for_update().filter(pk=record_id, state=State.QUARANTINED).first()
    if held is None:
        raise NotAllowedNow(f"Record {record_id} is not in quarantine.")
    return held


def _resolve_alert_if_clear(held: HeldRecord, scope: Scope | None) -> None:
    if not HeldRecord.objects.filter(scope=scope, consumer=held.consumer, state=State.QUARANTINED).exists():
        resolve_alert(scope, _side_of(held), ALERT, held.consumer)


def _audit(held: HeldRecord, action: str, by: Operator) -> None:
    audit(held.scope, _side_of(held), action, held.pk, by=by, fault=held.reason, sha256=held.sha256)


def export_record(*, held: HeldRecord, by: Operator) -> bytes:
    """Give a held record's bytes, and note who took them: they may name people."""
    audit_alone(held.scope, _side_of(held), "quarantine.download", held.pk, by=by, sha256=held.sha256)
    return bytes(held.payload)
