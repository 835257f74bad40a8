"""Applying each scope's Kafka records in order, so that a record which must wait delays no other scope.

A record that cannot be applied as it arrives is parked in PostgreSQL, with its scope's later ones. Parked
records are then drained in turns. Every consumer meets a failure in the same way:

- An obstacle that will pass (a pause, a silent peer, a busy database) leaves the record parked.
- A fault in the record quarantines it. So does a bug of ours, which would meet it on every try.
- A bug that no one record can be blamed for leaves the scope's records parked, and opens an alert.

Only trouble with the database reaches the caller, since nothing can be stored for any scope meanwhile.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

import structlog
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet

from apps.core.alerts import raise_alert, resolve_alert
from apps.core.consumers import parked_records
from apps.core.consumers.failures import INTERNAL_ERROR, has_lost_session, is_database_trouble, will_pass
from apps.core.db.sql import run_prepared
from apps.core.errors import BridgeError
from apps.core.models import HeldRecord, Scope
from apps.core.task_dispatch import single_flight
from timetabler_bridge.kafka import Record

log = structlog.get_logger(__name__)

TURN_SECONDS = 2
FAILING_ALERT = "consumer_failing"
HAS_WAITING = """
    SELECT true FROM core_heldrecord
    WHERE scope_id = %s AND consumer = %s AND state IN ('parked', 'quarantined') AND state = ANY(%s::text[])
    LIMIT 1
