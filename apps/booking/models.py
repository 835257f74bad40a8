from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from apps.core.models import Scoped

LOCAL_PREFIX = "local:"


class Mirror(Scoped):
    """Timetabler's latest word on one aggregate. No state means a tombstone, which keeps its version."""

    aggregate_type = models.CharField(max_length=32)
    aggregate_id = models.CharField(max_length=200)
    version = models.BigIntegerField()
    sequence = models.BigIntegerField()
    state = models.JSONField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["scope", "aggregate_type", "aggregate_id"], name="mirror_once")
        ]

    def __str__(self) -> str:
        return f"{self.aggregate_type}:{self.aggregate_id}"


class Resource(Scoped):
    """Something that can be occupied. The key's prefix is its source tag: only `local:` ones are ours."""

    key = models.CharField(max_length=220)
    name = models.CharField(max_length=500)
    capacity = models.IntegerField(null=True)
    exclusive = models.BooleanField(default=True)
    archived = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "key"], name="resource_once")]

    def __str__(self) -> str:
        return self.name

    @property
    def source(self) -> str:
        return "booking" if self.key.startswith(LOCAL_PREFIX) else "timetabler"


class Allocation(Scoped):
    """One resource for one occurrence, of an activity or of a booking. Occupancy is a read of this table."""

    resource = models.CharField(max_length=220)
    owner = models.CharField(max_length=240)
    start = models.DateTimeField()
    end = models.DateTimeField()
    share_key = models.CharField(max_length=200, blank=True, db_default="")
    status = models.CharField(max_length=16, db_default="confirmed")

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(end__gt=F("start")), name="allocation_runs_forward")
        ]
        indexes = [
            models.Index(fields=["scope", "start", "id"], include=["end"], name="allocation_by_time"),
            models.Index(
                fields=["scope", "resource", "start"], include=["end"], name="allocation_by_resource"
            ),
            models.Index(fields=["scope", "owner"], name="allocation_by_owner"),
        ]


class Status(models.TextChoices):
    CONFIRMED = "confirmed"
    CANCELLED = "cancelled"


class Booking(Scoped):
    """A single booking or a series, as last requested."""

    key = models.CharField("id", max_length=200)
    version = models.IntegerField(default=0)
    status = models.CharField(max_length=16, choices=Status)
    title = models.CharField(max_length=500)
    resources = ArrayField(models.CharField(max_length=220), default=list)
    start = models.DateTimeField(null=True)
    end = models.DateTimeField(null=True)
    rrule = models.CharField(max_length=200, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "key"], name="booking_once")]

    def __str__(self) -> str:
        return self.title


class Occurrence(models.Model):
    """One meeting of a booking, known by the local date that the rule gives it."""

    booking = models.ForeignKey(Booking, on_delete=models.PROTECT, related_name="occurrences", db_index=False)
    day = models.DateField()
    start = models.DateTimeField()
    end = models.DateTimeField()
    status = models.CharField(max_length=16, choices=Status)

    class Meta:
        ordering = ["day"]
        constraints = [models.UniqueConstraint(fields=["booking", "day"], name="occurrence_once_a_day")]

    @property
    def owner(self) -> str:
        return f"booking:{self.booking.key}/{self.day}"


class BookingRequest(models.Model):
    """An accepted request. Each uses up one version of its booking."""

    booking = models.ForeignKey(Booking, on_delete=models.PROTECT, related_name="requests", db_index=False)
    version = models.IntegerField()
    action = models.CharField(max_length=16)
    request_hash = models.CharField(max_length=64)
    outcome = models.CharField(max_length=16)
    reason = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["booking", "version"], name="bookingrequest_version_once")
        ]
