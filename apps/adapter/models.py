from django.db import models

from apps.booking.models import Booking
from apps.core.models import Scope, Scoped


class Cursor(models.Model):
    """How far Timetabler's stream has been applied. Whoever writes a scope's mirrors holds this row."""

    scope = models.OneToOneField(Scope, on_delete=models.PROTECT, related_name="+")
    applied_sequence = models.BigIntegerField(default=0)
    is_recovering = models.BooleanField(db_default=False, help_text="A recovery has stopped the adapter.")
    was_recovered = models.BooleanField(db_default=False, help_text="Kafka may hold lost change sets.")


class Milestone(models.Model):
    """A sequence that Timetabler was seen to have published, and that the adapter has yet to reach."""

    scope = models.OneToOneField(Scope, on_delete=models.PROTECT, related_name="+")
    sequence = models.BigIntegerField()
    seen_at = models.DateTimeField()


class InboxEntry(Scoped):
    """A change set that has been applied. It commits with the mirrors that it changed."""

    sequence = models.BigIntegerField()
    event_id = models.CharField(max_length=200)
    transaction_hash = models.CharField(max_length=64)
    correlation_id = models.CharField(max_length=200)
    member_count = models.IntegerField()
    captured_at = models.DateTimeField()
    applied_at = models.DateTimeField()
    apply_ms = models.IntegerField(help_text="How long the batch that held it took to write.")
    repeats = models.IntegerField(db_default=0, help_text="Later deliveries, acknowledged and not applied.")

    class Meta:
        verbose_name_plural = "inbox entries"
        constraints = [models.UniqueConstraint(fields=["scope", "sequence"], name="inbox_sequence_once")]
        indexes = [models.Index(fields=["event_id"], name="inbox_by_event")]

    def __str__(self) -> str:
        return f"Change set {self.sequence}"


class Journey(Booking):
    """A booking, as the search by any id shows it."""

    class Meta:
        proxy = True
        default_permissions = ("view",)
        verbose_name = "booking journey"
