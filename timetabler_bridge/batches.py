"""Splitting a sequence into groups, in order."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import TypeVar

T = TypeVar("T")


def batches_within(items: Iterable[T], size_of: Callable[[T], int], budget: int) -> Iterator[list[T]]:
    """Yield batches that fit a budget. An item over it goes alone. No items make one empty batch."""
    batch: list[T] = []
    used = 0
    for item in items:
        size = size_of(item)
        if batch and used + size > budget:
            yield batch
            batch, used = [], 0
        batch.append(item)
        used += size
    yield batch


def consecutive_runs(ordered: Iterable[int]) -> list[list[int]]:
    """Split 1, 2, 3, 7 into [1, 2, 3] and [7]."""
    groups = groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
    return [[number for _, number in group] for _, group in groups]
