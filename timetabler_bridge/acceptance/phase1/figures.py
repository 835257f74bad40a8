"""From a run's samples to the figures that the thresholds judge. docs/acceptance.md gives each method."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from timetabler_bridge.acceptance.checker.facts import Told
from timetabler_bridge.acceptance.measurements import (
    cpu_share,
    memory_share,
    percentile,
    sustained_windows,
    usage_series,
)
from timetabler_bridge.acceptance.runner import Run
from timetabler_bridge.evidence import Series

BASELINE_STEP, CONTENDED_STEP, STABILITY_STEP = "LOAD-01", "LOAD-05", "LOAD-08"
STEADY_STEPS = ("LOAD-02", STABILITY_STEP)
PERCENTILES = {"end_to_end": (95, 99), "apply": (95, 99), "lock_wait": (95,)}
# With fewer, a step's p99 would be its maximum. Such a step counts through the whole run's percentiles.
LEAST_SAMPLES = 100
PLOT_STEP_MS = 2000
REFUSALS = ("resource_conflict", "mirror_only")  # Right answers, and so no errors.

Samples = Mapping[str, Mapping[str, Sequence[int]]]


class Journey(NamedTuple):
    """One change set's way to the mirror. Its times are milliseconds since the run began."""

    step: str
    captured_ms: int
    applied_ms: int
    apply_ms: int
    held_up: bool


def journeys(run: Run) -> list[Journey]:
    def since_start(moment: datetime) -> int:
        return max(0, (moment - run.started_at) // timedelta(milliseconds=1))

    return [
        Journey(
            run.made_by.get((scope, row.sequence), run.step_id),
            since_start(row.captured_at),
            since_start(row.applied_at),
            row.apply_ms,
            row.sequence in run.clients[scope].planned_backlog,
        )
        for scope, facts in run.facts.items()
        for row in facts.booking.inbox
    ]


def timings(run: Run) -> Samples:
    """Return the milliseconds sampled, by measure and step."""
    found: dict[str, dict[str, list[int]]] = {name: defaultdict(list) for name in PERCENTILES}
    for journey in journeys(run):
        found["apply"][journey.step].append(journey.apply_ms)
        if not journey.held_up:
            found["end_to_end"][journey.step].append(journey.applied_ms - journey.captured_ms)
    for scope, facts in run.facts.items():
        for receipt in facts.timetabler.receipts:
            if step := run.made_by.get((scope, receipt.source_sequence or 0)):
                found["lock_wait"][step].append(receipt.lock_wait_ms)
    return found


def step_figures(step: str, samples: Samples, told: Sequence[Told]) -> dict[str, int]:
    figures: dict[str, int | None] = {}
    for name, ranks in PERCENTILES.items():
        if values := samples[name].get(step):
            figures |= {f"{name}_samples": len(values), f"{name}_max_ms": max(values)}
            figures |= {f"{name}_p{rank}_ms": percentile(values, rank) for rank in ranks}
    if bookings := [each for each in told if (each.step, each.kind) == (step, "booking")]:
        errors = sum(not each.accepted and each.reply.get("code") not in REFUSALS for each in bookings)
        figures["booking_requests"] = len(bookings)
        figures["booking_p95_us"] = percentile((each.microseconds for each in bookings), 95)
        figures["booking_errors_per_million"] = 1_000_000 * errors // len(bookings)
    return {name: value for name, value in figures.items() if value is not None}


def worst_percentile(by_step: Mapping[str, Sequence[int]], rank: int) -> int | None:
    """Return the worse of the whole run's percentile and that of any step with enough samples."""
    pooled = [value for values in by_step.values() for value in values]
    groups = [pooled, *(values for values in by_step.values() if len(values) >= LEAST_SAMPLES)]
    return _highest(percentile(group, rank) for group in groups)


def steady_overrun(steps: Mapping[str, Mapping[str, int]], rate: int) -> int | None:
    """Return how much longer than planned a steady step took to send: a slow target thins its own load."""
    sent = (steps[id] for id in STEADY_STEPS if "sending_ms" in steps.get(id, {}))
    return _highest(max(0, step["sending_ms"] * rate // step["writes"] - 1000) for step in sent)


def measured(run: Run, samples: Samples, steps: Mapping[str, Mapping[str, int]]) -> dict[str, int | None]:
    """Return the figure for each threshold, or None where the run gave no samples for it."""
    run_ms = sum(step.get("duration_ms", 0) for step in steps.values())
    windows = list(sustained_windows(run.samples, run_ms / 1000))
    figures = {
        f"{name}_p{rank}_ms": worst_percentile(samples[name], rank)
        for name, ranks in PERCENTILES.items()
        for rank in ranks
    }
    alone, beside = steps.get(BASELINE_STEP, {}), steps.get(CONTENDED_STEP, {})
    if "booking_requests" in alone.keys() & beside.keys():
        rise = beside["booking_p95_us"] / alone["booking_p95_us"] - 1
        figures["booking_p95_impact_per_mille"] = round(1000 * rise)
        errors = "booking_errors_per_million"
        figures["booking_error_increase_per_million"] = beside[errors] - alone[errors]
    return figures | {
        "lag_drain_ms": _highest(step.get("drain_ms") for step in steps.values()),
        "unhandled_deadlocks": run.deadlocks,
        "cpu_sustained_per_mille": _highest(map(cpu_share, windows)),
        "memory_sustained_per_mille": _highest(map(memory_share, windows)),
        "memory_growth_per_mille": steps.get(STABILITY_STEP, {}).get("memory_growth_per_mille"),
        "steady_overrun_per_mille": steady_overrun(steps, run.setting("steady_rate")),
    }


def series(run: Run) -> list[Series]:
    latencies: dict[int, list[int]] = defaultdict(list)
    moves: list[tuple[int, int]] = []
    for journey in journeys(run):
        moves += [(journey.captured_ms, 1), (journey.applied_ms, -1)]
        if not journey.held_up:
            latencies[_slot(journey.captured_ms)].append(journey.applied_ms - journey.captured_ms)
    lag = dict.fromkeys(range(0, max(moves, default=(0, 0))[0] + 1, PLOT_STEP_MS), 0)
    waiting = reached = 0
    for at, change in sorted(moves):
        for slot in range(reached, at + 1, PLOT_STEP_MS):
            lag[slot] = max(lag[slot], waiting)
        waiting, reached = waiting + change, _slot(at)
    return [
        Series("Commit to mirror, slowest", "ms", [(at, max(v)) for at, v in sorted(latencies.items())]),
        Series("Lag", "change sets", list(lag.items())),
        *usage_series(run.samples),
    ]


def _slot(milliseconds: int) -> int:
    return milliseconds - milliseconds % PLOT_STEP_MS


def _highest(values: Iterable[int | None]) -> int | None:
    return max((value for value in values if value is not None), default=None)
