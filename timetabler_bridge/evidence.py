"""The completion report of an acceptance run: its shape, its seal, and what a phase requires of it.

A report states what happened and holds no verdict: `judge` derives one from the contents, every time.
Figures are integers (milliseconds, per mille), so that the sealed bytes are the same everywhere.
"""

import hashlib
import hmac
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

import msgspec

MAX_REPORT_BYTES = 4 * 1024 * 1024

Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:+-]{0,99}\Z")]
Text = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*\Z", max_length=10_000)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
Figure = Annotated[int, msgspec.Meta(gt=-(2**53), lt=2**53)]
Instant = Annotated[datetime, msgspec.Meta(tz=True)]
Result = Literal["passed", "failed", "not_run"]
Standing = Literal["present", "failing", "missing"]


class InvalidEvidence(ValueError):
    """The report cannot be sealed or opened. The message says why."""


class Shape(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class PlannedStep(Shape, frozen=True):
    id: Name
    kind: Name  # One of STEP_KINDS.
    title: Text = ""


class Limit(Shape, frozen=True):
    """The most that a figure may be. One looser than the standard needs two people's agreement."""

    name: Name
    limit: Figure
    agreed_by: list[Text] = []


class Plan(Shape, frozen=True):
    version: Name
    recorded_at: Instant  # Before the run starts.
    steps: list[PlannedStep]
    thresholds: list[Limit]
    settings: dict[Name, Figure | Text] = {}  # Rates, lengths and the seed.


class StepResult(Shape, frozen=True):
    id: Name
    kind: Name
    result: Result
    detail: Text = ""
    figures: dict[Name, Figure] = {}


class InvariantResult(Shape, frozen=True):
    name: Name
    result: Result
    detail: Text = ""


class ThresholdResult(Shape, frozen=True):
    """Build one with `measure`. `met` is there for readers: `judge` compares the figures itself."""

    name: Name
    limit: Figure
    measured: Figure | None
    met: bool


class SuiteResult(Shape, frozen=True):
    side: Literal["timetabler", "booking"]
    result: Result
    passed: Count = 0
    failed: Count = 0
    skipped: Count = 0
    detail: Text = ""


class Reconciliation(Shape, frozen=True):
    """The comparison that ends a run. `findings` counts them by kind."""

    filtered: bool
    compared: Count
    findings: dict[Name, Count] = {}
    detail: Text = ""


class RollbackReadiness(Shape, frozen=True):
    result: Result
    detail: Text = ""


class Series(Shape, frozen=True):
    """One line of a plot. A point is the milliseconds since the run began, and a value in `unit`."""

    name: Text
    unit: Text
    points: list[tuple[Count, Figure]]


class Report(Shape, frozen=True):
    phase: Annotated[int, msgspec.Meta(ge=1, le=9)]
    profile: Literal["quick", "full"]
    run_id: Name
    environment: Name
    commit: Text
    hardware: Text
    plan: Plan
    started_at: Instant
    finished_at: Instant
    steps: list[StepResult] = []
    invariants: list[InvariantResult] = []
    thresholds: list[ThresholdResult] = []
    suites: list[SuiteResult] = []
    reconciliation: Reconciliation | None = None
    rollback: RollbackReadiness | None = None
    series: list[Series] = []


class _Sealed(Shape, frozen=True):
    format_version: Literal[1]
    report: Report
    digest: Text
    signature: Text | None


@dataclass(frozen=True)
class Requirements:
    """What a phase's report must show. Steps map to their kind, thresholds to a limit and a meaning.

    `least_load` is the lowest that each of the plan's rates and lengths may be.
    """

    steps: dict[str, str]
    invariants: dict[str, str]
    thresholds: dict[str, tuple[int, str]]
    least_load: dict[str, int]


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
    ),
    2: Requirements(
        steps={f"CROSS-{number:02}": "end_to_end" for number in range(1, 16)}
        | {"CROSS-07": "restart", "CROSS-12": "load", "CROSS-15": "rollback", "CHAOS": "restart"},
        invariants={
            "lost_acknowledgement": "Nothing acknowledged was lost",
            "double_booking": "Nothing was double-booked, at any sequence",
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
    ),
}


