"""Resource Booking's catalogue: the mirrored resources and its own, read together."""

from collections.abc import Collection, Iterable

import msgspec
from django.db.models import QuerySet

from apps.booking.models import Resource
from apps.core.db.sql import run_prepared
from apps.core.models import Scope
from timetabler_bridge.closures import ClosedTime, Closures
from timetabler_bridge.floor_plans import FloorPlan
from timetabler_bridge.resolver import Named, Resolver
from timetabler_bridge.states import Closure

FLOOR_PLAN = """
    SELECT key, parts, exclusive FROM booking_resource
    WHERE scope_id = %s AND (parts <> '{}'::varchar(200)[] OR NOT exclusive)
"""
ALL_CLOSURES = (
    "SELECT key, name, closures::text FROM booking_resource WHERE scope_id = %s AND closures <> '[]'"
)
CLOSURES = f"{ALL_CLOSURES} AND key = ANY(%s::text[])"


def floor_plan(scope: Scope) -> FloorPlan:
    return FloorPlan.of(run_prepared(FLOOR_PLAN, [scope.pk]))


def closures_of(scope: Scope, plan: FloorPlan, keys: Iterable[str] | None = None) -> Closures:
    """Load the closures that bear on some resources, or else all the scope's."""
    if keys is None:
        rows = run_prepared(ALL_CLOSURES, [scope.pk])
    else:
        nearby = list(plan.overlapping(*keys))
        rows = run_prepared(CLOSURES, [scope.pk, nearby]) if nearby else []
    decoded = ((key, name, msgspec.json.decode(text, type=list[Closure])) for key, name, text in rows)
    return Closures(plan, (ClosedTime.of(key, name, each) for key, name, own in decoded for each in own))


def resolver(resources: QuerySet[Resource]) -> Resolver:
    """Know some resources by their keys. The id within a key counts as an alias."""
    rows = resources.order_by("key").values_list("key", "name", "aliases", "building")
    return Resolver(Named.of(*row, id=row[0].partition(":")[2]) for row in rows)


def heirs_of(scope: Scope, keys: Collection[str]) -> dict[str, str]:
    """Map each key to itself or, if it has been merged, to its heir's. One that was deleted is left out."""
    present = set(Resource.objects.filter(scope=scope, key__in=keys).values_list("key", flat=True))
    merged = {key: heir.key for key in set(keys) - present if (heir := _heir_of(scope, key))}
    return {key: key for key in present} | merged


def current_keys(scope: Scope, keys: Collection[str]) -> list[str]:
    """Give some keys, with that of a resource which has been merged into another replaced by that one's."""
    heirs = heirs_of(scope, keys)
    return sorted({heirs.get(key, key) for key in keys})


def current_resource(scope: Scope, key: str) -> Resource | None:
    """Find a resource by its key or, once that is gone, the one that it was merged into."""
    return Resource.objects.filter(scope=scope, key=key).first() or _heir_of(scope, key)


def _heir_of(scope: Scope, key: str) -> Resource | None:
    kind, _, id = key.partition(":")
    heirs = Resource.objects.filter(scope=scope, key__startswith=f"{kind}:", aliases__contains=[id])[:2]
    return heirs[0] if len(heirs) == 1 else None
