from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Now, Upper
from django.utils import timezone

from apps.booking.approvals.models import ApprovalRequest as ApprovalRequest
from apps.booking.notices.models import Asker
from apps.booking.notices.models import Notice as Notice
from apps.booking.rules.models import RoomGroup as RoomGroup
from apps.core.models import Scoped
from apps.ledger.models import Reservation
from apps.outbox.models import ChangeSet
from timetabler_bridge.references import LocalRef


class Mirror(Scoped):
    """A copy of one of Timetabler's aggregates. A deleted one has no state, and keeps its version."""

    aggregate_type = models.CharField(max_length=32)
    aggregate_id = models.CharField(max_length=200)
    version = models.BigIntegerField()
    sequence = models.BigIntegerField()
    state = models.JSONField(null=True)
    changed_at = models.DateTimeField(db_default=Now())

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
    building = models.CharField(max_length=200, blank=True, default="", db_default="")
    features = ArrayField(models.CharField(max_length=200), default=list, db_default=[])
    parts = ArrayField(models.CharField(max_length=200), default=list, db_default=[])
    aliases = ArrayField(models.CharField(max_length=500), default=list, db_default=[])
    closures = models.JSONField(default=list, db_default=[])
    changed_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "key"], name="resource_once")]
        indexes = [
            models.Index(
                fields=["scope"], condition=~Q(parts=[]) | Q(exclusive=False), name="resource_floor_plan"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def source(self) -> str:
        return "booking" if LocalRef.matches(self.key) else "timetabler"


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
            models.Index(fields=["owner"], condition=Q(status="pending"), name="allocation_pending"),
        ]


class Opening(Scoped):
    """Timetabler's resources that may be booked: one by its key, `location:*`, `staff:*`, or `*` for all."""

    pattern = models.CharField(max_length=220)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "pattern"], name="opening_once")]

    def __str__(self) -> str:
        return self.pattern


class Status(models.TextChoices):
    PENDING = "pending"
    CONFIRMED = "confirmed"
    CANCELLED = "cancelled"
    REJECTED = "rejected"  # It has never held anything.


class Booking(Scoped):
    """A single booking or a series. All but its version is derived from its requests and occurrences."""

    key = models.CharField("id", max_length=200)
    version = models.IntegerField(default=0)
    shared = models.BooleanField(default=False, help_text="It uses Timetabler's resources, for life.")
    status = models.CharField(max_length=16, choices=Status)
    title = models.CharField(max_length=500)
    resources = ArrayField(models.CharField(max_length=220), default=list)
    start = models.DateTimeField(null=True)
    end = models.DateTimeField(null=True)
    rrule = models.CharField(max_length=200, blank=True)
    organiser = models.ForeignKey("Organiser", on_delete=models.SET_NULL, null=True, related_name="bookings")
    # Whenever the row is written, a trigger sets the first and clears the second. See `change_order`.
    changed_at = models.DateTimeField(db_default=Now())
    change_number = models.BigIntegerField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "key"], name="booking_once")]
        indexes = [models.Index(fields=["scope", "change_number"], name="booking_by_change")]

    def __str__(self) -> str:
        return self.title


class Numbering(Scoped):
    """One giving out of change numbers. A cursor quotes its random mark, which a restore would lose."""

    last_number = models.BigIntegerField()
    mark = models.CharField(max_length=16, unique=True)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["scope", "last_number"], name="numbering_once")]


class Organiser(Scoped):
    """Who a booking is for. The name and address are kept nowhere else, so that one deletion erases them."""

    name = models.CharField(max_length=200, blank=True)
    email = models.CharField("e-mail address", max_length=254, blank=True)
    # No constraint, so that a release which knows nothing of this table can still delete a user.
    account = models.ForeignKey(
        User, models.DO_NOTHING, null=True, related_name="+", db_index=False, db_constraint=False
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["scope", "email", "name"], condition=Q(account=None), name="organiser_named_once"
            ),
            models.UniqueConstraint(fields=["account", "scope"], name="organiser_account_once"),
        ]
        indexes = [models.Index(Upper("email"), name="organiser_by_address")]

    def __str__(self) -> str:
        return self.name or self.email


