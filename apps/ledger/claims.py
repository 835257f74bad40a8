"""Granting claims so that two can never overlap: lock the resources in order, then look, then write."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from psycopg.types.range import Range

from apps.core.db import copy_rows, require_transaction, run_sql
from apps.core.errors import BridgeError
from apps.core.models import Scope
from apps.ledger.models import Claim
from timetabler_bridge.claims import OccupancyRow

MAX_CONFLICTS = 100

LOCK_RESOURCES = """
    INSERT INTO ledger_claimable (scope_id, key) SELECT %s, key FROM unnest(%s::text[]) AS key ORDER BY key
    ON CONFLICT ON CONSTRAINT claimable_once DO UPDATE SET scope_id = excluded.scope_id
    RETURNING key, id
"""
CONFLICTS = """
    SELECT DISTINCT wanted.key, lower(claim.during), upper(claim.during), claim.owner
    FROM unnest(%(keys)s::text[], %(ids)s::bigint[], %(starts)s::timestamptz[], %(ends)s::timestamptz[])
        AS wanted (key, resource_id, start, finish)
    JOIN ledger_claim claim
        ON claim.resource_id = wanted.resource_id AND claim.during && tstzrange(wanted.start, wanted.finish)
    ORDER BY 2, 1, 4 LIMIT %(limit)s
"""


class Wish(NamedTuple):
    resource: str
    start: datetime
    end: datetime


class ResourceConflict(BridgeError):
    """A resource is taken for some of that time."""

    code = "resource_conflict"


def replace_claims(scope: Scope, wishes: Mapping[str, Sequence[Wish]]) -> None:
    """Give each owner exactly the claims listed for it, or refuse them all."""
    require_transaction()
    standing = Claim.objects.filter(scope=scope, owner__in=wishes)
    wanted = [(owner, wish) for owner, owned in wishes.items() for wish in owned]
    # The resources being left are locked too. Otherwise two owners that swap would each wait, in the
    # exclusion constraint, for the other's delete to commit.
    ids = lock_resources(
        scope, {*standing.values_list("resource__key", flat=True), *(w.resource for _, w in wanted)}
    )
    standing.delete()
    if conflicts := _conflicts_within(wanted) or _conflicts_with_others([wish for _, wish in wanted], ids):
        raise ResourceConflict(conflicts=conflicts)
    copy_rows(
        Claim,
        ("scope_id", "resource_id", "owner", "holder", "during"),
        ((scope.pk, ids[wish.resource], owner, owner, Range(wish.start, wish.end)) for owner, wish in wanted),
    )


def lock_resources(scope: Scope, keys: Iterable[str]) -> dict[str, int]:
    """Lock resources in sorted order and return their ids. The constraint alone would deadlock racers."""
    return dict(run_sql(LOCK_RESOURCES, [scope.pk, list(set(keys))]))


def _conflicts_within(wanted: Sequence[tuple[str, Wish]]) -> list[OccupancyRow]:
    conflicts: list[OccupancyRow] = []
    latest: dict[str, tuple[str, Wish]] = {}
    for owner, wish in sorted(wanted, key=lambda pair: pair[1]):
        earlier_owner, earlier = latest.setdefault(wish.resource, (owner, wish))
        if earlier_owner != owner and wish.start < earlier.end:
            conflicts.append(OccupancyRow(*earlier, earlier_owner, "pending"))
        if wish.end > earlier.end:
            latest[wish.resource] = (owner, wish)
    return conflicts[:MAX_CONFLICTS]


def _conflicts_with_others(wishes: Sequence[Wish], ids: Mapping[str, int]) -> list[OccupancyRow]:
    parameters = {
        "keys": [wish.resource for wish in wishes],
        "ids": [ids[wish.resource] for wish in wishes],
        "starts": [wish.start for wish in wishes],
        "ends": [wish.end for wish in wishes],
        "limit": MAX_CONFLICTS,
    }
    return [
        OccupancyRow(key, start, end, owner, "confirmed")
        for key, start, end, owner in run_sql(CONFLICTS, parameters)
    ]
