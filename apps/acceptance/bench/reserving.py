"""Reserving 24 claims, in ledgers of two sizes."""

import itertools
import random
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from django.db import connection, transaction

from apps.acceptance.bench.results import Result, judge
from apps.acceptance.bench.tools import BENCH, alternate, new_scope, rate
from apps.core.db import run_sql
from apps.core.flags import set_mode, set_token_floor
from apps.core.models import Mode, Scope, Side
from apps.ledger.claims import LOCK_RESOURCES
from apps.ledger.models import Reservation
from apps.ledger.reservations import next_token, reserve
from timetabler_bridge.claims import Wish
from timetabler_bridge.states import Period

ROUNDS, RESERVES, CLAIMS = 5, 100, 1_000_000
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

Reserver = Callable[[Scope, str, Wish], object]


def measure_reserving(scale: float) -> Iterator[Result]:
    """The small ledger has a database of its own, since shared indexes would hide the gap."""
    count, large = max(round(RESERVES * scale), 2), connection.settings_dict["NAME"]
    small, scope, wishes = f"{large}_small", _enforcing_scope(), _free_wishes()
    run_sql(LOCK_RESOURCES, [scope.pk, [f"location:{number}" for number in range(RESOURCES)]])
    _use("postgres")
    run_sql(f'CREATE DATABASE "{small}" TEMPLATE "{large}"')
    for name, claims in ((small, CLAIMS / 10), (large, CLAIMS)):
        _use(name)
        run_sql(
            FILL, {"scope": scope.pk, "monday": MONDAY, "each": max(round(claims * scale / RESOURCES), 1)}
        )
        run_sql("VACUUM ANALYZE ledger_claim")

    def reserves_a_second(database: str, reserver: Reserver) -> float:
        _use(database)
        reserver(scope, "activity:warm", next(wishes))
        chosen = [(f"activity:{uuid.uuid4()}", next(wishes)) for _ in range(count)]
        return rate(count, lambda: [reserver(scope, owner, wish) for owner, wish in chosen])

    contenders = {"small": (small, _ours), "ours": (large, _ours), "bare": (large, _bare)}
    rates = alternate(ROUNDS, {name: partial(reserves_a_second, *pair) for name, pair in contenders.items()})
    yield judge("reserve_vs_bare_sql", rates["ours"], rates["bare"])
    yield judge("reserve_time_at_tenfold_claims", 1000 / rates["ours"], 1000 / rates["small"])


def _ours(scope: Scope, owner: str, wish: Wish) -> None:
    reserve(
        scope=scope,
        key=str(uuid.uuid4()),
        wishes={owner: wish},
        origin=Reservation.Origin.API,
        lease_seconds=3600,
    )


def _bare(scope: Scope, owner: str, wish: Wish) -> None:
    """The same locks and inserts, with no look for conflicts."""
    with transaction.atomic():
        run_sql("SELECT pg_advisory_xact_lock_shared(2, %s::int)", [scope.pk])
        ids = [id for _, id in run_sql(LOCK_RESOURCES, [scope.pk, wish.resources])]
        [(hold,)] = run_sql(BARE_RESERVATION, [scope.pk, str(uuid.uuid4()), [owner]])
        starts = [period.start for period in wish.periods]
        run_sql(BARE_CLAIMS, {"scope": scope.pk, "owner": owner, "hold": hold, "ids": ids, "starts": starts})


def _free_wishes() -> Iterator[Wish]:
    """Yield weekly wishes for two resources, scattered among the claims and clashing with none."""
    places = list(itertools.product(range(0, RESOURCES, 2), range(1, 7 * 24, 2)))
    random.Random(1).shuffle(places)
    for resource, hour in places:
        starts = [MONDAY + timedelta(weeks=week, hours=hour) for week in range(WEEKS)]
        periods = [Period(start, start + timedelta(hours=1)) for start in starts]
        yield Wish([f"location:{resource}", f"location:{resource + 1}"], periods)


def _enforcing_scope() -> Scope:
    scope = new_scope()
    set_mode(scope=scope, side=Side.BOOKING, mode=Mode.PAUSED, by=BENCH)
    set_token_floor(scope=scope, side=Side.BOOKING, token=next_token(), by=BENCH)
    set_mode(scope=scope, side=Side.BOOKING, mode=Mode.ENFORCING, by=BENCH)
    return scope


def _use(database: str) -> None:
    connection.close()
    connection.settings_dict["NAME"] = database
