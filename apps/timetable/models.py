from datetime import datetime, timedelta

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Now
from django.utils import timezone

from apps.core.models import HeldRecord, Scoped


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
    archived = models.BooleanField(default=False, db_default=False)


class Staff(Entity):
    archived = models.BooleanField(default=False)
    aliases = ArrayField(models.CharField(max_length=500), default=list, db_default=[])
    closures = models.JSONField(default=list, db_default=[])

    class Meta(Entity.Meta):
        verbose_name = "staff member"
        verbose_name_plural = "staff"


class Location(Entity):
    capacity = models.IntegerField(null=True)
    exclusive = models.BooleanField(default=True)
    archived = models.BooleanField(default=False)
    building = models.CharField(max_length=200, blank=True, default="", db_default="")
    features = ArrayField(models.CharField(max_length=200), default=list, db_default=[])
    parts = ArrayField(models.CharField(max_length=200), default=list, db_default=[])
    aliases = ArrayField(models.CharField(max_length=500), default=list, db_default=[])
    closures = models.JSONField(default=list, db_default=[])

    class Meta(Entity.Meta):
        verbose_name = "room"
        indexes = [
            models.Index(
                fields=["scope"], condition=~Q(parts=[]) | Q(exclusive=False), name="location_floor_plan"
            )
        ]


class Activity(Entity):
    # No term and no share key are null, as they are in the canonical state.
    term = models.CharField(max_length=200, null=True)  # noqa: DJ001
    share_key = models.CharField(max_length=200, null=True)  # noqa: DJ001
    locations = ArrayField(models.CharField(max_length=200), default=list)
    staff = ArrayField(models.CharField(max_length=200), default=list)
    pattern = models.JSONField(null=True)
    occurrences = models.JSONField(default=list)
    skip = ArrayField(models.DateField(), default=list, db_default=[])
    replaces = models.JSONField(null=True)
    skipped = models.JSONField(default=list, db_default=[])
    source = models.CharField(max_length=200, blank=True, help_text="The import that made it, if any.")

    class Meta(Entity.Meta):
        verbose_name_plural = "activities"
        indexes = [
            GinIndex(fields=["locations"], name="activity_by_location"),
            GinIndex(fields=["staff"], name="activity_by_staff"),
            models.Index(fields=["scope", "term"], name="activity_by_term"),
            models.Index(fields=["scope", "source"], name="activity_by_source"),
            models.Index(
                F("scope"),
                F("replaces__activity"),
                condition=Q(replaces__isnull=False),
                name="activity_by_replaced",
            ),
        ]


class Origin(models.TextChoices):
    API = "api", "API"
    ADMIN = "admin"
    IMPORT = "import"
    ENGINE = "engine"
    BOOKING = "booking"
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
    displaced = ArrayField(models.CharField(max_length=240), default=list, db_default=[])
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


class EngineRequest(Scoped):
    """A problem accepted for the Scheduling Engine. It is sent until the broker acknowledges it."""

    request_id = models.CharField(max_length=200)
    problem_hash = models.CharField(max_length=64)
    delivery_id = models.UUIDField(unique=True, help_text="The same on every attempt to send it.")
    correlation_id = models.CharField(max_length=200)
    actor = models.TextField()
    trace_parent = models.TextField(blank=True)
    payload = models.BinaryField()
    accepted_at = models.DateTimeField(default=timezone.now)
    attempts = models.IntegerField(default=0)
    last_error = models.CharField(max_length=100, blank=True)
    next_attempt_at = models.DateTimeField(db_default=Now())
    sent_at = models.DateTimeField(null=True)
    answer_checked = models.BooleanField(
        db_default=False, help_text="Its time is up, and an alert was opened if it had no answer."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "request_id"], name="enginerequest_once")]
        indexes = [
            models.Index(fields=["scope", "id"], condition=Q(sent_at=None), name="enginerequest_unsent"),
            models.Index(
                fields=["sent_at"], condition=Q(answer_checked=False), name="enginerequest_unchecked"
            ),
        ]

    def __str__(self) -> str:
        return self.request_id


class EngineResponse(Scoped):
    """Ties one Kafka record from the engine to its receipt. Repeats of a response share a receipt."""

    record = models.OneToOneField(HeldRecord, on_delete=models.PROTECT, related_name="engine_response")
    correlation_id = models.CharField(max_length=200, blank=True, help_text="From the record's header.")
    trace_parent = models.TextField(blank=True)
    request_id = models.CharField(max_length=200, blank=True)
    receipt = models.ForeignKey(Receipt, on_delete=models.PROTECT, related_name="+", null=True)

    class Meta:
        indexes = [models.Index(fields=["scope", "request_id"], name="engineresponse_by_request")]


class Owner(Scoped):
    """The last token that an activity took and, if it came from a booking, its mapping.

    It outlives the activity, so that an old command can never bring one back. The aggregate's lock guards it.
    """

    key = models.CharField("activity", max_length=200)
    fencing_token = models.BigIntegerField()
    edited_token = models.BigIntegerField(
        default=0, help_text="The token of the last edit made in Timetabler."
    )
    booking_version = models.BigIntegerField(
        null=True, help_text="The booking's version in its last command."
    )

    class Meta:
        verbose_name = "mapping"
        constraints = [models.UniqueConstraint(fields=["scope", "key"], name="owner_once")]

    def __str__(self) -> str:
        return self.key


