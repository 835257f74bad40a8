"""The clash list of a large timetable, against a self-join that gives the same pairs."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial

from apps.benchmarks.results import Result, judge
from apps.benchmarks.tools import alternate, new_scope, rate
from apps.booking.occupancy.clashes import find_clashes
from apps.core.db.sql import run_sql

ROUNDS, ALLOCATIONS = 11, 120_000
WEEKS, CLASSES_A_ROOM = 12, 25
MONDAY = datetime(2027, 1, 11, 9, tzinfo=UTC)

# Each weekly class has a room and a tutor. In every room the last class overlaps the first: by a share key
# in two rooms of three, and as a clash in the third. A tutor's classes are in different rooms and hours.
FILL = """
    INSERT INTO booking_allocation (scope_id, resource, owner, start, "end", share_key)
    SELECT %(scope)s, resource, 'activity:' || class, start, start + interval '50 minutes',
        CASE WHEN slot = 0 AND mod(room, 3) > 0 THEN 'joint-' || room ELSE '' END
    FROM generate_series(0, %(classes)s - 1) AS class, generate_series(0, %(weeks)s - 1) AS week,
        LATERAL (SELECT class / %(a_room)s AS room, mod(class, %(a_room)s) AS place) placed,
        LATERAL (SELECT mod(place, %(a_room)s - 1) AS slot) slotted,
        LATERAL (SELECT %(monday)s + make_interval(days => 7 * week + slot / 5, hours => mod(slot, 5)::int))
            AS timed (start),
        unnest(ARRAY['location:' || room, 'staff:' || room + place || '-' || place / 12]) AS resource
"""
SELF_JOIN = """
    SELECT least(one.owner, other.owner), greatest(one.owner, other.owner), min(other.start), count(*)
    FROM booking_allocation one JOIN booking_allocation other
        ON (other.scope_id, other.resource) = (one.scope_id, one.resource)
        AND other.start >= one.start AND other.start < one."end"
        AND (other.start > one.start OR other.id > one.id)
    WHERE one.scope_id = %s AND one.owner <> other.owner
        AND (one.share_key = '' OR one.share_key <> other.share_key)
    GROUP BY 1, 2 ORDER BY 3
"""


def measure_clashes(scale: float) -> Iterator[Result]:
    scope, classes = new_scope(), max(round(ALLOCATIONS * scale / WEEKS / 2), CLASSES_A_ROOM)
    sizes = {"classes": classes, "weeks": WEEKS, "a_room": CLASSES_A_ROOM}
    run_sql(FILL, {"scope": scope.pk, "monday": MONDAY, **sizes})
    run_sql("VACUUM ANALYZE booking_allocation")
    ours, bare = partial(find_clashes, scope), partial(run_sql, SELF_JOIN, [scope.pk])
    listed = {(frozenset(clash.owners), clash.start, clash.count) for clash in ours()}
    if not listed or listed != {(frozenset(owners), start, count) for *owners, start, count in bare()}:
        raise AssertionError("The clash list and its baseline must find the same clashes, and some.")
    times = alternate(ROUNDS, {"ours": partial(_milliseconds, ours), "bare": partial(_milliseconds, bare)})
    yield judge("clash_list_vs_bare_sql", times["ours"], times["bare"])


def _milliseconds(work: Callable[[], object]) -> float:
    return 1000 / rate(1, work)
