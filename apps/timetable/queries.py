"""Reads that take no lock, mostly of what the outbox last captured of Timetabler's aggregates."""

from collections.abc import Iterable, Mapping

from django.db.models import QuerySet

from apps.core.models import Scope, Side
from apps.outbox.capture import Head
from apps.outbox.models import Aggregate, ChangeSet
from apps.timetable.models import Activity
from apps.timetable.storage import ids_by_type
from timetabler_bridge.states import Key
from timetabler_bridge.wire import Member


def captured_aggregates(scope: Scope, aggregate_type: str) -> QuerySet[Aggregate]:
    """A row at version 0 has only been locked, and is left out."""
    return Aggregate.objects.filter(
        scope=scope, side=Side.TIMETABLER, aggregate_type=aggregate_type, version__gt=0
    )


def read_heads(scope: Scope, keys: Iterable[Key]) -> dict[Key, Head]:
    heads = {}
    for kind, ids in ids_by_type(keys).items():
        rows = captured_aggregates(scope, kind).filter(aggregate_id__in=ids)
        for id, *head in rows.values_list("aggregate_id", *Head._fields):
            heads[Key(kind, id)] = Head(*head)
    return heads


def last_members(scope: Scope, heads: Mapping[Key, Head]) -> dict[Key, Member]:
    sequences = {head.sequence for head in heads.values()}
    change_sets = ChangeSet.objects.filter(scope=scope, side=Side.TIMETABLER, sequence__in=sequences)
    return {
        member.key: member
        for change_set in change_sets.iterator(chunk_size=1)
        for member in change_set.envelope().members
        if member.key in heads and member.event_version == heads[member.key].version
    }


def activity_rows(scope: Scope, ids: Iterable[str]) -> dict[str, int]:
    """Give the primary key of each activity that exists, for a link to its page."""
    return dict(Activity.objects.filter(scope=scope, key__in=ids).values_list("key", "pk"))
