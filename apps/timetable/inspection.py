"""Describing activities to Resource Booking's reconciliation. Nothing here writes or locks."""

from collections.abc import Collection

import msgspec
from django.db.models import Q

from apps.core.flags import read_flags
from apps.core.models import Scope, Side
from apps.timetable.models import Activity, Owner
from apps.timetable.queries import captured_aggregates, read_heads
from apps.timetable.storage import states_where
from apps.timetable.write.fencing_tokens import claim_requests_for
from timetabler_bridge.inspection import ActivityRecord, Inspection
from timetabler_bridge.references import owner_of
from timetabler_bridge.states import ActivityState, Key
from timetabler_bridge.wire import digest

PAGE_IDS = 2000


def activity_ids(scope: Scope, *, after: str) -> list[str]:
    """List the next ids that have a row, a head or a mapping."""
    captured = captured_aggregates(scope, "activity")
    heads = captured.filter(aggregate_id__gt=after).order_by("aggregate_id").values_list("aggregate_id")
    rows, mappings = (
        model.objects.filter(scope=scope, key__gt=after).order_by("key").values_list("key")[:PAGE_IDS]
        for model in (Activity, Owner)
    )
    return [id for (id,) in rows.union(mappings, heads[:PAGE_IDS]).order_by("key")[:PAGE_IDS]]


def inspect_activities(scope: Scope, ids: Collection[str]) -> Inspection:
    """Read with no lock. Every write raises a version, so equal versions before and after prove the reads."""
    keys = {id: Key("activity", id) for id in ids}
    before = read_heads(scope, keys.values())
    states, unreadable = _read_rows(scope, ids)
    requests = claim_requests_for(scope, states)
    owners = {owner.key: owner for owner in Owner.objects.filter(scope=scope, key__in=ids)}
    after, flags = read_heads(scope, keys.values()), read_flags(scope, Side.TIMETABLER)
    records = {}
    for id, key in keys.items():
        head, state, owner = before.get(key), states.get(key), owners.get(id)
        if head != after.get(key):
            continue
        record = records[id] = ActivityRecord("vanished" if head or owner else "unknown")
        if id in unreadable:
            record.condition = "unreadable"
        elif state:
            record.condition = "captured" if head and head.state_hash == digest(state) else "uncaptured"
            record.name, record.wish = state.name, requests[owner_of(id)]
        elif head and head.deleted:
            record.condition = "deleted"
        if head:
            record.version, record.sequence = head.version, head.sequence
        if owner:
            record.fencing_token, record.booking_version = owner.fencing_token, owner.booking_version
    return Inspection(flags.token_floor if flags.seeded else None, records)


def _read_rows(scope: Scope, ids: Collection[str]) -> tuple[dict[Key, ActivityState], set[str]]:
    """Return the states, and the ids of the rows that hold no valid one."""
    try:
        return states_where(scope, "activity", Q(key__in=ids)), set()
    except msgspec.ValidationError:
        if len(ids) == 1:
            return {}, set(ids)
    singly = [_read_rows(scope, [id]) for id in ids]
    states = {key: state for found, _ in singly for key, state in found.items()}
    return states, {id for _, unreadable in singly for id in unreadable}