class Occurrence(models.Model):
    """One date of a booking, as acknowledged. On Timetabler's resources, only its change sets move it."""

    booking = models.ForeignKey(Booking, on_delete=models.PROTECT, related_name="occurrences", db_index=False)
    day = models.DateField(help_text="The local date that the rule gives it.")
    status = models.CharField(max_length=16, choices=Status, default=Status.REJECTED)
    title = models.CharField(max_length=500, default="")
    resources = ArrayField(models.CharField(max_length=220), default=list)
    start = models.DateTimeField(null=True)
    end = models.DateTimeField(null=True)
    share_key = models.CharField(max_length=200, blank=True)
    fencing_token = models.BigIntegerField(default=0)
    reason = models.CharField(max_length=64, blank=True, db_default="", help_text="Why it was cancelled.")
    taken_by = models.CharField(max_length=240, blank=True, db_default="", help_text="What displaced it.")
    setup_minutes = models.IntegerField(db_default=0, help_text="Copied from its series, for the grids.")
    clear_minutes = models.IntegerField(db_default=0, help_text="Copied from its series, for the grids.")

    class Meta:
        ordering = ["day"]
        constraints = [models.UniqueConstraint(fields=["booking", "day"], name="occurrence_once_a_day")]


class BookingRequest(models.Model):
    """An accepted request, or an edit made in Timetabler. Each uses up one version of its booking."""

    class Outcome(models.TextChoices):
        PENDING = "pending"
        APPLIED = "applied"
        REJECTED = "rejected"
        VOIDED = "voided"

    TIMETABLER_EDIT = "timetabler_edit"
    MERGE = "room_merge"  # One of its resources was merged into another.

    booking = models.ForeignKey(Booking, on_delete=models.PROTECT, related_name="requests", db_index=False)
    version = models.IntegerField()
    action = models.CharField(max_length=16)
    request_hash = models.CharField(max_length=64)
    series = models.JSONField(null=True, help_text="The booking's definition, if this request replaces it.")
    wanted = models.JSONField(default=dict, help_text="A slot, or null, for each date that it changes.")
    by_date = models.BooleanField(default=False, help_text="It decides which dates stay cancelled.")
    stays_cancelled = ArrayField(
        models.DateField(), db_default=[], help_text="New dates that take over an old one's cancellation."
    )
    asker = models.CharField(max_length=16, choices=Asker, db_default=Asker.OFFICE)
    names_organiser = models.BooleanField(db_default=False)
    organiser = models.ForeignKey(
        Organiser, on_delete=models.SET_NULL, null=True, related_name="+", db_index=False
    )
    outcome = models.CharField(max_length=16, choices=Outcome)
    reason = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["booking", "version"], name="bookingrequest_version_once")
        ]
        indexes = [
            models.Index(
                fields=["booking", "version"], condition=Q(outcome="pending"), name="request_pending"
            ),
            models.Index(
                fields=["booking", "version"], condition=Q(series__isnull=False), name="request_defining"
            ),
            models.Index(fields=["booking"], condition=Q(by_date=True), name="request_by_date"),
            models.Index(
                fields=["organiser"], condition=Q(organiser__isnull=False), name="request_organiser"
            ),
        ]


class Feed(Scoped):
    """A secret link to one resource's calendar."""

    resource = models.CharField(max_length=220)
    name = models.CharField("given to", max_length=100)
    secret_hash = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "calendar feed"
        constraints = [
            models.UniqueConstraint(
                fields=["scope", "resource", "name"], condition=Q(revoked_at=None), name="feed_name_once"
            )
        ]

    def __str__(self) -> str:
        return self.name


class PersonalCalendar(models.Model):
    """A secret link to the calendar of one person's own bookings."""

    account = models.OneToOneField(User, models.DO_NOTHING, related_name="+", db_constraint=False)
    secret_hash = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()


class Workflow(Scoped):
    """One booking request's trip to Timetabler and back. It is known by its reservation's id.

    Its stage is read from the rows that it ties together, so there is no second state to fall out of step.
    """

    request = models.OneToOneField(BookingRequest, on_delete=models.PROTECT, related_name="workflow")
    reservation = models.OneToOneField(Reservation, on_delete=models.PROTECT, related_name="workflow")
    command = models.OneToOneField(ChangeSet, on_delete=models.PROTECT, related_name="+")
    closed_at = models.DateTimeField(null=True)

    class Meta:
        app_label = "adapter"  # A booking opens it and the adapter closes it. Its table is the adapter's.
        indexes = [models.Index(fields=["scope"], condition=Q(closed_at=None), name="workflow_open")]

    def __str__(self) -> str:
        return self.reservation.key
