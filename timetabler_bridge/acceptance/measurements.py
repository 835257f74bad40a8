"""Percentiles, and the target's CPU and memory over time."""

import math
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, TypeVar

import msgspec

from timetabler_bridge.acceptance.target import Target, Usage
from timetabler_bridge.evidence import Series
from timetabler_bridge.launcher.output import LauncherError

N = TypeVar("N", int, float)

SAMPLE_SECONDS = 2
SUSTAINED_SECONDS = 60


class Sample(NamedTuple):
    seconds: float
    usage: Usage


def percentile(values: Iterable[N], rank: int) -> N | None:
    """Return the nearest-rank percentile, which is always one of the values."""
    ordered = sorted(values)
    return ordered[math.ceil(len(ordered) * rank / 100) - 1] if ordered else None


@contextmanager
def sampling(target: Target, samples: list[Sample], lock: threading.Lock) -> Iterator[None]:
    """Take samples for the length of the block, except while somebody else holds the lock."""
    stop, started = threading.Event(), time.monotonic()

    def sample() -> None:
        while not stop.is_set():
            # A target that gives no samples leaves its thresholds unmeasured, which fails the verdict.
            with lock, suppress(LauncherError, OSError, subprocess.SubprocessError, msgspec.DecodeError):
                samples.append(Sample(time.monotonic() - started, target.usage()))
            stop.wait(SAMPLE_SECONDS)

    thread = threading.Thread(target=sample, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def cpu_share(window: Sequence[Sample]) -> int:
    """Return the share of the CPU time open to it that the target used over a window, per mille.

    What the load generator took was not open to it. Otherwise, beside a generator that took a fifth of the
    host, even a target that used all the rest would meet the limit.
    """
    (began, first), (ended, last) = window[0], window[-1]
    used, available = last.cpu_seconds - first.cpu_seconds, (ended - began) * last.cores
    if first.idle_seconds is not None and last.idle_seconds is not None:
        available = min(available, used + last.idle_seconds - first.idle_seconds)
    return round(1000 * used / available) if available > 0 else 1000


def memory_share(window: Sequence[Sample]) -> int:
    return round(1000 * fmean(each.usage.memory_bytes / each.usage.total_memory_bytes for each in window))


def usage_series(samples: Sequence[Sample]) -> list[Series]:
    usage = [(round(1000 * pair[1].seconds), pair) for pair in pairwise(samples)]
    return [
        Series("CPU", "per mille", [(at, cpu_share(pair)) for at, pair in usage]),
        Series("Memory", "per mille", [(at, memory_share(pair)) for at, pair in usage]),
    ]


def sustained_windows(samples: Sequence[Sample], run_seconds: float) -> Iterator[Sequence[Sample]]:
    """Yield, from each sample on, the shortest stretch that counts as sustained.

    Yield none if so long a stretch of the run has no samples: it may have been the busiest.
    """
    times = [0, *(sample.seconds for sample in samples), run_seconds]
    if any(later - earlier >= SUSTAINED_SECONDS for earlier, later in pairwise(times)):
        return
    for start, first in enumerate(samples):
        for end in range(start, len(samples)):
            if samples[end].seconds - first.seconds >= SUSTAINED_SECONDS:
                yield samples[start : end + 1]
                break
