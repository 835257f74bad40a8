from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.core.models import Scoped


class Entity(Scoped):
    """A part of the timetable. Its columns carry the names of its canonical state's fields."""

    key = models.CharField("id", max_length=200)
    name = models.CharField(max_length=500)

    class Meta:
        abstract = True
        constraints = [models.UniqueConstraint(fields=["scope", "key"], name="%(class)s_key_once")]

    def __str__(self) -> str:
        return self.name


class Term(Entity):
    first_day = models.DateField()
    weeks = models.IntegerField()
    breaks = ArrayField(models.DateField(), default=list)
    closed = ArrayField(models.DateField(), default=list)


class Staff(Entity):
    archived = models.BooleanField(default=False)

    class Meta(Entity.Meta):
        verbose_name = "staff member"
        verbose_name_plural = "staff"


class Location(Entity):
    capacity = models.IntegerField(null=True)
    exclusive = models.BooleanField(default=True)
    archived = models.BooleanField(default=False)


class Activity(Entity):
    # No term and no share key are null, as they are in the canonical state.
    term = models.CharField(max_length=200, null=True)  # noqa: DJ001
    share_key = models.CharField(max_length=200, null=True)  # noqa: DJ001
    locations = ArrayField(models.CharField(max_length=200), default=list)
    staff = ArrayField(models.CharField(max_length=200), default=list)
    pattern = models.JSONField(null=True)
    occurrences = models.JSONField(default=list)
    source = models.CharField(max_length=200, blank=True, help_text="The import that made it, if any.")

    class Meta(Entity.Meta):
        verbose_name_plural = "activities"
        indexes = [
            GinIndex(fields=["locations"], name="activity_by_location"),
            GinIndex(fields=["staff"], name="activity_by_staff"),
            models.Index(fields=["scope", "term"], name="activity_by_term"),
            models.Index(fields=["scope", "source"], name="activity_by_source"),
        ]


class Origin(models.TextChoices):
    API = "api", "API"
    ADMIN = "admin"
    IMPORT = "import"
    ENGINE = "engine"
    BOOTSTRAP = "bootstrap"
    PROJECTION_REVISION = "projection_revision"
    BACKFILL = "backfill"


class Receipt(Scoped):
    """What became of a request. It commits with the request's changes, so a repeat applies nothing."""

    class Outcome(models.TextChoices):
        APPLIED = "applied"
        NO_OP = "no_op"
        REJECTED = "rejected"

    request_id = models.CharField(max_length=200)
    request_hash = models.CharField(max_length=64)
    outcome = models.CharField(max_length=16, choices=Outcome)
    reason = models.CharField(max_length=64, blank=True, help_text="The error code of a rejection.")
    source_sequence = models.BigIntegerField(null=True)
    origin = models.CharField(max_length=32)
    actor = models.TextField()
    correlation_id = models.CharField(max_length=200)
    lock_wait_ms = models.IntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            # A rejection does not use up its request id.
            models.UniqueConstraint(
                fields=["scope", "request_id"], condition=~Q(outcome="rejected"), name="receipt_once"
            )
        ]
        indexes = [
            models.Index(
                fields=["scope", "request_id"], condition=Q(outcome="rejected"), name="receipt_rejected"
            )
        ]

    def __str__(self) -> str:
        return self.request_id
