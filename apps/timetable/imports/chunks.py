"""Dividing an import's steps among change sets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import add

from apps.core.errors import TooLarge
from apps.timetable.imports.comparison import Comparison
from apps.timetable.imports.steps import Step
from timetabler_bridge.changes import Change
from timetabler_bridge.states import ActivityState
from timetabler_bridge.wire import canonical_json

MEMBER_OVERHEAD_BYTES = 200
FOLLOWER_BYTES = 1000  # Allowed for a changed date or a booking that is written with its class.


def in_chunks(comparison: Comparison, limits: Sequence[int], budget: Sequence[int]) -> Iterator[list[Change]]:
    chunk: list[Change] = []
    used = [0, 0, 0]
    for steps in _inseparable(comparison):
        costs = (_cost(step, comparison.followers) for step in steps)
        cost = list(map(sum, zip(*costs, strict=True)))
        if _exceeds(cost, limits):
            what = f"with the {len(steps) - 1} that it changes places with" if len(steps) > 1 else "alone"
            raise TooLarge(f"{steps[0].change.key} {what} is too large for a change set. Nothing was stored.")
        if chunk and _exceeds(map(add, used, cost), budget):
            yield chunk
            chunk, used = [], [0, 0, 0]
        chunk += (step.change for step in steps)
        used = list(map(add, used, cost))
    if chunk:
        yield chunk


def _exceeds(amounts: Iterable[int], limits: Iterable[int]) -> bool:
    return any(amount > limit for amount, limit in zip(amounts, limits, strict=True))


def _inseparable(comparison: Comparison) -> list[list[Step]]:
    groups: list[list[Step]] = []
    for step in comparison.steps:
        if not (isinstance(step.state, ActivityState) and step.change.id in comparison.tied):
            groups.append([])
        groups[-1].append(step)
    return groups


def _cost(step: Step, followers: Mapping[str, int]) -> tuple[int, int, int]:
    """Give a step's members, bytes and allocations."""
    change, state = step
    allocations = len(state.occurrences) * len(state.resources) if isinstance(state, ActivityState) else 0
    others = followers.get(change.id, 0)
    size = len(canonical_json([change.id, state])) + MEMBER_OVERHEAD_BYTES + others * FOLLOWER_BYTES
    return 1 + others, size, allocations