@dataclass(frozen=True)
class Check:
    """How one required piece of evidence stands."""

    group: str
    name: str
    standing: Standing
    detail: str = ""


def standard_limits(phase: int) -> list[Limit]:
    return [Limit(name, limit) for name, (limit, _) in REQUIREMENTS[phase].thresholds.items()]


def measure(limit: Limit, measured: int | None) -> ThresholdResult:
    return ThresholdResult(
        limit.name, limit.limit, measured, measured is not None and measured <= limit.limit
    )


def is_joint(agreed_by: list[str]) -> bool:
    """Whether the names are those of at least two people."""
    return len({name.strip().casefold() for name in agreed_by} - {""}) >= 2


def check_plan(phase: int, plan: Plan) -> None:
    """Refuse a plan that holds disaster recovery, or leaves out a step that the phase requires."""
    if phase not in REQUIREMENTS:
        raise InvalidEvidence(f"This release knows no requirements for phase {phase}.")
    for step in plan.steps:
        _check_kind(step)
    planned = {step.id: step.kind for step in plan.steps}
    if lacking := [
        f"{id} ({kind})" for id, kind in REQUIREMENTS[phase].steps.items() if planned.get(id) != kind
    ]:
        raise InvalidEvidence(f"The plan lacks required steps: {', '.join(lacking)}.")


def digest_of(report: Report) -> str:
    return hashlib.sha256(msgspec.json.encode(report, order="sorted")).hexdigest()


def seal_report(report: Report, *, key: str) -> bytes:
    """Give the report as a JSON file. With a key, only the key's holders can make or alter one."""
    digest = digest_of(report)
    document = msgspec.json.encode(_Sealed(1, report, digest, _sign(digest, key) if key else None))
    open_report(document, key=key)  # Never write what cannot be read back.
    return document


def open_report(document: bytes, *, key: str) -> Report:
    """Read a sealed report, and refuse one that was altered or, given a key, not signed with it."""
    if len(document) > MAX_REPORT_BYTES:
        raise InvalidEvidence(f"A report is at most {MAX_REPORT_BYTES} bytes.")
    try:
        sealed = msgspec.json.decode(document.decode("utf-8-sig"), type=_Sealed)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidEvidence(f"This is not a sealed report: {error}") from error
    report = sealed.report
    if digest_of(report) != sealed.digest:
        raise InvalidEvidence("The report was altered after it was sealed.")
    if key and not hmac.compare_digest(_sign(sealed.digest, key).encode(), (sealed.signature or "").encode()):
        raise InvalidEvidence("The report was not sealed with this site's BRIDGE_EVIDENCE_KEY.")
    check_plan(report.phase, report.plan)
    for step in report.steps:
        _check_kind(step)
    return report


def judge(report: Report) -> list[Check]:
    """Say of everything that the phase requires whether it is present, failing or missing."""
    required = REQUIREMENTS[report.phase]
    steps = [(step.id, step.result, step.detail) for step in report.steps]
    invariants = [(each.name, each.result, each.detail) for each in report.invariants]
    suites: list[tuple[str, Result, str]] = [
        (
            suite.side,
            _suite_result(suite),
            f"{suite.passed} passed, {suite.failed} failed, {suite.skipped} skipped. {suite.detail}".strip(),
        )
        for suite in report.suites
    ]
    limits = [*required.thresholds, *(limit.name for limit in report.plan.thresholds)]
    rollback = [("rollback", report.rollback.result, report.rollback.detail)] if report.rollback else []
    return [
        *_run_checks(report),
        *_checks("Steps", [step.id for step in report.plan.steps] + list(required.steps), steps),
        *_checks("Invariants", list(required.invariants), invariants),
        *_checks("Reconciliation", ["reconciliation"], list(_reconciliation_results(report))),
        *_checks("Thresholds", limits, list(_threshold_results(report))),
        *_checks("Test suites", ["timetabler", "booking"], suites),
        *_checks("Rollback readiness", ["rollback"], rollback),
    ]


