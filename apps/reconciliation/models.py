from django.db import models
from django.utils import timezone

from apps.core.audit import Operator
from apps.core.models import Scoped


class Run(Scoped):
    """One comparison of the mirrors with a snapshot. Its counts are of what it found, before any repair."""

    class Action(models.TextChoices):
        REPORT = "report"
        REPAIR = "repair"
        SEED = "seed"

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        COMPLETE = "complete"
        FAILED = "failed"

    OPEN = (State.QUEUED, State.RUNNING)

    action = models.CharField(max_length=16, choices=Action)
    state = models.CharField(max_length=16, choices=State, default=State.QUEUED)
    operator = models.TextField()
    reason = models.TextField(blank=True)
    watermark = models.BigIntegerField(null=True)
    source_sequence = models.BigIntegerField(null=True, help_text="Where Timetabler was when the run began.")
    compared = models.IntegerField(default=0, help_text="Aggregates in the snapshot, tombstones included.")
    missing = models.IntegerField(default=0)
    stale = models.IntegerField(default=0)
    orphaned = models.IntegerField(default=0)
    error = models.CharField(max_length=64, blank=True)
    started_at = models.DateTimeField(default=timezone.now)
    progressed_at = models.DateTimeField(auto_now=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "reconciliation run"
        indexes = [models.Index(fields=["scope", "-started_at"], name="reconciliation_by_time")]

    def __str__(self) -> str:
        return f"Reconciliation {self.pk}"

    @property
    def divergence(self) -> int:
        return self.missing + self.stale + self.orphaned

    @property
    def by(self) -> Operator:
        return Operator(self.operator, self.reason)


class Finding(models.Model):
    """One aggregate on which the two sides disagreed. It holds ids and versions, never a state."""

    class Kind(models.TextChoices):
        MISSING = "missing"
        STALE = "stale"
        ORPHANED = "orphaned"

    class Cause(models.TextChoices):
        NO_MIRROR = "no_mirror", "There is no mirror"
        OLDER_VERSION = "older_version", "The mirror has an older version"
        UNKNOWN_VERSION = "unknown_version", "The mirror has a version that Timetabler did not send"
        CONTENT = "content", "The mirror differs at the same version"
        PROJECTION = "projection", "The resource or its allocations differ from the mirror"
        DELETED_AT_SOURCE = "deleted_at_source", "Timetabler has deleted it"
        UNKNOWN_AT_SOURCE = "unknown_at_source", "Timetabler never had it"

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="findings")
    kind = models.CharField(max_length=16, choices=Kind)
    cause = models.CharField(max_length=32, choices=Cause)
    aggregate_type = models.TextField()
    aggregate_id = models.TextField()
    source_version = models.BigIntegerField(null=True)
    source_sequence = models.BigIntegerField(null=True)
    mirror_version = models.BigIntegerField(null=True)
    repaired = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"{self.aggregate_type}:{self.aggregate_id}".removesuffix(":")
