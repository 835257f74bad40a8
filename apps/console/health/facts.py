"""What the database says of each scope. The queries are the same for one scope as for a hundred."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Count, Exists, Min, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from apps.adapter.models import Cursor
from apps.booking.models import Workflow
from apps.console.health.evidence import Pile, SideFacts, Unsent
from apps.core.continuity import unchecked_sides
from apps.core.db.sql import run_sql
from apps.core.flags import SWITCHES
from apps.core.models import Alert, Continuity, Flags, HeldRecord, Side
from apps.cutover.models import StepRecord
from apps.ledger.models import Reservation
from apps.outbox.models import ChangeSet, Replay, Stream
from apps.outbox.queries import next_change_sets
from apps.reconciliation.models import Run
from apps.timetable.models import EngineRequest, ImportAlert, ImportRun, Upload

STEPS, RUNS, REPLAYS, ENGINE_REQUESTS = "cutover_steps", "reconciliations", "replays", "engine_requests"
IMPORTS = "imports"
# No index has the times of publication, so a few change sets are sampled at doubling distances from the
# newest. In a steady stream the sample that is old enough may be up to twice as old as the limit.
STEPS_BACK = [0, *(2**power for power in range(18))]
DELIVERIES = """
    SELECT scope_id, side, published_sequence, (
        SELECT max(published_sequence - back) FROM unnest(%s::bigint[]) AS back
        WHERE back < published_sequence AND %s > (
            SELECT published_at FROM outbox_changeset sent
            WHERE (sent.scope_id, sent.side, sent.sequence)
                = (delivery.scope_id, delivery.side, published_sequence - back)
        )
    ) FROM outbox_delivery delivery
