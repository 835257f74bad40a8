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
from timetabler_bridge.acceptance.phase1 import impact
from timetabler_bridge.acceptance.runner import Run
from timetabler_bridge.evidence import Series

BOUNDARY_STEP, IMPACT_STEP, RESTART_STEP, STABILITY_STEP = "LOAD-04", "LOAD-05", "LOAD-06", "LOAD-08"
STEADY_STEPS = ("LOAD-02", STABILITY_STEP)
PERCENTILES = {"end_to_end": (95, 99), "apply": (95, 99), "lock_wait": (95,)}
# The thresholds that judge one step by itself, each with its figure. No other counts those samples again.
OWN_THRESHOLDS = {
    "boundary_end_to_end_ms": (BOUNDARY_STEP, "end_to_end", 100),
    "boundary_apply_ms": (BOUNDARY_STEP, "apply", 100),
    "restart_end_to_end_p95_ms": (RESTART_STEP, "end_to_end", 95),
    "restart_end_to_end_p99_ms": (RESTART_STEP, "end_to_end", 99),
}
# With fewer, a step's p99 would be its maximum. Such a step counts through the whole run's percentiles.
LEAST_SAMPLES = 100
PLOT_STEP_MS = 2000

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
    if step != IMPACT_STEP:  # That step gives them for each of its arms.
        figures |= impact.booking_figures(
            [each for each in told if (each.step, each.kind) == (step, "booking")]
        )
    return {name: value for name, value in figures.items() if value is not None}


def worst_percentile(by_step: Mapping[str, Sequence[int]], rank: int) -> int | None:
    """Return the worse of the whole run's percentile and that of any step with enough samples."""
    pooled = [value for values in by_step.values() for value in values]
    groups = [pooled, *(values for values in by_step.values() if len(values) >= LEAST_SAMPLES)]
    return _highest(percentile(group, rank) for group in groups)


def latencies(samples: Samples) -> dict[str, int | None]:
    """Return the figure for each threshold on time. Pooled with the rest, a few slow samples would vanish."""
    apart = {(step, name) for step, name, _ in OWN_THRESHOLDS.values()}
    figures = {
        threshold: percentile(samples[name].get(step, ()), rank)
        for threshold, (step, name, rank) in OWN_THRESHOLDS.items()
    }
    for name, ranks in PERCENTILES.items():
        pooled = {step: values for step, values in samples[name].items() if (step, name) not in apart}
        figures |= {f"{name}_p{rank}_ms": worst_percentile(pooled, rank) for rank in ranks}
    return figures


def steady_overrun(steps: Mapping[str, Mapping[str, int]], rate: int) -> int | None:
    """Return how much longer than planned a steady step took to send: a slow target thins its own load."""
    sent = (steps[id] for id in STEADY_STEPS if "sending_ms" in steps.get(id, {}))
    return _highest(max(0, step["sending_ms"] * rate // step["writes"] - 1000) for step in sent)


def measured(run: Run, samples: Samples, steps: Mapping[str, Mapping[str, int]]) -> dict[str, int | None]:
    """Return the figure for each threshold, or None where the run gave no samples for it."""
    run_ms = sum(step.get("duration_ms", 0) for step in steps.values())
    windows = list(sustained_windows(run.samples, run_ms / 1000))
    compared = steps.get(IMPACT_STEP, {})
    pinned = [compared.get(f"on_{side}_cpu_per_mille") for side in run.target.urls]
    return latencies(samples) | {
        "booking_p95_impact_per_mille": compared.get("impact_per_mille"),
        "booking_error_increase_per_million": compared.get("error_increase_per_million"),
        "lag_drain_ms": _highest(step.get("drain_ms") for step in steps.values()),
        "unhandled_deadlocks": run.deadlocks,
        "cpu_sustained_per_mille": _highest([*map(cpu_share, windows), *pinned]) if windows else None,
        "memory_sustained_per_mille": _highest(map(memory_share, windows)),
        "memory_growth_per_mille": steps.get(STABILITY_STEP, {}).get("memory_growth_per_mille"),
        "steady_overrun_per_mille": steady_overrun(steps, run.setting("steady_rate")),
    }


def methods(run: Run) -> dict[str, str]:
    """Say how each threshold was measured whose name does not tell."""
    restart = (
        f"Every change set of {RESTART_STEP}, including those that waited for a killed process. "
        f"There are three kills in {run.setting('restart_seconds')} s."
    )
    pooled = (
        f"The worst of the whole run and of each step with at least {LEAST_SAMPLES} change sets, apart from "
        "what has a threshold of its own."
    )
    waits = f"{pooled} What is written while delivery is stopped on purpose counts under lag_drain_ms."
    boundary = (
        f"The slowest change set of {BOUNDARY_STEP}. With so few, that is both their p95 and their p99."
    )
    return {
        **{f"end_to_end_p{rank}_ms": waits for rank in PERCENTILES["end_to_end"]},
        **{f"apply_p{rank}_ms": pooled for rank in PERCENTILES["apply"]},
        **{
            name: restart if step == RESTART_STEP else boundary
            for name, (step, _, _) in OWN_THRESHOLDS.items()
        },
        "booking_p95_impact_per_mille": impact.method(run),
        "booking_error_increase_per_million": "Over the same bookings as booking_p95_impact_per_mille.",
        "cpu_sustained_per_mille": _cpu_method(run),
    }


def _cpu_method(run: Run) -> str:
    method = "The highest mean over any 60 s of the run, of both sides with their services."
    if any(sample.usage.idle_seconds is not None for sample in run.samples):
        method += " It is a share of what the load generator and other programs left of the host's CPU time."
    if run.target.layout:
        method += (
            f" Each side's own cores count too, over the windows of {IMPACT_STEP} with the integration on."
        )
    return method


def series(run: Run) -> list[Series]:
    delays: dict[int, list[int]] = defaultdict(list)
    moves: list[tuple[int, int]] = []
    for journey in journeys(run):
        moves += [(journey.captured_ms, 1), (journey.applied_ms, -1)]
        if not journey.held_up:
            delays[_slot(journey.captured_ms)].append(journey.applied_ms - journey.captured_ms)
    lag = dict.fromkeys(range(0, max(moves, default=(0, 0))[0] + 1, PLOT_STEP_MS), 0)
    waiting = reached = 0
    for at, change in sorted(moves):
        for slot in range(reached, at + 1, PLOT_STEP_MS):
            lag[slot] = max(lag[slot], waiting)
        waiting, reached = waiting + change, _slot(at)
    return [
        Series("Commit to mirror, slowest", "ms", [(at, max(v)) for at, v in sorted(delays.items())]),
        Series("Lag", "change sets", list(lag.items())),
        *usage_series(run.samples),
    ]


def _slot(milliseconds: int) -> int:
    return milliseconds - milliseconds % PLOT_STEP_MS


def _highest(values: Iterable[int | None]) -> int | None:
    return max((value for value in values if value is not None), default=None)
