"""Emitting every resource once more, for a consumer that has changed how it projects them."""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from apps.core.audit import Operator
from apps.core.models import Scope, Side
from apps.outbox.capture import Head, next_member
from apps.outbox.models import MemberEntry
from apps.timetable.backfill.batches import BatchRun, Tally, stored_keys
from apps.timetable.models import Origin
from timetabler_bridge.parsers import parse_value
from timetabler_bridge.states import RESOURCE_TYPES, Id, Key, State
from timetabler_bridge.wire import Member


def revise_projection(
    *,
    scope: Scope,
    operation_key: str,
    by: Operator,
    batch_size: int | None = None,
    dry_run: bool = False,
    progress: Callable[[str], None] = lambda message: None,
) -> Tally:
    """Advance each resource by exactly one version, however often and however concurrently a key is run."""
    operation_key = parse_value(operation_key.strip(), Id, "operation-key")
    keys = [key for kind in RESOURCE_TYPES for key in stored_keys(scope, kind)]
    choose = partial(_not_yet_revised, scope, operation_key)
    run = BatchRun(scope, Origin.PROJECTION_REVISION, choose, by, subject=operation_key)
    return run.over(keys, batch_size=batch_size, dry_run=dry_run, progress=progress)


def _not_yet_revised(
    scope: Scope, operation_key: str, heads: Mapping[Key, Head], states: Mapping[Key, State]
) -> list[Member]:
    # Read under the aggregates' locks, so a rival run's batch is either all here or not yet begun.
    ledger = MemberEntry.objects.filter(
        scope=scope,
        side=Side.TIMETABLER,
        operation_key=operation_key,
        aggregate_type__in=RESOURCE_TYPES,
        aggregate_id__in=[key.id for key in states],
    )
    revised = set(ledger.values_list("aggregate_type", "aggregate_id"))
    origin = Origin.PROJECTION_REVISION.value
    return [
        replace(next_member(key, heads, state), origin=origin, operation_key=operation_key)
        for key, state in states.items()
        if key not in revised
    ]
