"""Canonical states to and from their tables, in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from django.db.models import Q

from apps.core.db.rows import upsert
from apps.core.db.sql import run_prepared
from apps.core.db.statistics import note_rows
from apps.core.models import Scope
from apps.timetable.models import Activity, Location, Staff, Term
from timetabler_bridge.states import STATE_TYPES, Key, LocationState, State, as_json

MODELS: dict[str, Any] = {"term": Term, "staff": Staff, "location": Location, "activity": Activity}
EXCLUSIVITY = "SELECT key, exclusive FROM timetable_location WHERE scope_id = %s AND key = ANY(%s::text[])"
LOAD = {
    kind: f"""
        SELECT '{kind}', key,
            (SELECT to_json(state) FROM (SELECT {", ".join(shape.__struct_fields__)}) state)::text
        FROM {MODELS[kind]._meta.db_table} WHERE scope_id = %(scope)s AND key = ANY(%({kind})s::text[])
    """
    for kind, shape in STATE_TYPES.items()
}


def states_where(scope: Scope, aggregate_type: str, condition: Q) -> dict[Key, Any]:
    """Load the states of one type that meet a condition."""
    shape, model = STATE_TYPES[aggregate_type], MODELS[aggregate_type]
    rows = model.objects.filter(condition, scope=scope).values("key", *shape.__struct_fields__)
    return {Key(aggregate_type, row.pop("key")): msgspec.convert(row, shape) for row in rows}


def load_states(scope: Scope, keys: Iterable[Key]) -> dict[Key, State]:
    """Load those of the given aggregates that exist."""
    ids = ids_by_type(keys)
    statement = " UNION ALL ".join(LOAD[kind] for kind in LOAD if kind in ids)
    rows = run_prepared(statement, {"scope": scope.pk, **ids}) if ids else []
    return {Key(kind, id): msgspec.json.decode(state, type=STATE_TYPES[kind]) for kind, id, state in rows}


def store_states(scope: Scope, states: Mapping[Key, State | None], *, source: str = "") -> None:
    """Write states, deleting where there is none. Only a new activity takes the `source`."""
    for aggregate_type, ids in ids_by_type(key for key, state in states.items() if state is None).items():
        MODELS[aggregate_type].objects.filter(scope=scope, key__in=ids).delete()
    for aggregate_type, ids in ids_by_type(key for key, state in states.items() if state is not None).items():
        model = MODELS[aggregate_type]
        extra = {"source": source} if model is Activity else {}
        rows = (
            model(scope_id=scope.pk, key=id, **as_json(states[Key(aggregate_type, id)]), **extra)
            for id in ids
        )
        upsert(model, rows, key=["scope", "key"], update=STATE_TYPES[aggregate_type].__struct_fields__)
        note_rows(model, scope.pk, len(ids))


def ids_by_type(keys: Iterable[Key]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = defaultdict(list)
    for key in keys:
        grouped[key.type].append(key.id)
    return grouped


def exclusivity_changes(scope: Scope, states: Mapping[Key, State | None]) -> list[str]:
    """List the stored locations whose `exclusive` these states would change."""
    wanted = {key.id: state.exclusive for key, state in states.items() if isinstance(state, LocationState)}
    stored = run_prepared(EXCLUSIVITY, [scope.pk, list(wanted)]) if wanted else []
    return [id for id, exclusive in stored if exclusive != wanted[id]]