def is_correct(report: Report) -> bool:
    """Whether every step, invariant and the reconciliation passed: all that `quick` judges."""
    groups = ("Steps", "Invariants", "Reconciliation")
    return all(check.standing == "present" for check in judge(report) if check.group in groups)


def is_complete(report: Report) -> bool:
    """Whether the report is evidence that its phase is complete."""
    return all(check.standing == "present" for check in judge(report))


def _sign(digest: str, key: str) -> str:
    return hmac.new(key.encode(), digest.encode(), "sha256").hexdigest()


def _check_kind(step: PlannedStep | StepResult) -> None:
    if step.kind in DISASTER_RECOVERY_KINDS:
        raise InvalidEvidence(f"{step.id} is disaster recovery ({step.kind}), which is outside this gate.")
    if step.kind not in STEP_KINDS:
        raise InvalidEvidence(f"The kind of {step.id} must be one of {', '.join(STEP_KINDS)}.")


def _checks(group: str, required: list[str], results: list[tuple[str, Result, str]]) -> Iterator[Check]:
    """Judge every name, required or not, by its worst result: a later pass hides no failure."""
    standings: dict[Result, Standing] = {"passed": "present", "not_run": "missing", "failed": "failing"}
    best_first = sorted(results, key=lambda entry: list(standings).index(entry[1]))
    found = {name: Check(group, name, standings[result], detail) for name, result, detail in best_first}
    for name in dict.fromkeys([*required, *found]):
        yield found.get(name, Check(group, name, "missing"))


def _run_checks(report: Report) -> Iterator[Check]:
    light = [
        f"{name} {least}"
        for name, least in REQUIREMENTS[report.phase].least_load.items()
        if not isinstance(planned := report.plan.settings.get(name), int) or planned < least
    ]
    for name, holds, rule in (
        ("profile", report.profile == "full", "Only the full profile counts"),
        ("environment", report.environment != "production", "The run is made outside production"),
        ("plan", report.plan.recorded_at <= report.started_at, "The plan is recorded before the run"),
        ("load", not light, f"The plan asks for at least {', '.join(light) or 'the standard load'}"),
    ):
        yield Check("Run", name, "present" if holds else "failing", rule)


def _suite_result(suite: SuiteResult) -> Result:
    if suite.failed or suite.result == "failed":
        return "failed"
    return suite.result if suite.passed and not suite.skipped else "not_run"


def _reconciliation_results(report: Report) -> Iterator[tuple[str, Result, str]]:
    if done := report.reconciliation:
        found = sum(done.findings.values())
        detail = f"{found} findings among {done.compared} compared, {'' if done.filtered else 'un'}filtered"
        result: Result = "failed" if found or done.filtered else "passed" if done.compared else "not_run"
        yield "reconciliation", result, detail


def _threshold_results(report: Report) -> Iterator[tuple[str, Result, str]]:
    standard = {limit.name: limit.limit for limit in standard_limits(report.phase)}
    planned = {limit.name: limit for limit in report.plan.thresholds}
    for each in report.thresholds:
        limit = planned.get(each.name)
        if limit is None or limit.limit != each.limit:
            yield each.name, "failed", "Its limit was not recorded before the run"
        elif limit.limit > standard.get(each.name, limit.limit) and not is_joint(limit.agreed_by):
            yield (
                each.name,
                "failed",
                f"Its limit is looser than {standard[each.name]}, without joint approval",
            )
        elif each.measured is None:
            yield each.name, "not_run", f"Not measured; the limit is {limit.limit}"
        else:
            agreed = f", agreed by {' and '.join(limit.agreed_by)}" if limit.agreed_by else ""
            detail = f"Measured {each.measured}; the limit is {limit.limit}{agreed}"
            yield each.name, "passed" if each.measured <= limit.limit else "failed", detail
