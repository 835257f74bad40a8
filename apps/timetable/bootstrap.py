"""Bringing the outbox up to date with staff and locations that were written without it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from apps.core.audit import Operator
from apps.core.models import Scope, Side
from apps.outbox.capture import Head, next_member
from apps.outbox.models import ChangeSet
from apps.timetable.models import Origin
from apps.timetable.reemitting import BatchRun, Tally, stored_keys, vanished_keys
from timetabler_bridge.states import RESOURCE_TYPES, Key, State
from timetabler_bridge.wire import Member, digest


def bootstrap_resources(
    *,
    scope: Scope,
    by: Operator,
    batch_size: int | None = None,
    dry_run: bool = False,
    progress: Callable[[str], None] = lambda message: None,
) -> Tally:
    """Capture each resource whose state the outbox lacks. Repeating the call emits nothing."""
    keys = {key for kind in RESOURCE_TYPES for key in stored_keys(scope, kind) + vanished_keys(scope, kind)}
    run = BatchRun(scope, Origin.BOOTSTRAP, partial(_missing_or_stale, scope), by)
    return run.over(keys, batch_size=batch_size, dry_run=dry_run, progress=progress)


def _missing_or_stale(scope: Scope, heads: Mapping[Key, Head], states: Mapping[Key, State]) -> list[Member]:
    behind = {
        key: head
        for key, head in heads.items()
        if (head.version or key in states) and head.state_hash != digest(states.get(key))
    }
    previous = _captured_states(scope, behind)
    return [
        replace(
            next_member(key, heads, states.get(key)),
            previous_state=previous.get(key),
            origin=Origin.BOOTSTRAP.value,
        )
        for key in behind
    ]


def _captured_states(scope: Scope, heads: Mapping[Key, Head]) -> dict[Key, dict[str, Any] | None]:
    sequences = {head.sequence for head in heads.values()}
    change_sets = ChangeSet.objects.filter(scope=scope, side=Side.TIMETABLER, sequence__in=sequences)
    return {
        member.key: member.state
        for change_set in change_sets.iterator(chunk_size=1)
        for member in change_set.envelope().members
        if member.key in heads and member.event_version == heads[member.key].version
    }