"""


class BadRecord(Exception):
    """The record can never be applied. The only argument is the code to quarantine it with."""


class RecordTaken(Exception):
    """Another process has dealt with this record, and will go on to the next."""


class Runner(ABC):
    """One consumer. A subclass says how its records are applied."""

    name: str
    noun: str  # What its log events call a record.
    waiting_states: Sequence[str] = (HeldRecord.State.PARKED,)

    def apply_fresh(self, scope: Scope, records: Sequence[Record]) -> Iterator[int]:
        """Apply leading records without parking them, and yield how many each commit has dealt with."""
        return iter(())

    @abstractmethod
    def apply_parked(self, scope: Scope, rows: Sequence[HeldRecord]) -> None:
        """Apply what `next_parked` gave and mark it processed, or raise."""

    def park(self, scope: Scope, records: Sequence[Record]) -> None:
        parked_records.park(self.name, scope, ((record, None) for record in records))

    def next_parked(self, scope: Scope) -> list[HeldRecord]:
        return list(self.in_line(scope)[:1])

    def in_line(self, scope: Scope) -> QuerySet[HeldRecord]:
        # Only the index of open records has this order. In a backlog the planner would otherwise choose the
        # primary key's, and pass every closed record on the way to each parked one.
        return self.waiting(scope).order_by(F("pk").asc(nulls_first=True))

    def quarantine(self, scope: Scope, row: HeldRecord, reason: str) -> None:
        with transaction.atomic():
            parked_records.quarantine(row, reason)

    def log_context(self, scope: Scope, row: HeldRecord) -> AbstractContextManager[object]:
        return nullcontext()

    def waiting(self, scope: Scope | OuterRef) -> QuerySet[HeldRecord]:
        return HeldRecord.objects.filter(scope=scope, consumer=self.name, state__in=self.waiting_states)

    def has_waiting(self, scope: Scope) -> bool:
        return bool(run_prepared(HAS_WAITING, [scope.pk, self.name, list(self.waiting_states)]))

    def waiting_scopes(self) -> QuerySet[Scope]:
        return Scope.objects.filter(Exists(self.waiting(OuterRef("pk"))))

    def receive(self, records: Sequence[Record]) -> None:
        """Apply or park every record, durably. The caller may then commit their offsets."""
        for scope, group in parked_records.group_by_scope(self.name, records):
            done = 0
            try:
                for count in self.apply_fresh(scope, group):
                    done += count
            except BadRecord:
                pass  # The drain quarantines it.
            except Exception as error:  # The drain meets it again, and decides what it means.
                log.info(f"{self.noun}_parked", scope=scope.key, **_cause(error))
            if done < len(group):
                self._park_somehow(scope, group[done:])
                self.after_parking(scope)

    def after_parking(self, scope: Scope) -> None:
        self.drain(scope)

    def drain(self, scope: Scope) -> bool:
        """Take one turn at a scope's parked records. Return whether another should follow at once."""
        try:
            has_more = self._take_turn(scope)
            resolve_alert(scope, self._side, FAILING_ALERT, self.name)
        except Exception as error:
            if is_database_trouble(error):
                raise
            self._report_failing(scope, error)
            return False
        return has_more

    def drain_in_worker(self, scope: Scope) -> bool:
        with single_flight(self.name, scope.pk) as is_ours:
            return is_ours and self.drain(scope)

    def sweep(self) -> bool:
        """Give each scope that has parked records a turn. Return whether any needs another at once."""
        return sum(map(self.drain_in_worker, self.waiting_scopes())) > 0

    @property
    def _side(self) -> str:
        return settings.BRIDGE_CONSUMERS[self.name][0]

    def _park_somehow(self, scope: Scope, records: Sequence[Record]) -> None:
        """A subclass may read records as it parks them. One that it cannot read is kept as plain bytes."""
        try:
            self.park(scope, records)
        except Exception as error:
            if is_database_trouble(error):
                raise
            if len(records) > 1:
                for record in records:
                    self._park_somehow(scope, [record])
            else:
                log.error(f"{self.noun}_crashed", scope=scope.key, offset=records[0].offset, exc_info=error)
                Runner.park(self, scope, records)

    def _take_turn(self, scope: Scope) -> bool:
        deadline = time.monotonic() + TURN_SECONDS
        while rows := self.next_parked(scope):
            try:
                with self.log_context(scope, rows[0]):
                    self._apply_or_quarantine(scope, rows)
            except Exception as error:
                if has_lost_session(error):
                    raise
                if _is_obstacle(error):
                    log.info(f"{self.noun}_parked", scope=scope.key, record=rows[0].pk, **_cause(error))
                    return False
                # The subclass could not even describe the record, or quarantine it in its own way.
                Runner.quarantine(self, scope, rows[0], self._reason(scope, rows[0], error))
            if time.monotonic() > deadline:
                return True
        return False

    def _apply_or_quarantine(self, scope: Scope, rows: Sequence[HeldRecord]) -> None:
        try:
            self.apply_parked(scope, rows)
        except Exception as error:
            if _is_obstacle(error):
                raise
            if len(rows) > 1:  # Halving the batch leads to the one record that is at fault.
                self._apply_or_quarantine(scope, rows[: len(rows) // 2])
            else:
                self.quarantine(scope, rows[0], self._reason(scope, rows[0], error))

    def _reason(self, scope: Scope, row: HeldRecord, error: Exception) -> str:
        """Give the code to quarantine a record with. A bug is logged too."""
        if isinstance(error, BadRecord):
            return str(error)
        if isinstance(error, BridgeError):
            return error.code
        log.error(f"{self.noun}_crashed", scope=scope.key, record=row.pk, exc_info=error)
        return INTERNAL_ERROR

    def _report_failing(self, scope: Scope, error: Exception) -> None:
        """Sweeps meet this bug every few seconds, so it is logged only as its alert opens, or fails to."""
        is_news = True
        with suppress(Exception):
            is_news = raise_alert(scope, self._side, FAILING_ALERT, self.name, error=type(error).__name__)
        if is_news:
            log.error(f"{self.noun}_crashed", scope=scope.key, exc_info=error)


def _is_obstacle(error: Exception) -> bool:
    return isinstance(error, RecordTaken) or will_pass(error)


def _cause(error: Exception) -> dict[str, str | None]:
    return {"error": type(error).__name__, "code": error.code if isinstance(error, BridgeError) else None}
