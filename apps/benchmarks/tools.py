"""Tools for the measurements: scopes, writes, database copies, and timing in turns."""

import statistics
import uuid
from collections.abc import Callable, Mapping, Sequence

import msgspec
from django.db import connection

from apps.booking.models import Opening
from apps.core.audit import Operator
from apps.core.continuity import trust_database
from apps.core.db.sql import run_sql
from apps.core.flags import set_flags, set_mode, set_token_floor
from apps.core.models import Flags, Mode, Scope, Side
from apps.core.scopes import create_scope
from apps.core.telemetry.stopwatch import Stopwatch
from apps.ledger.reservations import next_token
from apps.timetable.models import Origin, Receipt
from apps.timetable.write.changes import apply_changes
from timetabler_bridge.changes import ChangeRequest

BENCH = Operator("bench", "Benchmark")
ROOMS, ACTIVITIES = 20, 500


def new_scope() -> Scope:
    key = f"bench-{uuid.uuid4().hex[:8]}"
    return create_scope(key=key, timezone="Europe/London", sandbox=True, by=BENCH)[0]


def campus(**switches: bool) -> Scope:
    """Make a scope with a term and some rooms, as its change set 1."""
    scope = new_scope()
    term = {"type": "term", "id": "t", "state": {"name": "Term", "first_day": "2027-01-11", "weeks": 12}}
    rooms = ({"type": "location", "id": f"R{n}", "state": {"name": "Room"}} for n in range(ROOMS))
    write(scope, [term, *rooms])
    set_flags(scope=scope, side=Side.TIMETABLER, by=BENCH, **switches)
    return scope


def enforce(scope: Scope) -> None:
    """Take a scope that has no activities straight to enforcing, with every resource open."""
    token = next_token()
    for side in Side.values:
        set_mode(scope=scope, side=side, mode=Mode.PAUSED, by=BENCH)
        set_token_floor(scope=scope, side=side, token=token, by=BENCH)
        set_mode(scope=scope, side=side, mode=Mode.ENFORCING, by=BENCH)
        set_flags(scope=scope, side=side, by=BENCH, reverse_delivery=True)
    Opening.objects.create(scope=scope, pattern="*")


def use_database(name: str) -> None:
    connection.close()
    connection.settings_dict["NAME"] = name


def clone_database(suffix: str) -> str:
    """Copy the database that is in use, to which nothing else may be connected, and name the copy."""
    original = connection.settings_dict["NAME"]
    use_database("postgres")
    run_sql(f'CREATE DATABASE "{original}_{suffix}" TEMPLATE "{original}"')
    use_database(f"{original}_{suffix}")
    for flags in Flags.objects.select_related("scope"):  # Otherwise the copy would be taken for a restore.
        trust_database(flags.scope, flags.side)
    use_database(original)
    return f"{original}_{suffix}"


def write(scope: Scope, changes: Sequence[object]) -> Receipt:
    request = msgspec.convert({"request_id": str(uuid.uuid4()), "changes": changes}, ChangeRequest)
    return apply_changes(scope=scope, request=request, origin=Origin.API, actor=BENCH.name)


def move_a_class(scope: Scope, number: int, *, name: str = "") -> Receipt:
    """Write one weekly activity of twelve occurrences. Each number gives a different state."""
    start = f"{9 + number % 8:02}:00"
    pattern = {"weeks": list(range(1, 13)), "days": ["tue"], "start": start, "minutes": 50}
    place = {"term": "t", "locations": [f"R{number % ROOMS}"], "pattern": pattern}
    state = {"name": name or f"Class {number}", **place}
    return write(scope, [{"type": "activity", "id": f"A{number % ACTIVITIES}", "state": state}])


def rate(count: int, work: Callable[[], object]) -> float:
    with Stopwatch() as watch:
        work()
    return count / watch.seconds


def alternate(rounds: int, contenders: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """Run each in turn, so that all meet the same noise, and give each one's median. Round 0 warms up."""
    figures = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(each[name] for each in figures[1:]) for name in contenders}
