from typing import Any

from django.db import models
from django.utils import timezone

from apps.core.audit import Operator
from apps.core.models import Scoped


class Run(Scoped):
    """One comparison of the two sides. Its counts are of what it found, before any repair."""

    class Action(models.TextChoices):
        REPORT = "report"
        REPAIR = "repair"
        SEED = "seed"
        REFRESH = "refresh"  # Repairs missing and stale mirrors, and only reports the rest.
        UNDO_SEED = "undo_seed"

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
    ambiguous = models.IntegerField(default=0)
    stuck = models.IntegerField(default=0)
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
        return self.missing + self.stale + self.orphaned + self.ambiguous + self.stuck

    @property
    def by(self) -> Operator:
        return Operator(self.operator, self.reason)


class Finding(models.Model):
    """One aggregate, reservation or command found wrong. It holds ids and versions, never a state."""

    class Kind(models.TextChoices):
        MISSING = "missing"
        STALE = "stale"
        ORPHANED = "orphaned"
        AMBIGUOUS = "ambiguous"
        STUCK = "stuck"

    class Cause(models.TextChoices):
        NO_MIRROR = "no_mirror", "There is no mirror"
        OLDER_VERSION = "older_version", "The mirror has an older version"
        UNKNOWN_VERSION = "unknown_version", "The mirror has a version that Timetabler did not send"
        CONTENT = "content", "The mirror differs at the same version"
        PROJECTION = "projection", "The resource or its allocations differ from the mirror"
        DELETED_AT_SOURCE = "deleted_at_source", "Timetabler has deleted it"
        UNKNOWN_AT_SOURCE = "unknown_at_source", "Timetabler never had it"
        NO_ACTIVITY = "no_activity", "The activity is gone, with no tombstone"
        NO_CLAIM = "no_claim", "The ledger lacks some of its claims"
        UNCAPTURED = "uncaptured", "The activity differs from its last change set"
        CLAIMS = "claims", "The ledger has other claims"
        LEDGER_TOKEN = "ledger_token", "The ledger has another token"
        OCCURRENCE = "occurrence", "The booking's occurrence differs"
        EXPIRED_HOLD = "expired_hold", "The lease has run out with nothing committed"
        NO_OWNER = "no_owner", "The claims belong to nothing on either side"
        UNREADABLE = "unreadable", "The activity's row is not a valid state"
        LEDGER_AHEAD = "ledger_ahead", "The ledger has a commit that Timetabler lacks"
        UNKNOWN_BOOKING = "unknown_booking", "Timetabler never had this confirmed occurrence"
        NO_BOOKING = "no_booking", "The activity's booking is gone"
        BOOKING_BEHIND = "booking_behind", "Timetabler has a later version of the booking"
        RECEIPT = "receipt", "The receipt contradicts the ledger"
        UNSETTLED = "unsettled", "Timetabler has decided, and the hold remains"
        DEAD_COMMAND = "dead_command", "The command is a dead letter"
        UNSENT_COMMAND = "unsent_command", "The command has not been published"
        LOST_COMMAND = "lost_command", "The command was published, and has no receipt"
        LOST_CANCELLATION = "lost_cancellation", "The cancellation was published, and has no receipt"
        NO_ECHO = "no_echo", "The echo has not been applied"
        OPEN_WORKFLOW = "open_workflow", "The workflow is over, and still open"
        UNFINISHED_SEED = "unfinished_seed", "A seed has not finished, so only some mirrors are up to date"

    CAUSES = {
        Kind.MISSING: (Cause.NO_MIRROR, Cause.NO_ACTIVITY, Cause.NO_CLAIM),
        Kind.STALE: (
            *(Cause.OLDER_VERSION, Cause.UNKNOWN_VERSION, Cause.CONTENT, Cause.PROJECTION),
            *(Cause.UNCAPTURED, Cause.CLAIMS, Cause.LEDGER_TOKEN, Cause.OCCURRENCE),
        ),
        Kind.ORPHANED: (Cause.DELETED_AT_SOURCE, Cause.UNKNOWN_AT_SOURCE, Cause.EXPIRED_HOLD, Cause.NO_OWNER),
        Kind.AMBIGUOUS: (
            *(Cause.UNREADABLE, Cause.LEDGER_AHEAD, Cause.RECEIPT),
            *(Cause.UNKNOWN_BOOKING, Cause.NO_BOOKING, Cause.BOOKING_BEHIND),
        ),
        Kind.STUCK: (
            *(Cause.DEAD_COMMAND, Cause.UNSENT_COMMAND, Cause.LOST_COMMAND, Cause.LOST_CANCELLATION),
            *(Cause.UNSETTLED, Cause.NO_ECHO, Cause.OPEN_WORKFLOW, Cause.UNFINISHED_SEED),
        ),
    }

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="findings")
    kind = models.CharField(max_length=16, choices=Kind)
    cause = models.CharField(max_length=32, choices=Cause)
    aggregate_type = models.TextField()
    aggregate_id = models.TextField()
    source_version = models.BigIntegerField(null=True)
    source_sequence = models.BigIntegerField(null=True)
    mirror_version = models.BigIntegerField(null=True)
    evidence = models.JSONField(default=dict, help_text="Tokens and ids, and why a repair was refused.")
    repaired = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"{self.aggregate_type}:{self.aggregate_id}".removesuffix(":")

    @classmethod
    def of(cls, cause: Cause, type: str, id: str, **fields: Any) -> "Finding":
        [kind] = (kind for kind, causes in cls.CAUSES.items() if cause in causes)
        return cls(kind=kind, cause=cause, aggregate_type=type, aggregate_id=id, **fields)
