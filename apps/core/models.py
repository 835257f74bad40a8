from datetime import date, datetime
from zoneinfo import ZoneInfo

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Now
from django.utils import timezone


class Side(models.TextChoices):
    TIMETABLER = "timetabler", "Timetabler"
    BOOKING = "booking", "Resource Booking"


class Mode(models.TextChoices):
    MIRROR_ONLY = "mirror_only"
    PAUSED = "paused"
    ENFORCING = "enforcing"


class Scope(models.Model):
    """One institution or campus, with one time zone."""

    key = models.CharField(max_length=64, unique=True)
    timezone = models.CharField(max_length=64)
    sandbox = models.BooleanField(default=False)
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        ordering = ["key"]

    def __str__(self) -> str:
        return self.key

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def day_of(self, instant: datetime) -> date:
        return instant.astimezone(self.zone).date()

    def now(self) -> datetime:
        """Give the moment that parts the calendar's past from what is to come. Tests fix it.

        A wait, a lease or a record's age is measured with `timezone.now`.
        """
        return timezone.now()

    def today(self) -> date:
        return self.day_of(self.now())


class Scoped(models.Model):
    """A row of one scope. Each table has an index of its own that starts with the scope."""

    scope = models.ForeignKey(Scope, on_delete=models.PROTECT, related_name="+", db_index=False)

    class Meta:
        abstract = True


class Sided(Scoped):
    """A row of one side of a scope. The sides share no row, even in one database."""

    side = models.CharField(max_length=16, choices=Side)

    class Meta:
        abstract = True


class Flags(Sided):
    """A side's mode and switches. They apply at once, in every process."""

    mode = models.CharField(max_length=16, choices=Mode, default=Mode.MIRROR_ONLY)
    capture = models.BooleanField(default=True, help_text="Timetabler records its changes in the outbox.")
    publication = models.BooleanField(default=False, help_text="Timetabler sends the outbox to Kafka.")
    activation_approved = models.BooleanField(default=False, help_text="Publication has been approved.")
    engine_responses = models.BooleanField(default=True, help_text="Timetabler applies engine responses.")
    application = models.BooleanField(default=True, help_text="Resource Booking applies change sets.")
    reverse_delivery = models.BooleanField(default=False, help_text="Bookings may reach Timetabler.")
    token_floor = models.BigIntegerField(
        default=0, help_text="The last seed's token. Every owner has at least it."
    )
    seeded = models.BooleanField(
        default=False, help_text="The side has not been mirror-only since that seed."
    )

    class Meta:
        verbose_name_plural = "flags"
        constraints = [models.UniqueConstraint(fields=["scope", "side"], name="flags_one_per_side")]

    def __str__(self) -> str:
        return f"{self.scope}, {self.get_side_display()}"


class Continuity(Sided):
    """The database in which a side last passed the restore check, or what the check found it to lack."""

    copy = models.CharField(max_length=64, blank=True, help_text="It changes when a dump is loaded.")
    timeline = models.CharField(max_length=8, blank=True)
    server_started_at = models.DateTimeField(null=True)
    key_id = models.CharField(max_length=16, blank=True, help_text="Names the key that signs its event ids.")
    checked_at = models.DateTimeField(null=True)
    kafka_checked_at = models.DateTimeField(null=True, help_text="It has all that it had sent by then.")
    owes_kafka = models.BooleanField(default=False, help_text="Kafka was silent at the last check.")
    compared_sequence = models.BigIntegerField(
        null=True, help_text="The ledger has each reservation that Timetabler committed up to here."
    )
    lapses = models.JSONField(default=list, help_text="While there are any, only a recovery ends the pause.")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["scope", "side"], name="continuity_one_per_side")]


class LostChangeSet(Sided):
    """A record in Kafka that a restore lost, and that this side has given up and now passes over."""

    event_id = models.CharField(max_length=200)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["scope", "side", "event_id"], name="lost_once")]


class Right(models.TextChoices):
    ALL = "all", "Every right, present and future"
    TIMETABLE_READ = "timetable.read", "Read the timetable and its receipts"
    TIMETABLE_WRITE = "timetable.write", "Change the timetable"
    TIMETABLE_DISPLACE = "timetable.displace", "Let a change to the timetable displace bookings"
    ENGINE_REQUEST = "engine.request", "Send requests to the Scheduling Engine"
    OUTBOX_READ = "outbox.read", "Read change sets and snapshots"
    OCCUPANCY_READ = "occupancy.read", "Read resources and their occupancy"
    OCCUPANCY_TITLES = "occupancy.titles", "Read the titles of the classes and bookings in occupancy"
    RESOURCES_WRITE = "resources.write", "Make and rename Resource Booking's own resources"
    BOOKINGS_READ = "bookings.read", "Read bookings"
    BOOKINGS_WRITE = "bookings.write", "Make, change and cancel bookings"
    RESERVATIONS_READ = "reservations.read", "Read reservations"
    RESERVATIONS_WRITE = "reservations.write", "Make, renew and settle reservations"


