"""One scope's bookings while another scope moves a whole term by a week."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, timedelta

from apps.benchmarks.results import Result, judge
from apps.benchmarks.split_site import Campus, campuses
from timetabler_bridge.acceptance.measurements import percentile

CLASSES = 4999  # With their term, they are the most that one change set holds.
ROOMS, ROUNDS, WARM_UP_SECONDS, QUIET_SECONDS, PAUSE_SECONDS = 125, 3, 3, 15, 0.2
DAYS, HOURS, WEEKS = ("mon", "tue", "wed", "thu", "fri"), 8, 12


def measure_neighbour(scale: float) -> Iterator[Result]:
    quiet: list[float] = []
    beside: list[float] = []
    with campuses(ROOMS, 1) as [large, small], ThreadPoolExecutor(1) as pool:
        tutors = [{"type": "staff", "id": id, "state": {"name": id}} for id in large.rooms]
        large.write([_term(0), *tutors])
        large.write([_class(number, large.rooms) for number in range(max(round(CLASSES * scale), 2))])
        _book_until(small, pool.submit(time.sleep, WARM_UP_SECONDS * scale).done)
        for weeks_later in range(1, ROUNDS + 1):
            large.tidy()
            quiet += _book_until(small, pool.submit(time.sleep, QUIET_SECONDS * scale).done)
            shift = pool.submit(large.write, [_term(weeks_later)])
            beside += _book_until(small, shift.done)
            shift.result()
    yield judge("neighbour_confirmation_vs_quiet", percentile(beside, 95), percentile(quiet, 95))


def _book_until(campus: Campus, is_over: Callable[[], bool]) -> list[float]:
    """Book at a steady pace, whether or not the last is confirmed. Give each one's time to be confirmed."""
    with closing(campus.connect("booking")) as connection:
        while True:
            campus.book(connection)
            time.sleep(PAUSE_SECONDS)
            if is_over():
                return [each.milliseconds for each in campus.settled()]


def _term(weeks_later: int) -> object:
    first_day = date(2027, 1, 11) + timedelta(weeks=weeks_later)
    return {"type": "term", "id": "term", "state": {"name": "Term", "first_day": first_day, "weeks": WEEKS}}


def _class(number: int, rooms: list[str]) -> object:
    """Each has a room and its tutor for an hour a week, and no two clash."""
    slot, place = divmod(number, len(rooms))
    day, hour = divmod(slot, HOURS)
    pattern = {
        "weeks": list(range(1, WEEKS + 1)),
        "days": [DAYS[day]],
        "start": f"{9 + hour:02}:00",
        "minutes": 50,
    }
    held = {"locations": [rooms[place]], "staff": [rooms[place]]}
    return {
        "type": "activity",
        "id": f"A{number}",
        "state": {"name": "Class", "term": "term", "pattern": pattern, **held},
    }