class ReservationReceipt(Scoped):
    """What became of a reservation. Whichever of commit, rejection and void inserts it first has decided."""

    reservation_id = models.CharField(max_length=200)
    outcome = models.CharField(max_length=16)
    reason = models.CharField(max_length=64, blank=True)
    source_sequence = models.BigIntegerField(null=True)
    correlation_id = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["reservation_id", "scope"], name="reservation_receipt_once")
        ]

    def __str__(self) -> str:
        return self.reservation_id


class ImportAlert(models.TextChoices):
    """Each has a source's name as its subject."""

    REFUSED = "import_refused"
    SKIPPED = "import_rows_skipped"
    OVERDUE = "import_overdue"


class ImportSource(Scoped):
    """A timetable that is imported again and again. Its activities, uploads and runs hold its name."""

    LEAST_GRACE = timedelta(minutes=15)

    name = models.CharField(max_length=200)
    options = models.BinaryField(default=b"")
    file_kind = models.CharField(max_length=16, blank=True, help_text="Of the last file that was applied.")
    applied_at = models.DateTimeField(null=True)
    skipped = models.JSONField(default=list, help_text="The rows that the last applied run skipped.")
    expected_hours = models.IntegerField(default=0, help_text="Between two runs, or 0 if none is expected.")
    expected_since = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = "source"
        constraints = [models.UniqueConstraint(fields=["scope", "name"], name="importsource_once")]

    def __str__(self) -> str:
        return self.name

    @property
    def expected_at(self) -> datetime | None:
        since = max(self.expected_since, self.applied_at or self.expected_since)
        return since + timedelta(hours=self.expected_hours) if self.expected_hours else None

    @property
    def is_overdue(self) -> bool:
        """A tenth more is allowed, which covers a slow export and the night on which the clocks go back."""
        grace = max(timedelta(hours=self.expected_hours) / 10, self.LEAST_GRACE)
        return bool(self.expected_at and timezone.now() > self.expected_at + grace)


class ImportRun(Scoped):
    """One try at importing a file into a source, which need not exist yet."""

    class Origin(models.TextChoices):
        COMMAND = "command", "The command line"
        CONSOLE = "console", "The console"
        API = "api", "The API"

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        APPLIED = "applied"
        CHECKED = "checked"  # A dry run that has its report.
        REFUSED = "refused"
        FAILED = "failed"

    source = models.CharField(max_length=100)
    filename = models.CharField("file", max_length=255, blank=True)
    origin = models.CharField("started from", max_length=16, choices=Origin)
    actor = models.TextField("started by")
    dry_run = models.BooleanField(default=False)
    state = models.CharField(max_length=16, choices=State, default=State.QUEUED)
    attempts = models.IntegerField(default=0)
    options = models.JSONField(default=dict, help_text="Those that it used, as text.")
    remembered = models.JSONField(default=list, help_text="Those of them that came from the source.")
    preview = models.JSONField(null=True)
    report = models.JSONField(null=True)
    problem = models.JSONField(null=True)
    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["scope", "source", "id"], name="importrun_by_source"),
            models.Index(fields=["scope"], condition=Q(ended_at=None), name="importrun_open"),
        ]

    def __str__(self) -> str:
        return f"Run {self.pk} of {self.source}"

    @property
    def is_held_up(self) -> bool:
        """It has met a pause or an outage, which is its `problem`, and will be tried again."""
        return self.state == self.State.QUEUED and bool(self.problem)


class ImportedRow(Scoped):
    """The row that a class last took from its source. It outlives a class that is deleted here."""

    source = models.CharField(max_length=100)
    key = models.CharField("activity", max_length=200)
    state = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "source", "key"], name="importedrow_once")]

    def __str__(self) -> str:
        return self.key


class Upload(Scoped):
    """A file that was sent to the console or the API, and what it would do. Applying it drops the file."""

    class Job(models.TextChoices):
        READ = "read"
        APPLY = "apply"
        RUN = "run"  # Both at once, with nobody to read a preview.

    class Kind(models.TextChoices):
        TIMETABLE = "timetable"
        ROOMS = "rooms", "Room list"

    kind = models.CharField(max_length=16, choices=Kind, default=Kind.TIMETABLE, db_default=Kind.TIMETABLE)
    source = models.CharField(max_length=100)
    source_named = models.BooleanField(
        default=True, db_default=True, help_text="If not, it is the file's name."
    )
    run = models.OneToOneField(ImportRun, on_delete=models.PROTECT, null=True, related_name="upload")
    filename = models.CharField("file", max_length=255)
    content = models.BinaryField()
    options = models.BinaryField()
    no_new_rooms = models.BooleanField(default=False, db_default=False)
    preview = models.JSONField()
    is_big = models.BooleanField(default=False, db_default=False, help_text="A worker reads and applies it.")
    job = models.CharField(max_length=8, choices=Job, blank=True, default="", db_default="")
    approval = models.JSONField(null=True, help_text="Who had a worker apply it, and what they allowed.")
    progress = models.TextField(
        blank=True, default="", db_default="", help_text="Empty until the job begins."
    )
    progressed_at = models.DateTimeField(null=True, default=timezone.now)
    failure = models.JSONField(null=True)
    uploaded_by = models.TextField()
    uploaded_at = models.DateTimeField(default=timezone.now)
    applied_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "import"
        indexes = [models.Index(fields=["scope", "id"], name="upload_by_scope")]

    def __str__(self) -> str:
        return self.filename

    @property
    def is_read(self) -> bool:
        return bool(self.preview["fingerprint"])