class ApiKey(models.Model):
    """Only the secret's hash is kept. The secret is 256 random bits, so a fast hash is enough."""

    scope = models.ForeignKey(Scope, on_delete=models.PROTECT, related_name="+")
    name = models.CharField(max_length=100)
    secret_hash = models.CharField(max_length=64, unique=True)
    rights = ArrayField(models.CharField(max_length=32))
    created_at = models.DateTimeField(db_default=Now())
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "API key"
        constraints = [
            models.UniqueConstraint(
                fields=["scope", "name"], condition=Q(revoked_at=None), name="apikey_one_live_per_name"
            )
        ]

    def __str__(self) -> str:
        return self.name


# The audit entries that a booking's journey is told from. Only these are indexed by their ids.
BOOKING_ACTIONS = Q(action__startswith="booking.") | Q(action__startswith="reservation.")


class AuditEntry(models.Model):
    """Who did what, and why. A trigger refuses updates and deletes."""

    scope = models.ForeignKey(Scope, on_delete=models.PROTECT, related_name="+", null=True, db_index=False)
    side = models.CharField(max_length=16, choices=Side)
    at = models.DateTimeField(default=timezone.now)
    actor = models.TextField()
    action = models.CharField(max_length=64)
    subject = models.TextField(blank=True)
    reason = models.TextField(blank=True)
    correlation_id = models.CharField(max_length=200)
    details = models.JSONField(default=dict)

    class Meta:
        verbose_name_plural = "audit entries"
        indexes = [
            models.Index(fields=["scope", "-at"], name="audit_by_time"),
            models.Index(fields=["subject"], condition=BOOKING_ACTIONS, name="audit_by_booking"),
            models.Index(fields=["correlation_id"], condition=BOOKING_ACTIONS, name="audit_by_correlation"),
        ]

    def __str__(self) -> str:
        return f"{self.action} {self.subject}"


class Alert(models.Model):
    """Something that needs an operator. Its name is a heading in the runbooks."""

    class Severity(models.TextChoices):
        WARNING = "warning"
        HIGH = "high"

    scope = models.ForeignKey(Scope, on_delete=models.PROTECT, related_name="+", null=True)
    side = models.CharField(max_length=16, choices=Side)
    name = models.CharField(max_length=64)
    subject = models.TextField(blank=True)
    severity = models.CharField(max_length=16, choices=Severity)
    details = models.JSONField(default=dict)
    opened_at = models.DateTimeField(default=timezone.now)
    resolved_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["scope", "side", "name", "subject"],
                condition=Q(resolved_at=None),
                nulls_distinct=False,
                name="alert_open_once",
            )
        ]

    def __str__(self) -> str:
        return f"{self.name} {self.subject}".strip()


class HeldRecord(models.Model):
    """A Kafka record that a consumer has kept, as bytes, so that its partition can move on."""

    class State(models.TextChoices):
        PARKED = "parked"  # Waiting for its turn.
        QUARANTINED = "quarantined"  # Waiting for an operator, or for a gap to be filled.
        PROCESSED = "processed"
        DISMISSED = "dismissed"

    OPEN = (State.PARKED, State.QUARANTINED)

    consumer = models.CharField(max_length=32)
    scope = models.ForeignKey(Scope, on_delete=models.PROTECT, related_name="+", null=True, db_index=False)
    topic = models.CharField(max_length=255)
    partition = models.IntegerField()
    offset = models.BigIntegerField()
    key = models.BinaryField()
    payload = models.BinaryField()
    size = models.IntegerField()
    sha256 = models.CharField(max_length=64)
    sequence = models.BigIntegerField(null=True)
    state = models.CharField(max_length=16, choices=State, default=State.PARKED)
    reason = models.CharField(max_length=64, blank=True)
    held_at = models.DateTimeField(default=timezone.now)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            # With the hash in it, a record is not mistaken for an older one when a topic is made anew.
            models.UniqueConstraint(
                fields=["consumer", "topic", "partition", "offset", "sha256"], name="heldrecord_once"
            )
        ]
        indexes = [
            # Closed records stay for good. Sweeps, scrapes and consumers read only this.
            models.Index(
                *("scope", "consumer", "state", F("id").asc(nulls_first=True)),
                condition=Q(state__in=["parked", "quarantined"]),
                name="heldrecord_open",
            )
        ]

    def __str__(self) -> str:
        return f"{self.topic}, partition {self.partition}, offset {self.offset}"
