"""Showing activities to reconciliation, and emitting them again under a reservation."""

from collections.abc import Collection, Mapping
from functools import partial

import msgspec
from django.db import transaction
from django.db.models import Q

from apps.core.audit import Operator, audit
from apps.core.errors import MirrorOnly, NotAllowedNow, Paused
from apps.core.flags import lock_flags, read_flags
from apps.core.models import Mode, Scope, Side
from apps.outbox.capture import capture, lock_aggregates, next_member
from apps.timetable.captured import captured_aggregates, last_members, read_heads
from apps.timetable.fencing import wishes_for
from apps.timetable.models import Activity, Owner, Receipt
from apps.timetable.planning import Wanted, plan_changes
from apps.timetable.receipts import claim_request_id
from apps.timetable.reserving import Grant, commit_reserving, coordinate
from apps.timetable.storage import load_states, states_where, store_states
from apps.timetable.verdicts import record_sequence
from timetabler_bridge.claims import owner_of
from timetabler_bridge.inspection import ActivityRecord, Inspection
from timetabler_bridge.states import ActivityState, Key, State, as_json
from timetabler_bridge.wire import digest, state_of

ORIGIN = "repair"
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
    """Read with no lock. Every write moves a head, so one that stands still vouches for the reads between."""
    keys = {id: Key("activity", id) for id in ids}
    before = read_heads(scope, keys.values())
    states, unreadable = _read_rows(scope, ids)
    wishes = wishes_for(scope, states)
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
            record.condition = (
                "captured" if head and head.state_hash == digest(as_json(state)) else "uncaptured"
            )
            record.name, record.wish = state.name, wishes[owner_of(id)]
        elif head and head.deleted:
            record.condition = "deleted"
        if head:
            record.version, record.sequence = head.version, head.sequence
        if owner:
            record.fencing_token, record.booking_version = owner.fencing_token, owner.booking_version
    return Inspection(flags.token_floor if flags.seeded else None, records)


def reemit_activities(*, scope: Scope, versions: Mapping[str, int], restore: bool, by: Operator) -> Receipt:
    """Emit activities as they stand, all or none, under a new reservation so that the ledger follows.

    Each must still be at the version named, so a repeat gets the first receipt. One that is gone with no
    tombstone is refused, unless `restore` approves bringing back its last captured state.
    """
    request_id = f"{ORIGIN}:{digest(dict(versions))}"
    return commit_reserving(scope, request_id, partial(_commit, scope, request_id, versions, restore, by))


def _commit(
    scope: Scope,
    request_id: str,
    versions: Mapping[str, int],
    restore: bool,
    by: Operator,
    grant: Grant | None,
) -> Receipt:
    keys = [Key("activity", id) for id in versions]
    with transaction.atomic(durable=True):
        flags = lock_flags(scope, Side.TIMETABLER)
        receipt, is_new = claim_request_id(
            scope, request_id=request_id, request_hash=digest(request_id), origin=ORIGIN, actor=by.name
        )
        if not is_new:
            return receipt
        if flags.mode != Mode.ENFORCING:
            raise Paused() if flags.mode == Mode.PAUSED else MirrorOnly("The scope does not enforce.")
        heads = lock_aggregates(scope, Side.TIMETABLER, keys)
        stored = load_states(scope, keys)
        states: dict[Key, State | None] = {}
        for key in keys:
            head = heads[key]
            if head.version != versions[key.id]:
                raise NotAllowedNow(f"{key} has changed since it was inspected. Reconcile again.")
            states[key] = stored.get(key)
            if key not in stored and head.version and not head.deleted:
                if not restore:
                    raise NotAllowedNow(f"{key} is gone with no tombstone. Restoring it needs approval.")
                states[key] = state_of(last_members(scope, {key: head})[key])
        changed = plan_changes(scope, {key: Wanted(str(key), state) for key, state in states.items()})
        states |= changed
        members = [next_member(key, heads, state) for key, state in states.items()]
        reserved = coordinate(scope, flags, states, members, grant)
        assert reserved, "While the scope enforces, an activity is never written unreserved."
        store_states(scope, changed)
        action = "activity.restore" if restore else "activity.reemit"
        audit(scope, Side.TIMETABLER, action, reserved.reservation_id, by=by, activities=sorted(versions))
        receipt.outcome = Receipt.Outcome.APPLIED
        receipt.source_sequence = capture(
            scope=scope,
            flags=flags,
            members=members,
            origin=ORIGIN,
            request_id=request_id,
            reservation_id=reserved.reservation_id,
        ).sequence
        record_sequence(reserved, receipt.source_sequence)
        receipt.save(update_fields=["outcome", "source_sequence"])
    return receipt


def _read_rows(scope: Scope, ids: Collection[str]) -> tuple[dict[Key, ActivityState], set[str]]:
    """Return the states, and the ids of the rows that hold no valid one."""
    try:
        return states_where(scope, "activity", Q(key__in=ids)), set()
    except msgspec.ValidationError:
        if len(ids) == 1:
            return {}, set(ids)
    singly = [_read_rows(scope, [id]) for id in ids]
    return dict(pair for states, _ in singly for pair in states.items()), {
        id for _, bad in singly for id in bad
    }
