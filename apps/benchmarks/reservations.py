"""Reserving 24 claims, in ledgers of two sizes."""

import itertools
import random
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from django.db import transaction

from apps.benchmarks.results import Result, judge
from apps.benchmarks.tools import alternate, clone_database, enforce, new_scope, rate, use_database
from apps.core.db.sql import preparing_cursor, run_prepared, run_sql
from apps.core.models import Scope
from apps.ledger.claims import LOCK_RESOURCES
from apps.ledger.models import Reservation
from apps.ledger.reservations import reserve
from timetabler_bridge.claims import ClaimRequest
from timetabler_bridge.states import Period

ROUNDS, RESERVES, CLAIMS = 11, 100, 1_000_000
RESOURCES, WEEKS = 1000, 12
MONDAY = datetime(2027, 1, 11, tzinfo=UTC)

# Every resource gets the first half of each even hour from MONDAY on, and reservations take odd hours.
FILL = """
    INSERT INTO ledger_claim (scope_id, resource_id, owner, holder, during)
    SELECT scope_id, id, owner, owner, tstzrange(start, start + interval '30 minutes')
    FROM ledger_claimable, generate_series(0, %(each)s - 1) AS slot,
        LATERAL (SELECT 'activity:' || id || '-' || slot / 24, %(monday)s + slot * interval '2 hours')
        AS made (owner, start)
    WHERE scope_id = %(scope)s
"""
BARE_RESERVATION = """
    INSERT INTO ledger_reservation (
        scope_id, key, fencing_token, origin, state, owners, wishes_hash, correlation_id,
        lookups, last_error, outcome, reason
    ) VALUES (%s, %s, nextval('ledger_fencing_token'), 'api', 'held', %s, '', '', 0, '', '', '') RETURNING id
"""
BARE_CLAIMS = """
    INSERT INTO ledger_claim (scope_id, resource_id, owner, holder, during, hold_id)
    SELECT %(scope)s, id, %(owner)s, %(owner)s, tstzrange(start, start + interval '1 hour'), %(hold)s
    FROM unnest(%(ids)s::bigint[]) AS id, unnest(%(starts)s::timestamptz[]) AS start
"""

Reserver = Callable[[Scope, str, ClaimRequest], object]


def measure_reserving(scale: float) -> Iterator[Result]:
    """Each ledger has a database of its own, since shared indexes would hide the gap."""
    count, scope, requests = max(round(RESERVES * scale), 2), new_scope(), _free_requests()
    enforce(scope)
    run_sql(LOCK_RESOURCES, [scope.pk, [f"location:{number}" for number in range(RESOURCES)]])
    small, large = clone_database("small"), clone_database("large")
    for name, claims in ((small, CLAIMS / 10), (large, CLAIMS)):
        use_database(name)
        each = max(round(claims * scale / RESOURCES), 1)
        run_sql(FILL, {"scope": scope.pk, "monday": MONDAY, "each": each})
        run_sql("VACUUM ANALYZE ledger_claim")
    run_sql("CHECKPOINT")

    def reserves_a_second(database: str, reserver: Reserver) -> float:
        use_database(database)
        reserver(scope, "activity:warm", next(requests))
        chosen = [(f"activity:{uuid.uuid4()}", next(requests)) for _ in range(count)]
        return rate(count, lambda: [reserver(scope, owner, request) for owner, request in chosen])

    contenders = {"small": (small, _ours), "ours": (large, _ours), "bare": (large, _bare)}
    rates = alternate(ROUNDS, {name: partial(reserves_a_second, *pair) for name, pair in contenders.items()})
    yield judge("reserve_vs_bare_sql", rates["ours"], rates["bare"])
    yield judge("reserve_time_at_tenfold_claims", 1000 / rates["ours"], 1000 / rates["small"])


def _ours(scope: Scope, owner: str, request: ClaimRequest) -> None:
    key, origin = str(uuid.uuid4()), Reservation.Origin.API
    reserve(scope=scope, key=key, wishes={owner: request}, origin=origin, lease_seconds=3600)


def _bare(scope: Scope, owner: str, request: ClaimRequest) -> None:
    """The same locks and inserts, prepared as ours are, with no look for conflicts."""
    with transaction.atomic():
        run_prepared("SELECT pg_advisory_xact_lock_shared(2, %s::int)", [scope.pk])
        ids = [id for _, id in run_prepared(LOCK_RESOURCES, [scope.pk, request.resources])]
        [(hold,)] = run_prepared(BARE_RESERVATION, [scope.pk, str(uuid.uuid4()), [owner]])
        starts = [period.start for period in request.periods]
        claims = {"scope": scope.pk, "owner": owner, "hold": hold, "ids": ids, "starts": starts}
        with preparing_cursor() as cursor:
            cursor.execute(BARE_CLAIMS, claims)


def _free_requests() -> Iterator[ClaimRequest]:
    """Yield weekly requests for two resources, scattered among the claims and clashing with none."""
    places = list(itertools.product(range(0, RESOURCES, 2), range(1, 7 * 24, 2)))
    random.Random(1).shuffle(places)
    for resource, hour in places:
        starts = [MONDAY + timedelta(weeks=week, hours=hour) for week in range(WEEKS)]
        periods = [Period(start, start + timedelta(hours=1)) for start in starts]
        yield ClaimRequest([f"location:{resource}", f"location:{resource + 1}"], periods)
