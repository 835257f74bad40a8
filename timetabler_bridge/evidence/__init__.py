"""The shape of an acceptance run's completion report.

A report states what happened and holds no verdict: `checks` derives one from the contents, every time.
Figures are integers (milliseconds, per mille), so that the sealed bytes are the same everywhere.
"""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:+-]{0,99}\Z")]
Text = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*\Z", max_length=10_000)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
Figure = Annotated[int, msgspec.Meta(gt=-(2**53), lt=2**53)]
Instant = Annotated[datetime, msgspec.Meta(tz=True)]
Result = Literal["passed", "failed", "not_run"]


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
    # The digest is of the report as it is encoded now. So a field that is added must default to UNSET.
    methods: dict[Name, Text] | msgspec.UnsetType = msgspec.UNSET  # How each threshold was measured.
