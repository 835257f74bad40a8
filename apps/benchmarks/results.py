"""The targets, and the judging of what was measured."""

from typing import NamedTuple

from msgspec import Struct


class Target(NamedTuple):
    limit: float | None  # With none, the ratio is only reported.
    at_least: bool
    unit: str


class Result(Struct):
    """`ratio` is `measured` over `baseline`, and `bound` says on which side of `target` it must be."""

    name: str
    ratio: float
    target: float | None
    met: bool
    bound: str
    measured: float
    baseline: float
    unit: str


# Each group of measurements, with the function that takes it.
GROUPS = {
    "latency": "latency.measure_latency",
    "debezium": "debezium.measure_debezium",
    "writes": "throughput.measure_writes",
    "backlog": "throughput.measure_backlog",
    "history": "history.measure_history",
    "reserving": "reservations.measure_reserving",
    "largest": "largest.measure_largest",
    "clashes": "clashes.measure_clashes",
    "bulk": "bulk.measure_bulk",
}
# These start a split stack of their own, and drive it from outside.
SPLIT_GROUPS = {
    "rush": "rush.measure_rush",
    "neighbour": "neighbour.measure_neighbour",
    "chaos": "chaos.measure_chaos",
}
BULK_JOBS = ("import", "snapshot", "reconcile", "seed")
HOT_JOBS = ("write", "book", "deliver", "read", "sweep", "watch")
TARGETS = {
    "writes_vs_capture_off": Target(0.6, True, "writes/s"),
    "publisher_vs_bare_producer": Target(0.75, True, "records/s"),
    "publisher_vs_producer_with_a_query": Target(0.6, True, "records/s"),
    "publisher_vs_jaiminho": Target(1.5, True, "records/s"),
    "publisher_vs_debezium": Target(None, True, "records/s"),
    "adapter_vs_publisher": Target(1, True, "records/s"),
    "commit_to_mirror_p95_vs_floor": Target(4, False, "ms"),
    "commit_to_topic_p95_vs_jaiminho": Target(0.05, False, "ms"),
    "commit_to_topic_p99_vs_debezium": Target(1, False, "ms"),
    "reserve_vs_bare_sql": Target(0.6, True, "reserves/s"),
    "reserve_time_at_tenfold_claims": Target(1.5, False, "ms"),
    "largest_apply_vs_copy": Target(3, False, "ms"),
    "largest_apply_vs_threshold": Target(1, False, "ms"),
    "clash_list_vs_bare_sql": Target(2, False, "ms"),
    "commands_vs_acceptance": Target(1.5, True, "bookings/s"),
    "confirmation_p95_vs_acceptance": Target(2, False, "ms"),
    "rush_settled_vs_limit": Target(1, False, "s"),
    "neighbour_confirmation_vs_quiet": Target(3, False, "ms"),
    "chaos_last_tenth_vs_first": Target(0.9, True, "operations/s"),
    **{f"{job}_time_at_tenfold_size": Target(12, False, "s") for job in BULK_JOBS},
    **{f"{job}_memory_at_tenfold_size": Target(1.5, False, "MiB") for job in BULK_JOBS if job != "import"},
    **{f"{job}_time_at_hundredfold_history": Target(1.5, False, "ms") for job in HOT_JOBS},
}


def judge(name: str, measured: float | None, baseline: float | None) -> Result:
    if measured is None or baseline is None:
        raise ValueError(f"There are no samples for {name}.")
    target, ratio = TARGETS[name], measured / baseline
    if target.limit is None:
        met, bound = True, "reported"
    elif target.at_least:
        met, bound = ratio >= target.limit, "at least"
    else:
        met, bound = ratio <= target.limit, "at most"
    return Result(
        name, round(ratio, 4), target.limit, met, bound, round(measured, 2), round(baseline, 2), target.unit
    )
