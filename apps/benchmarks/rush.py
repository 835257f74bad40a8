"""The minute when booking opens: a hundred clients book twenty rooms as fast as they are answered."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg

from apps.benchmarks.results import Result, judge
from apps.benchmarks.split_site import Campus, campuses
from timetabler_bridge.acceptance.measurements import percentile
from timetabler_bridge.launcher.output import LauncherError

CLIENTS, ROOMS, SECONDS = 100, 20, 90
ROUNDS, BACKLOG = 3, 900  # Under the number of waiting bookings at which more are refused.
SETTLE_SECONDS = 15
# The clock starts with the first transaction, and so leaves out the consumer's own start.
FIRST_RECEIPT = """
    SELECT extract(epoch FROM min(created_at))::float FROM timetable_reservationreceipt
    WHERE created_at > to_timestamp(%s)
"""


def measure_rush(scale: float) -> Iterator[Result]:
    with campuses(ROOMS) as [campus]:
        _crowd(campus, _until(3 * scale))
        campus.settled()

        waits = _crowd(campus, _until(SECONDS * scale))
        ended, timings = time.time(), campus.settled()
        if len(timings) != len(waits):
            raise LauncherError(f"{len(waits)} bookings were accepted, but {len(timings)} were confirmed.")
        accepted_a_second = len(waits) / (ended - timings[0].accepted_at)

        cleared = statistics.median(
            _clear_backlog(campus, max(round(BACKLOG * scale), 2)) for _ in range(ROUNDS)
        )
    yield judge("commands_vs_acceptance", cleared, accepted_a_second)
    confirming = percentile([each.milliseconds for each in timings], 95)
    yield judge("confirmation_p95_vs_acceptance", confirming, percentile(waits, 95))
    last = max(each.closed_at for each in timings)
    yield judge("rush_settled_vs_limit", max(last - ended, 0), SETTLE_SECONDS)


def _clear_backlog(campus: Campus, count: int) -> float:
    """Let commands gather in Kafka, and give how many a second are then committed and echoed."""
    tickets = iter(range(count))
    campus.stack.stop("commands")
    _crowd(campus, lambda: next(tickets, None) is not None)
    campus.stack.start("commands")
    timings = campus.settled()
    with psycopg.connect(campus.stack.variables("timetabler")["BRIDGE_DATABASE_URL"]) as timetabler:
        [(began,)] = timetabler.execute(FIRST_RECEIPT, [timings[0].accepted_at])
    return float(len(timings) / (max(each.closed_at for each in timings) - began))


def _until(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def _crowd(campus: Campus, goes_on: Callable[[], bool]) -> list[float]:
    """Give the milliseconds that each booking took to be accepted."""

    def client(_: int) -> list[float]:
        with closing(campus.connect("booking")) as connection:
            return [campus.book(connection) for _ in iter(goes_on, False)]

    with ThreadPoolExecutor(CLIENTS) as pool:
        return [wait for waits in pool.map(client, range(CLIENTS)) for wait in waits]
