"""Sending work on a schedule, from several clients at once."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

# One client's work, in order: the seconds from the start at which each piece is due, and the piece.
Lane = Sequence[tuple[float, Callable[[], object]]]


def run_lanes(lanes: Sequence[Lane]) -> float:
    """Run lanes side by side, and return the seconds taken. A failure or an interrupt stops them all."""
    stop, started = threading.Event(), time.monotonic()

    def follow(lane: Lane) -> None:
        for due, work in lane:
            if stop.wait(max(0, started + due - time.monotonic())):
                return
            work()

    with ThreadPoolExecutor(len(lanes)) as pool:
        try:
            futures = [pool.submit(follow, lane) for lane in lanes]
            wait(futures, return_when=FIRST_EXCEPTION)
        finally:
            stop.set()
    for future in futures:
        future.result()
    return time.monotonic() - started
