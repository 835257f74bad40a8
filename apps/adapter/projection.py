"""Timetabler's states, kept as mirrors and projected into resources and allocations."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple

from django.db.models import Q, QuerySet

from apps.booking.acknowledgements import acknowledge
from apps.booking.catalogue.lookalikes import report_lookalikes
from apps.booking.models import Allocation, Mirror, Resource
from apps.booking.notices.closures import noticing_closures
from apps.booking.notices.models import Asker
from apps.booking.queries import ALLOCATION_FIELDS, ALLOCATION_TYPES
from apps.core.db.rows import upsert
from apps.core.db.sql import JsonRows, copy_rows, require_transaction, run_prepared
from apps.core.models import Scope
from timetabler_bridge.references import LocalRef, OccurrenceRef, owner_of
from timetabler_bridge.states import (
    RESOURCE_TYPES,
    ActivityState,
    Key,
    LocationState,
    StaffState,
    State,
    as_json,
)
from timetabler_bridge.wire import Member, state_of

MIRROR_KEY = ("scope", "aggregate_type", "aggregate_id")
RESOURCE_FIELDS = LocationState.__struct_fields__
VERSIONS = """
    SELECT type, id, coalesce((
        SELECT version FROM booking_mirror
        WHERE (aggregate_type, aggregate_id, scope_id) = (type, wanted.id, scope)
    ), 0) FROM json_to_recordset(%s) AS wanted (type text, id text), CAST(%s AS bigint) scope
"""
# Some owners' rows among those that `mirrored_allocations` selects.
VACATE = f"""
    DELETE FROM booking_allocation WHERE scope_id = %s AND owner = ANY(%s::text[]) AND NOT (
        starts_with(owner, '{OccurrenceRef.prefix}')
        AND (starts_with(resource, '{LocalRef.prefix}') OR status = 'pending')
    )
"""


class Sourced(NamedTuple):
    """A member, with the sequence of the change set that it came in."""

    sequence: int
    member: Member


def mirrors_of(scope: Scope, keys: Collection[Key]) -> QuerySet[Mirror]:
    wanted = Q(pk__in=[])
    for aggregate_type in {key.type for key in keys}:
        ids = [key.id for key in keys if key.type == aggregate_type]
        wanted |= Q(aggregate_type=aggregate_type, aggregate_id__in=ids)
    return Mirror.objects.filter(wanted, scope=scope)


def advance_mirrors(scope: Scope, members: Sequence[Sourced]) -> None:
    """Apply members in order, passing over each whose mirror is at that version or a later one already."""
    keys = [{"type": kind, "id": id} for kind, id in {member.key for _, member in members}]
    rows = run_prepared(VERSIONS, [JsonRows(keys), scope.pk])
    versions = {Key(kind, id): version for kind, id, version in rows}
    newer = [each for each in members if each.member.event_version > versions.get(each.member.key, 0)]
    write_mirrors(scope, newer)


def write_mirrors(scope: Scope, history: Sequence[Sourced]) -> None:
    """Make each mirror say exactly what its last member says. The caller holds the adapter's cursor."""
    require_transaction()
    members = {each.member.key: each for each in history}.values()
    mirrors = (
        Mirror(
            scope=scope,
            aggregate_type=member.aggregate_type,
            aggregate_id=member.aggregate_id,
            version=member.event_version,
            sequence=sequence,
            state=member.state,
        )
        for sequence, member in members
    )
    upsert(Mirror, mirrors, key=MIRROR_KEY, update=["version", "sequence", "state", "changed_at"])
    changes_catalogue = any(member.aggregate_type in RESOURCE_TYPES for _, member in members)
    with noticing_closures(scope, Asker.TIMETABLER) if changes_catalogue else nullcontext():
        deleted = _project(scope, {member.key: state_of(member) for _, member in members})
        acknowledge(scope, history, deleted)


def remove_mirrors(scope: Scope, keys: Collection[Key]) -> None:
    """Forget aggregates that Timetabler never had. Nothing of Resource Booking's own is touched."""
    require_transaction()
    mirrors_of(scope, keys).delete()
    _project(scope, dict.fromkeys(keys))


def allocations_of(key: Key, activity: ActivityState) -> Iterator[tuple[str, str, datetime, datetime, str]]:
    """Yield the `ALLOCATION_FIELDS` of each row that an activity stands for."""
    owner, share_key = owner_of(key.id), activity.share_key or ""
    for resource in map(str, activity.resources):
        for period in activity.occurrences:
            yield owner, resource, period.start, period.end, share_key


def rows_in(member: Member | None) -> int:
    """Estimate a member's allocations without decoding its state. An occurrence counts at least once."""
    state = (member and member.state) or {}
    resources = len(state.get("locations", ())) + len(state.get("staff", ()))
    return max(resources, 1) * len(state.get("occurrences", ()))


def resource_of(scope: Scope, key: Key, state: LocationState | StaffState) -> Resource:
    return Resource(scope=scope, key=str(key), **as_json(state))


def _project(scope: Scope, states: Mapping[Key, State | None]) -> list[Resource]:
    """Return the resources that are deleted, as they were."""
    gone = [str(key) for key, state in states.items() if key.type in RESOURCE_TYPES and state is None]
    if deleted := list(Resource.objects.filter(scope=scope, key__in=gone)) if gone else []:
        Resource.objects.filter(scope=scope, key__in=gone).delete()
    resources = {key: state for key, state in states.items() if isinstance(state, LocationState | StaffState)}
    rewritten = (resource_of(scope, key, state) for key, state in resources.items())
    upsert(Resource, rewritten, key=["scope", "key"], update=[*RESOURCE_FIELDS, "changed_at"])
    if gone or resources:
        report_lookalikes(scope)
    if owners := [owner_of(key.id) for key in states if key.type == "activity"]:
        run_prepared(VACATE, [scope.pk, owners])
        activities = {key: state for key, state in states.items() if isinstance(state, ActivityState)}
        columns, types = ("scope_id", *ALLOCATION_FIELDS), ("int8", *ALLOCATION_TYPES)
        copy_rows(Allocation, columns, _in_order_of_time(scope, activities), types=types)
    return deleted


def _in_order_of_time(scope: Scope, activities: Mapping[Key, ActivityState]) -> Iterator[tuple[object, ...]]:
    """Yield the activities' rows in the order that their indexes take most quickly."""
    occurrences = []
    for key, state in activities.items():
        if resources := list(map(str, state.resources)):
            held = (owner_of(key.id), resources, state.share_key or "")
            occurrences += [(period.start, period.end, held) for period in state.occurrences]
    for start, end, (owner, resources, share_key) in sorted(occurrences, key=itemgetter(0)):
        for resource in resources:
            yield scope.pk, owner, resource, start, end, share_key
