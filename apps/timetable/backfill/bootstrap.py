"""Bringing the outbox up to date with staff and locations that were written without it."""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from apps.core.audit import Operator
from apps.core.models import Scope
from apps.outbox.capture import Head, next_member
from apps.timetable.backfill.batches import BatchRun, Tally, stored_keys, vanished_keys
from apps.timetable.backfill.uncaptured import is_behind
from apps.timetable.models import Origin
from apps.timetable.queries import last_members
from timetabler_bridge.states import RESOURCE_TYPES, Key, State
from timetabler_bridge.wire import Member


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
    behind = {key: head for key, head in heads.items() if is_behind(head, states.get(key))}
    members = [next_member(key, heads, states.get(key)) for key in behind]
    previous = {key: member.state for key, member in last_members(scope, behind).items()}
    origin = Origin.BOOTSTRAP.value
    return [replace(member, previous_state=previous.get(member.key), origin=origin) for member in members]
