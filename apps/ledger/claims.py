"""Granting claims so that two can never overlap: lock the resources in order, then look, then write."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from psycopg.types.range import Range

from apps.core.db.sql import copy_rows, require_transaction, run_prepared
from apps.core.errors import ResourceConflict
from apps.core.models import Scope
from apps.ledger.models import Claim, Reservation
from timetabler_bridge.claims import (
    MAX_CONFLICTS,
    ClaimRequest,
    ClaimSpec,
    OccupancyRow,
    claims_of,
    clashes_in,
)
from timetabler_bridge.reservations import BlockingHold

LOCK_RESOURCES = """
    INSERT INTO ledger_claimable (scope_id, key) SELECT %s, key FROM unnest(%s::text[]) AS key ORDER BY key
    ON CONFLICT ON CONSTRAINT claimable_once DO UPDATE SET scope_id = excluded.scope_id
    RETURNING key, id
"""
# One statement has one snapshot, so a hold that is being confirmed is seen as one or the other.
# OFFSET 0 keeps each probe on its index, however stale the table's statistics are.
CONFLICTS = """
    SELECT DISTINCT wanted.key, lower(claim.during), upper(claim.during), claim.owner, claim.status, scope_id
    FROM unnest(
        %(keys)s::text[], %(ids)s::bigint[], %(starts)s::timestamptz[], %(ends)s::timestamptz[],
        %(holders)s::text[]
    ) AS wanted (key, id, start, finish, holder), LATERAL (
        SELECT scope_id, during, owner, holder, 'confirmed' AS status FROM ledger_claim
        WHERE hold_id IS NULL AND resource_id = wanted.id AND during && tstzrange(start, finish)
        UNION ALL
        SELECT scope_id, during, owner, holder, 'pending' FROM ledger_claim
        WHERE hold_id IS NOT NULL AND resource_id = wanted.id AND during && tstzrange(start, finish)
        OFFSET 0
    ) claim
    WHERE claim.holder <> wanted.holder AND claim.owner NOT IN (SELECT unnest(%(owners)s::text[]))
    ORDER BY 2, 1, 4, 5 LIMIT %(limit)s
"""
# The same snapshot gives each owner's holds: read afterwards, one that had just ended would be missed.
# A hold that a later commit has overtaken can never be committed, so it may be voided at once.
CONFLICTS_AND_HOLDS = f"""
    SELECT key, lower, upper, owner, status, (
        SELECT json_agg(json_build_array(hold.key, hold.fencing_token, CASE
            WHEN hold.origin <> 'booking' AND hold.fencing_token < (
                SELECT fencing_token FROM ledger_ownership
                WHERE scope_id = conflict.scope_id AND owner = conflict.owner
            ) THEN 'superseded'
        END))
        FROM ledger_reservation hold
        WHERE hold.scope_id = conflict.scope_id AND hold.state = 'held' AND conflict.owner = ANY(hold.owners)
    ) FROM ({CONFLICTS}) conflict ORDER BY 2, 1, 4, 5
"""


def replace_claims(scope: Scope, requests: Mapping[str, ClaimRequest]) -> None:
    """Give each owner exactly what it wants, confirmed at once, or refuse them all."""
    require_transaction()
    existing = Claim.objects.filter(scope=scope, owner__in=requests)
    claims = sorted(claims_of(requests))
    # The resources being left are locked too. Otherwise two owners that swap would each wait, in the
    # exclusion constraint, for the other's delete to commit.
    leaving = list(existing.values_list("resource__key", flat=True).distinct())
    ids = lock_resources(scope, {*leaving, *(claim.resource for claim in claims)})
    if leaving:
        existing.delete()
    refuse_conflicts(claims, ids, owners=requests)
    insert_claims(scope, claims, ids)


def lock_resources(scope: Scope, keys: Iterable[str]) -> dict[str, int]:
    """Lock resources in sorted order and return their ids. The constraint alone would deadlock racers."""
    return dict(run_prepared(LOCK_RESOURCES, [scope.pk, list(set(keys))]))


def refuse_conflicts(
    ordered: Sequence[ClaimSpec], ids: Mapping[str, int], *, owners: Collection[str]
) -> None:
    """Refuse claims that conflict with each other, or with any claim of an owner who is not among them.

    The owners' own claims are about to be replaced, so a move onto an old slot and a swap both pass.
    """
    within = {earlier.row("pending") for earlier, _ in islice(clashes_in(ordered), MAX_CONFLICTS)}
    if within:
        raise ResourceConflict(conflicts=sorted(within))
    if rows := _conflicts_with_others(ordered, ids, owners):
        refusal = ResourceConflict(conflicts=[OccupancyRow(*row[:-1]) for row in rows])
        refusal.holds = list({BlockingHold(*hold) for row in rows for hold in row[-1] or ()})
        raise refusal


def insert_claims(
    scope: Scope, claims: Iterable[ClaimSpec], ids: Mapping[str, int], *, hold: Reservation | None = None
) -> None:
    hold_id = hold and hold.pk
    rows = ((scope.pk, ids[c.resource], c.owner, c.holder, Range(c.start, c.end), hold_id) for c in claims)
    copy_rows(Claim, ("scope_id", "resource_id", "owner", "holder", "during", "hold_id"), rows)


def _conflicts_with_others(
    claims: Sequence[ClaimSpec], ids: Mapping[str, int], owners: Collection[str]
) -> list[Any]:
    # A non-exclusive place is probed too: it may keep a claim from when it was exclusive, and the
    # constraint would then refuse a confirmation. Claims that differ only in their owner are one probe.
    contested = {claim._replace(owner="") for claim in claims}
    parameters = {
        "keys": [claim.resource for claim in contested],
        "ids": [ids[claim.resource] for claim in contested],
        "starts": [claim.start for claim in contested],
        "ends": [claim.end for claim in contested],
        "holders": [claim.holder for claim in contested],
        "owners": list(owners),
        "limit": MAX_CONFLICTS,
    }
    return run_prepared(CONFLICTS_AND_HOLDS, parameters) if contested else []
