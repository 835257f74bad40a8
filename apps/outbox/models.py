from typing import Any

import msgspec
from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.core.models import Sided
from timetabler_bridge.wire import Envelope


class Stream(Sided):
    """The cursor. A writer holds this row until it commits, so sequences are gap-free and commit-ordered."""

    last_sequence = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "side"], name="stream_one_per_side")]


class Delivery(Sided):
    """How far a stream has been published, and who may go on. Kept apart so that no writer is waited for."""

    published_sequence = models.BigIntegerField()
    holder = models.UUIDField(null=True)
    holder_pid = models.IntegerField(null=True, help_text="The PostgreSQL backend that took the lease.")
    lease_expires_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "side"], name="delivery_one_per_side")]


class Aggregate(Sided):
    """An aggregate's lock, and what was last captured of it. It outlives a deletion, with its version."""

    aggregate_type = models.CharField(max_length=32)
    aggregate_id = models.CharField(max_length=200)
    version = models.BigIntegerField(db_default=0)
    sequence = models.BigIntegerField(db_default=0)
    state_hash = models.CharField(max_length=64, db_default="")
    deleted = models.BooleanField(db_default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["scope", "side", "aggregate_type", "aggregate_id"], name="aggregate_once"
            )
        ]


class ChangeSet(Sided):
    """One committed transaction, as the exact bytes to publish. Its members share its delivery state."""

    class Status(models.TextChoices):
        PENDING = "pending"
        RETRYING = "retrying"
        DEAD_LETTER = "dead_letter"
        PUBLISHED = "published"

    sequence = models.BigIntegerField()
    transaction_id = models.UUIDField(unique=True)
    transaction_hash = models.CharField(max_length=64)
    origin = models.CharField(max_length=32)
    request_id = models.CharField(max_length=200, blank=True)
    correlation_id = models.CharField(max_length=200)
    trace_parent = models.CharField(max_length=55, blank=True, db_default="")
    member_count = models.IntegerField()
    size = models.IntegerField()
    payload = models.BinaryField()
    captured_at = models.DateTimeField()

    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    attempts = models.IntegerField(default=0)
    failures = models.IntegerField(default=0, help_text="Failed attempts since the last replay.")
    last_error = models.CharField(max_length=100, blank=True)
    next_attempt_at = models.DateTimeField(null=True)
    published_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["scope", "side", "sequence"], name="changeset_sequence_once"),
            models.CheckConstraint(condition=Q(sequence__gt=0), name="changeset_sequence_positive"),
        ]

    def __str__(self) -> str:
        return f"Change set {self.sequence}"

    @property
    def ids(self) -> dict[str, Any]:
        """What logs, traces and alerts know it by."""
        cause = {"request_id": self.request_id, "correlation_id": self.correlation_id}
        return {"sequence": self.sequence, "event_id": str(self.transaction_id), **cause}

    def envelope(self) -> Envelope:
        return msgspec.json.decode(self.payload, type=Envelope)


class MemberEntry(Sided):
    """Says in which change set one version of an aggregate is. Its state is in that set's payload."""

    aggregate_type = models.CharField(max_length=32)
    aggregate_id = models.CharField(max_length=200)
    version = models.BigIntegerField()
    sequence = models.BigIntegerField()
    operation_key = models.CharField(max_length=200, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["scope", "side", "aggregate_type", "aggregate_id", "version"],
                name="member_version_once",
            ),
            models.UniqueConstraint(
                fields=["scope", "side", "operation_key", "aggregate_type", "aggregate_id"],
                condition=~Q(operation_key=""),
                name="member_once_per_operation",
            ),
        ]
        indexes = [models.Index(fields=["scope", "side", "sequence"], name="member_by_sequence")]


class Replay(Sided):
    """An operator's request to send a change set again, and what came of it."""

    class Outcome(models.TextChoices):
        PENDING = "pending"
        ACKNOWLEDGED = "acknowledged"
        FAILED = "failed"

    change_set = models.ForeignKey(ChangeSet, on_delete=models.PROTECT, related_name="replays")
    operator = models.TextField()
    reason = models.TextField()
    correlation_id = models.CharField(max_length=200)
    outcome = models.CharField(max_length=16, choices=Outcome, default=Outcome.PENDING)
    requested_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["scope", "side", "outcome"], name="replay_by_outcome")]

    def __str__(self) -> str:
        return f"Replay {self.pk}"
