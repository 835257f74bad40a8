"""Granting claims so that two can never overlap: lock the resources in order, then look, then write."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice

from django.conf import settings
from psycopg.types.range import Range

from apps.core.db.sql import JsonRows, copy_rows, require_transaction, run_prepared
from apps.core.errors import ResourceConflict, TooLarge
from apps.core.models import Scope
from apps.ledger.models import Claim, Reservation
from timetabler_bridge.claims import (
    MAX_CONFLICTS,
    ClaimRequest,
    ClaimSpec,
    OccupancyRow,
    claims_of,
    clashes_in,
    count_claims,
)
from timetabler_bridge.reservations import BlockingHold

LOCK_RESOURCES = """
    INSERT INTO ledger_claimable (scope_id, key) SELECT %s, key FROM unnest(%s::text[]) AS key ORDER BY key
    ON CONFLICT ON CONSTRAINT claimable_once DO UPDATE SET scope_id = excluded.scope_id
    RETURNING key, id
"""
# One statement has one snapshot, so a hold that is being confirmed is seen as one or the other.
# OFFSET 0 keeps each probe on its index, however stale the table's statistics are. Claims that differ only in
# their owner are one probe. A non-exclusive place is probed too: it may keep a claim from when it was
# exclusive, and the constraint would then refuse a confirmation.
CONFLICTS = """
    SELECT DISTINCT probe.id, lower(claim.during), upper(claim.during), claim.owner, claim.status
    FROM (SELECT DISTINCT id, start, finish, holder FROM wanted) probe, LATERAL (
        SELECT during, owner, holder, 'confirmed' AS status FROM ledger_claim
        WHERE hold_id IS NULL AND resource_id = probe.id AND during && tstzrange(start, finish)
        UNION ALL
        SELECT during, owner, holder, 'pending' FROM ledger_claim
        WHERE hold_id IS NOT NULL AND resource_id = probe.id AND during && tstzrange(start, finish)
        OFFSET 0
    ) claim
    WHERE claim.holder <> probe.holder AND claim.owner NOT IN (SELECT unnest(%(owners)s::text[]))
"""
# The same snapshot gives each owner's holds: read afterwards, one that had just ended would be missed.
# A hold that a later commit has overtaken can never be committed, so it may be voided at once.
GRANT = f"""
    WITH wanted AS (
        SELECT * FROM json_to_recordset(%(claims)s)
        AS (id bigint, start timestamptz, finish timestamptz, owner text, holder text)
    ), conflict AS (
        SELECT (SELECT key FROM ledger_claimable WHERE id = found.id), lower, upper, owner, status
        FROM ({CONFLICTS}) found ORDER BY 2, 1, 4, 5 LIMIT {MAX_CONFLICTS}
    ), granted AS (
        INSERT INTO ledger_claim (scope_id, resource_id, owner, holder, during, hold_id)
        SELECT %(scope)s::bigint, id, owner, holder, tstzrange(start, finish), %(hold)s::bigint FROM wanted
        WHERE NOT EXISTS (SELECT FROM conflict)
    )
    SELECT *, (
        SELECT json_agg(json_build_array(hold.key, hold.fencing_token, CASE
            WHEN hold.origin <> 'booking' AND hold.fencing_token < (
                SELECT fencing_token FROM ledger_ownership
                WHERE scope_id = %(scope)s AND owner = conflict.owner
            ) THEN 'superseded'
        END))
        FROM ledger_reservation hold
        WHERE hold.scope_id = %(scope)s AND hold.state = 'held' AND conflict.owner = ANY(hold.owners)
    ) FROM conflict ORDER BY 2, 1, 4, 5
"""
RESOURCES_OF = """
    SELECT DISTINCT (SELECT key FROM ledger_claimable WHERE id = resource_id) FROM ledger_claim
    WHERE scope_id = %s AND owner = ANY(%s::text[])
"""
DROP_CLAIMS_OF = "DELETE FROM ledger_claim WHERE scope_id = %s AND owner = ANY(%s::text[])"


def check_claim_count(requests: Mapping[str, ClaimRequest]) -> None:
    if count_claims(requests) > (limit := settings.BRIDGE_MAX_ALLOCATIONS):
        raise TooLarge(f"wishes: Over {limit} claims. Ask for them in several requests", field="wishes")


def replace_claims(scope: Scope, requests: Mapping[str, ClaimRequest]) -> None:
    """Give each owner exactly what it wants, confirmed at once, or refuse them all."""
    require_transaction()
    check_claim_count(requests)
    claims, owners = sorted(claims_of(requests)), [scope.pk, list(requests)]
    # The resources being left are locked too. Otherwise two owners that swap would each wait, in the
    # exclusion constraint, for the other's delete to commit.
    leaving = [key for (key,) in run_prepared(RESOURCES_OF, owners)]
    ids = lock_resources(scope, {*leaving, *(claim.resource for claim in claims)})
    if leaving:
        run_prepared(DROP_CLAIMS_OF, owners)
    grant_claims(scope, claims, ids, owners=requests)


def lock_resources(scope: Scope, keys: Iterable[str]) -> dict[str, int]:
    """Lock resources in sorted order and return their ids. The constraint alone would deadlock racers."""
    return dict(run_prepared(LOCK_RESOURCES, [scope.pk, list(set(keys))]))


def grant_claims(
    scope: Scope,
    ordered: Sequence[ClaimSpec],
    ids: Mapping[str, int],
    *,
    owners: Collection[str],
    hold: Reservation | None = None,
) -> None:
    """Insert claims, unless they conflict with each other or with any of an owner who is not among them.

    The owners' own claims are about to be replaced, so a move onto an old slot and a swap both pass.
    """
    if not ordered:
        return
    if len(owners) > 1:
        within = {earlier.row("pending") for earlier, _ in islice(clashes_in(ordered), MAX_CONFLICTS)}
        if within:
            raise ResourceConflict(conflicts=sorted(within))
    claims = JsonRows(
        [
            {"id": ids[resource], "start": start, "finish": end, "owner": owner, "holder": holder}
            for resource, start, end, owner, holder in ordered
        ]
    )
    parameters = {"scope": scope.pk, "hold": hold and hold.pk, "claims": claims, "owners": list(owners)}
    if rows := run_prepared(GRANT, parameters):
        refusal = ResourceConflict(conflicts=[OccupancyRow(*row[:-1]) for row in rows])
        refusal.holds = list({BlockingHold(*each) for row in rows for each in row[-1] or ()})
        raise refusal


def insert_claims(scope: Scope, claims: Iterable[ClaimSpec], ids: Mapping[str, int]) -> None:
    """Insert confirmed claims, with only the exclusion constraint to refuse them."""
    rows = ((scope.pk, ids[c.resource], c.owner, c.holder, Range(c.start, c.end)) for c in claims)
    columns = ("scope_id", "resource_id", "owner", "holder", "during")
    copy_rows(Claim, columns, rows, types=("int8", "int8", "text", "text", "tstzrange"))
