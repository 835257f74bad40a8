import secrets

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.booking.models import Organiser
from apps.booking.notices.models import Importer
from apps.core.audit import Operator
from apps.core.models import Scoped


def new_booking_key() -> str:
    return f"import-{secrets.token_hex(8)}"


class ImportedBooking(Scoped):
    """A booking that an import accepted. It is kept for good, so that no later import brings it in again."""

    class State(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent", "Being placed"  # Its rooms are held, and Timetabler has yet to answer.
        PLACED = "placed"
        NOT_PLACED = "not_placed", "Not placed"
        WITHDRAWN = "withdrawn"

    key = models.CharField(max_length=200, default=new_booking_key, help_text="The id of its booking.")
    version = models.IntegerField(default=0, help_text="The booking's version when it had been placed.")
    state = models.CharField(max_length=16, choices=State, default=State.WAITING)
    cause = models.TextField(blank=True, help_text="Why it was not placed.")
    shared = models.BooleanField(help_text="It uses Timetabler's resources.")
    title = models.CharField(max_length=500)
    organiser = models.ForeignKey(Organiser, on_delete=models.SET_NULL, null=True, related_name="+")
    id_digest = models.CharField(max_length=64, blank=True, help_text="Of its id in the file, if it had one.")
    filename = models.TextField()
    row = models.TextField()
    imported_by = models.TextField()
    reason = models.TextField()
    imported_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "key"], name="imported_booking_once")]
        indexes = [
            models.Index(
                fields=["state", "scope"],
                condition=Q(state__in=["waiting", "sent", "not_placed"]),
                name="imported_booking_open",
            )
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def by(self) -> Operator:
        return Importer(self.imported_by, self.reason)


class ImportedDate(models.Model):
    """One date of an imported booking, as its file had it."""

    booking = models.ForeignKey(ImportedBooking, on_delete=models.CASCADE, related_name="dates")
    day = models.DateField(help_text="The local date that its series gives it.")
    title = models.CharField(max_length=500)
    resources = ArrayField(models.CharField(max_length=220))
    start = models.DateTimeField()
    end = models.DateTimeField()

    class Meta:
        default_permissions = ()
        ordering = ["day"]

    def __str__(self) -> str:
        return self.title


class BookingUpload(Scoped):
    """A file of bookings with its report. The file names people, so it is kept only until it is used."""

    class State(models.TextChoices):
        READING = "reading"
        PREVIEWED = "previewed"
        APPLYING = "applying"
        APPLIED = "applied"
        FAILED = "failed"
        DISCARDED = "discarded"

    state = models.CharField(max_length=16, choices=State)
    filename = models.TextField("file")
    content = models.BinaryField()
    options = models.BinaryField()
    since = models.DateField(null=True)
    report = models.JSONField(null=True, help_text="The preview and, once it is applied, what was done.")
    failure = models.TextField(blank=True)
    progress = models.TextField(blank=True)
    progressed_at = models.DateTimeField(default=timezone.now)
    uploaded_by = models.TextField()
    uploaded_at = models.DateTimeField(default=timezone.now)
    applied_by = models.TextField(blank=True)
    reason = models.TextField(blank=True)

    class Meta:
        verbose_name = "booking import"
        indexes = [models.Index(fields=["scope", "id"], name="booking_upload_in_order")]

    def __str__(self) -> str:
        return self.filename
