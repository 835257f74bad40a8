"""What each phase requires of a report and of its plan."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from timetabler_bridge.evidence import InvalidEvidence, Limit, Plan, PlannedStep, StepResult

T = TypeVar("T")

STEP_KINDS = ("provision", "end_to_end", "load", "restart", "rollback")

DISASTER_RECOVERY_KINDS = (
    "disaster_recovery",
    "backup_restore",
    "point_in_time_restore",
    "kafka_rebuild",
    "failover",
    "infrastructure_rebuild",
    "business_continuity",
)


class Bound(NamedTuple):
    """The range of a setting. Outside it, a run is easier to pass than the standard one."""

    least: int = 1
    most: int | None = None

    def admits(self, value: object) -> bool:
        return isinstance(value, int) and self.least <= value <= (self.most or value)

    def __str__(self) -> str:
        if self.least == self.most:
            return str(self.least)
        return f"from {self.least} to {self.most}" if self.most else f"at least {self.least}"


@dataclass(frozen=True)
class Requirements:
    """What a phase's report must show. Steps map to their kind, thresholds to a limit and a meaning.

    `least_load` is the lowest that each of the plan's rates and lengths may be. `added_load` came with a
    plan's second version, so a report of the first is judged as it was when it was sealed. So is a report
    whose plan is older than the version that `since` gives for a step, invariant, threshold or load.
    `bounds` hold for each of the other settings that a plan records, whatever its version.
    """

    steps: dict[str, str]
    invariants: dict[str, str]
    thresholds: dict[str, tuple[int, str]]
    least_load: dict[str, int]
    added_load: dict[str, int] = field(default_factory=dict)
    bounds: dict[str, Bound] = field(default_factory=dict)
    since: dict[str, int] = field(default_factory=dict)

    def of_version(self, plan_version: str) -> "Requirements":
        """Leave out what came with a later version of the plan."""
        later = {name for name, first in self.since.items() if plan_version in map(str, range(first))}

        def known(entries: Mapping[str, T]) -> dict[str, T]:
            return {name: entry for name, entry in entries.items() if name not in later}

        return replace(
            self,
            steps=known(self.steps),
            invariants=known(self.invariants),
            thresholds=known(self.thresholds),
            least_load=known(self.least_load),
            added_load=known(self.added_load),
        )

    def least_load_of(self, plan_version: str) -> dict[str, int]:
        known = self.of_version(plan_version)
        return known.least_load if plan_version == "1" else known.least_load | known.added_load


REQUIREMENTS = {
    1: Requirements(
        steps={f"E2E-{number:02}": "end_to_end" for number in range(1, 14)}
        | {f"LOAD-{number:02}": "load" for number in range(1, 9)}
        | {"E2E-09": "restart", "E2E-13": "rollback", "LOAD-06": "restart"},
        invariants={
            "accepted_conflict": "No conflicting request was accepted",
            "partial_apply": "No change set was applied in part",
            "unexplained_drift": "Both sides hold the same state",
            "mirror_only_violation": "No booking took a Timetabler resource",
            "sequence_gap": "The sequence has no gap",
            "unresolved_quarantine": "Nothing is left in quarantine",
            "unresolved_dead_letter": "No dead letter is left",
            "final_backlog": "No backlog is left",
            "reverse_delivery": "Nothing was delivered back to Timetabler",
        },
        thresholds={
            "end_to_end_p95_ms": (5_000, "Commit to mirror, p95"),
            "end_to_end_p99_ms": (15_000, "Commit to mirror, p99"),
            "lag_drain_ms": (300_000, "Longest time for lag to drain"),
            "apply_p95_ms": (2_000, "Applying a change set, p95"),
            "apply_p99_ms": (5_000, "Applying a change set, p99"),
            "boundary_end_to_end_ms": (5_000, "Commit to mirror, the slowest change set at a size limit"),
            "boundary_apply_ms": (2_000, "Applying a change set, the slowest at a size limit"),
            "restart_end_to_end_p95_ms": (5_000, "Commit to mirror while processes are killed, p95"),
            "restart_end_to_end_p99_ms": (15_000, "Commit to mirror while processes are killed, p99"),
            "lock_wait_p95_ms": (500, "Timetabler's wait for locks, p95"),
            "unhandled_deadlocks": (0, "Unhandled deadlocks"),
            "booking_p95_impact_per_mille": (200, "Rise in the booking API's p95"),
            "booking_error_increase_per_million": (999, "Rise in the booking API's error rate"),
            "cpu_sustained_per_mille": (800, "Highest CPU use held for 60 s"),
            "memory_sustained_per_mille": (800, "Highest memory use held for 60 s"),
        },
        least_load={  # Rates are a second.
            "booking_rate": 10,
            "booking_seconds": 60,
            "steady_rate": 10,
            "steady_seconds": 180,
            "burst_size": 2000,
            "writers": 8,
            "writers_rate": 10,
            "restart_seconds": 60,
            "backlog_size": 10_000,
            "stability_seconds": 600,
        },
        added_load={"impact_windows": 40, "impact_window_seconds": 5, "release_rollbacks": 1},
        bounds={"limit_divisor": Bound(most=1)},
        since={
            "boundary_end_to_end_ms": 2,
            "boundary_apply_ms": 2,
            "restart_end_to_end_p95_ms": 2,
            "restart_end_to_end_p99_ms": 2,
        },
    ),
    2: Requirements(
        steps={f"CROSS-{number:02}": "end_to_end" for number in range(1, 16)}
        | {"CROSS-07": "restart", "CROSS-12": "load", "CROSS-15": "rollback"}
        | {"FLOOR": "end_to_end", "CHAOS": "restart"},
        invariants={
            "lost_acknowledgement": "Nothing acknowledged was lost",
            "double_booking": "Nothing was double-booked, at any sequence",
            "closed_time": "Nothing took new time in a closure",
            "wrongful_displacement": "Only bookings in the way were displaced, when asked, with a notice",
            "split_class": "No class and its changed date were out of step, at any sequence",
            "unclaimed_allocation": "Every allocation has its claim",
            "orphaned_claim": "Every claim has its allocation",
            "open_work": "No hold or workflow is left open",
            "echo_loop": "No echo made a command or a booking change",
            "token_order": "Every owner's fencing tokens rose",
            "partial_apply": "No change set was applied in part",
            "unexplained_drift": "Both sides hold the same state",
            "sequence_gap": "The sequence has no gap",
            "unresolved_quarantine": "Nothing is left in quarantine",
            "unresolved_dead_letter": "No dead letter is left",
            "final_backlog": "No backlog is left",
        },
        thresholds={
            "lease_used_per_mille": (500, "Most of a lease that any hold used, under load with no fault"),
            "unhandled_deadlocks": (0, "Unhandled deadlocks"),
        },
        least_load={
            "clients": 8,
            "load_operations": 500,
            "operations": 20_000,
            "faults": 100,
            "kills": 16,
            "broker_restarts": 2,
            "database_restarts": 2,
        },
        added_load={
            "leader_losses": 2,
            "quorum_losses": 2,
            "redis_stops": 2,
            "kafka_partitions": 4,
            "database_partitions": 6,
            "outage_seconds": 35,  # Longer than PostgreSQL lets a transaction idle, or a Kafka request wait.
            "clock_skews": 4,
            "skew_seconds": 1800,  # Longer than any lease.
        },
        bounds={
            "races": Bound(least=20),
            # The longest faults must outlast a lease, or no lease would run out under one.
            "longest_fault_seconds": Bound(least=14),
            "lease_seconds": Bound(most=10),
            "booking_lease_seconds": Bound(most=20),
            "port_timeout_seconds": Bound(most=15),
            # The leases that the margin is measured against. Any hold fits in one that is long enough.
            "site_lease_seconds": Bound(most=120),
            "site_booking_lease_seconds": Bound(most=600),
        },
        since={
            "clock_skews": 3,
            "skew_seconds": 3,
            "FLOOR": 4,
            "closed_time": 4,
            "wrongful_displacement": 5,
            "split_class": 5,
        },
    ),
}


def standard_limits(phase: int) -> list[Limit]:
    return [Limit(name, limit) for name, (limit, _) in REQUIREMENTS[phase].thresholds.items()]


def check_plan(phase: int, plan: Plan) -> None:
    """Refuse a plan that holds disaster recovery, or leaves out a step that the phase requires."""
    if phase not in REQUIREMENTS:
        raise InvalidEvidence(f"This release knows no requirements for phase {phase}.")
    for step in plan.steps:
        check_kind(step)
    planned = {step.id: step.kind for step in plan.steps}
    required = REQUIREMENTS[phase].of_version(plan.version).steps
    if lacking := [f"{id} ({kind})" for id, kind in required.items() if planned.get(id) != kind]:
        raise InvalidEvidence(f"The plan lacks required steps: {', '.join(lacking)}.")


def check_kind(step: PlannedStep | StepResult) -> None:
    if step.kind in DISASTER_RECOVERY_KINDS:
        raise InvalidEvidence(f"{step.id} is disaster recovery ({step.kind}), which is outside this gate.")
    if step.kind not in STEP_KINDS:
        raise InvalidEvidence(f"The kind of {step.id} must be one of {', '.join(STEP_KINDS)}.")