"""


def read_facts() -> dict[str, dict[str, SideFacts]]:
    """Describe this installation's sides of every scope, by the scope's key."""
    return _Reading(timezone.now()).scopes


class _Reading:
    def __init__(self, now: datetime) -> None:
        self._now, self._limit = now, now - timedelta(seconds=settings.BRIDGE_LAG_ALERT_SECONDS)
        self.scopes: dict[str, dict[str, SideFacts]] = {}
        self._sides: dict[tuple[int, str], SideFacts] = {}
        for flags in Flags.objects.filter(side__in=settings.BRIDGE_SIDES).select_related("scope"):
            off = [name for name in SWITCHES[flags.side] if not getattr(flags, name)]
            self._sides[flags.scope_id, flags.side] = facts = SideFacts(flags.mode, off)
            self.scopes.setdefault(flags.scope.key, {})[flags.side] = facts
        # Read from the end of the pipeline back, no stage is seen ahead of the one that feeds it.
        if Side.BOOKING in settings.BRIDGE_SIDES:
            self._read_booking()
        self._read_outboxes()
        self._read_queues()
        for scope, side in Continuity.objects.exclude(lapses=[]).values_list("scope", "side"):
            self._of(scope, side).awaits_recovery = True
        for scope, side in unchecked_sides(since=self._limit):
            self._of(scope, side).is_unchecked = True
        alerts = Alert.objects.filter(resolved_at=None).values_list("scope", "side", "name")
        for scope, side, name in alerts.distinct().order_by("name"):
            self._of(scope, side).alerts.append(name)
        of_imports = alerts.filter(name__in=ImportAlert.values).values_list(
            "scope", "side", "name", "subject"
        )
        for scope, side, name, source in of_imports.order_by("subject"):
            self._of(scope, side).sources.setdefault(name, []).append(source)

    def _of(self, scope: int | None, side: str) -> SideFacts:
        """What belongs to no scope, to one made a moment ago or to a side that is elsewhere, is left out."""
        return self._sides.get((scope or 0, side)) or SideFacts("", [])

    def _overdue(self, rows: QuerySet[Any], since: str, *group: str) -> Iterator[tuple[Any, ...]]:
        late = rows.filter(**{f"{since}__lt": self._limit}).values_list("scope", *group)
        for *keys, count, oldest in late.annotate(Count("pk"), Min(since)):
            yield *keys, Pile(count, (self._now - oldest).total_seconds())

    def _read_booking(self) -> None:
        for cursor in Cursor.objects.all():
            facts = self._of(cursor.scope_id, Side.BOOKING)
            facts.applied, facts.awaits_recovery = cursor.applied_sequence, cursor.is_recovering
        held = Reservation.objects.filter(state=Reservation.State.HELD).values_list("scope")
        overdue = Count("pk", filter=Q(lease_expires_at__lte=Now()))
        for scope, count, late in held.annotate(count=Count("pk"), late=overdue):
            facts = self._of(scope, Side.BOOKING)
            facts.holds, facts.overdue_holds = count, late
        unanswered = Workflow.objects.filter(closed_at=None, reservation__state=Reservation.State.HELD)
        for scope, pile in self._overdue(unanswered, "command__published_at"):
            self._of(scope, Side.BOOKING).unanswered = pile

    def _read_outboxes(self) -> None:
        for scope, side, published, long_ago in run_sql(DELIVERIES, [STEPS_BACK, self._limit]):
            outbox = self._of(scope, side).outbox
            outbox.published, outbox.published_long_ago = published, long_ago or 0
        for scope, side, captured in Stream.objects.values_list("scope", "side", "last_sequence"):
            self._of(scope, side).outbox.captured = captured
        for first in ChangeSet.objects.filter(pk__in=next_change_sets()).defer("payload"):
            age = (self._now - first.captured_at).total_seconds() if first.captured_at < self._limit else None
            unsent = Unsent(first.sequence, first.status, first.last_error, age)
            self._of(first.scope_id, first.side).outbox.unsent = unsent

    def _read_queues(self) -> None:
        side_of = {name: side for name, (side, _, _) in settings.BRIDGE_CONSUMERS.items()}
        quarantined = HeldRecord.objects.filter(state=HeldRecord.State.QUARANTINED)
        for scope, consumer, count in quarantined.values_list("scope", "consumer").annotate(Count("pk")):
            self._of(scope, side_of[consumer]).quarantined[consumer] = count
        unreadable = quarantined.filter(scope=None).exclude(reason="unknown_scope").values_list("consumer")
        for consumer, count in unreadable.annotate(Count("pk")):
            for (_, side), facts in self._sides.items():
                facts.unreadable += count if side == side_of[consumer] else 0
        parked = HeldRecord.objects.filter(state=HeldRecord.State.PARKED)
        for scope, consumer, pile in self._overdue(parked, "held_at", "consumer"):
            self._of(scope, side_of[consumer]).parked[consumer] = pile
        replays = Replay.objects.filter(outcome=Replay.Outcome.PENDING)
        for scope, side, pile in self._overdue(replays, "requested_at", "side"):
            self._of(scope, side).queued[REPLAYS] = pile
        # A worker reconciles one scope at a time, so runs may wait while one is getting on.
        is_busy = Exists(Run.objects.filter(state=Run.State.RUNNING, progressed_at__gte=self._limit))
        is_importing = Exists(Upload.objects.exclude(job="").exclude(progress=""))
        unended = ImportRun.objects.filter(ended_at=None)
        of_source = unended.filter(scope=OuterRef("scope"), source=OuterRef("source"))
        is_held_up = Exists(of_source.filter(problem__isnull=False))  # By a pause or an outage.
        imports = unended.filter(~is_importing, ~is_held_up, state=ImportRun.State.QUEUED)
        for kind, side, rows, since in (
            (IMPORTS, Side.TIMETABLER, imports, "started_at"),
            (STEPS, Side.BOOKING, StepRecord.objects.filter(outcome=StepRecord.Outcome.QUEUED), "started_at"),
            (RUNS, Side.BOOKING, Run.objects.filter(~is_busy, state=Run.State.QUEUED), "started_at"),
            (ENGINE_REQUESTS, Side.TIMETABLER, EngineRequest.objects.filter(sent_at=None), "accepted_at"),
        ):
            for scope, pile in self._overdue(rows, since):
                self._of(scope, side).queued[kind] = pile
