import uuid
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec
from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from msgspec import Struct

from apps.booking.slots import Margins, Slot
from apps.core.audit import Operator
from apps.core.models import Scoped
from timetabler_bridge.closures import ClosedTime

if TYPE_CHECKING:
    from apps.booking.approvals.models import ApprovalRequest
    from apps.booking.models import Booking, Organiser


class Asker(models.TextChoices):
    """Who wanted a change."""

    OFFICE = "office", "The booking office, or a system with an API key"
    ORGANISER = "organiser", "The organiser"
    APPROVER = "approver", "The organiser, with approval"
    IMPORT = "import", "An import of bookings"
    TIMETABLER = "timetabler", "Timetabler"


class Importer(Operator):
    """Whoever imports bookings. Their organisers have them already, and are sent no mail."""


class Approver(Operator):
    """Whoever approves a request. The change is the one that its organiser asked for."""


class DateChange(Struct, omit_defaults=True):
    """What one date held, and what it was left with. `taker` is the name of the class that displaced it."""

    day: date
    before: Slot | None
    after: Slot | None
    taken_by: str = ""
    taker: str = ""
    margins: Margins = Margins()  # Of `before`.
    new_margins: Margins = Margins()  # Of `after` and `asked`.
    asked: Slot | None = None  # What a request wanted for it, and has not got.
    identity: str = ""  # What it is known by in a calendar.
    closures: list[ClosedTime] = []

    @property
    def slot(self) -> Slot:
        slot = self.asked or self.before or self.after
        assert slot, "A date that holds nothing and asks for nothing is in no notice."
        return slot

    @property
    def old_event(self) -> Slot | None:
        return self.before and self.margins.event_in(self.before)

    @property
    def new_event(self) -> Slot | None:
        return self.after and self.new_margins.event_in(self.after)

    @property
    def event(self) -> Slot:
        """Give `slot` with the event's own time, in place of the time that is claimed."""
        margins = self.margins if self.slot is self.before else self.new_margins
        return margins.event_in(self.slot)


class Described(Struct, omit_defaults=True):
    """A room or person as it was at the time, since it may be deleted."""

    name: str
    capacity: int | None = None
    building: str = ""
    features: list[str] = []


class Notice(Scoped):
    """It commits with the change that it reports. It reaches the organiser through a booking or request."""

    class Kind(models.TextChoices):
        CONFIRMED = "confirmed", "Confirmed"
        MOVED = "moved", "Changed"
        CANCELLED = "cancelled", "Cancelled"
        HANDED_OVER = "handed_over", "Given to this organiser"
        TAKEN_AWAY = "taken_away", "Taken from this organiser"
        DISPLACED = "displaced", "Displaced by teaching"
        ROOM_LOST = "room_lost", "Lost its room"
        CLOSED = "closed", "Caught in a closure"
        REJECTED = "rejected", "Rejected by the timetable"
        DECLINED = "declined", "Declined by an approver"
        EXPIRED = "expired", "Not approved in time"
        REQUESTED = "requested", "Awaits approval"

    SETBACKS = (Kind.DISPLACED, Kind.ROOM_LOST, Kind.CLOSED, Kind.REJECTED, Kind.DECLINED, Kind.EXPIRED)
    UNMET = (Kind.REJECTED, Kind.DECLINED, Kind.EXPIRED, Kind.REQUESTED)  # Their dates were only asked for.

    booking = models.ForeignKey(
        "booking.Booking", on_delete=models.PROTECT, related_name="notices", null=True
    )
    approval = models.ForeignKey("booking.ApprovalRequest", models.PROTECT, "notices", null=True)
    earlier_organiser = models.ForeignKey("booking.Organiser", models.SET_NULL, "+", null=True)
    version = models.IntegerField(help_text="The version of the booking that it is about.")
    sequence = models.IntegerField(db_default=0, help_text="The revision of its dates' calendar events.")
    kind = models.CharField("what happened", max_length=16, choices=Kind)
    asker = models.CharField("asked for by", max_length=16, choices=Asker, db_default=Asker.TIMETABLER)
    reason = models.CharField(max_length=64, blank=True, db_default="", help_text="Why it was rejected.")
    dates = models.JSONField()
    resources = models.JSONField()
    leaves_nothing = models.BooleanField(db_default=False, help_text="The booking then held no date.")
    for_organiser = models.BooleanField(db_default=True, help_text="Otherwise it is for others alone.")
    is_bad_news = models.BooleanField(db_default=True, help_text="If no mail says it, somebody must.")
    created_at = models.DateTimeField("happened at", default=timezone.now)
    told_at = models.DateTimeField("told at", null=True)
    told_by = models.TextField("told by", blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["scope"], condition=Q(told_at=None, is_bad_news=True), name="notice_to_tell")
        ]

    def __str__(self) -> str:
        return f"{self.title}: {self.get_kind_display()}"

    @property
    def title(self) -> str:
        """Give the one that the change brought, if it brought one."""
        newest_first = (getattr(each, name) for name in ("asked", "after", "before") for each in self.changes)
        return next((slot.title for slot in newest_first if slot), None) or self._subject.title

    @property
    def organiser(self) -> "Organiser | None":
        return self.earlier_organiser if self.kind == self.Kind.TAKEN_AWAY else self._subject.organiser

    @property
    def booking_key(self) -> str:
        return self._subject.key

    @property
    def _subject(self) -> "ApprovalRequest | Booking":
        subject = self.approval or self.booking
        assert subject
        return subject

    @cached_property
    def changes(self) -> list[DateChange]:
        return msgspec.convert(self.dates, list[DateChange])

    @cached_property
    def described(self) -> dict[str, Described]:
        return msgspec.convert(self.resources, dict[str, Described])


class Webhook(Scoped):
    """Another system's address, to which the scope's notices are posted."""

    url = models.CharField("address", max_length=2000)
    sealed_secret = models.BinaryField()
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["scope"], condition=Q(revoked_at=None), name="webhook_live")]

    def __str__(self) -> str:
        """The rest of the address may hold a token."""
        return f"Webhook {self.pk} at {urlsplit(self.url).netloc}"


class Try(Struct):
    at: datetime
    result: str


class Message(Scoped):
    """One notice on its way to a webhook, to an approver or else to the organiser. It holds no address."""

    class State(models.TextChoices):
        WAITING = "waiting"
        DELIVERED = "delivered"
        FAILED = "failed"
        KEPT = "kept"  # There was nowhere to send it.

    notice = models.ForeignKey(Notice, on_delete=models.PROTECT, related_name="messages")
    webhook = models.ForeignKey(Webhook, on_delete=models.PROTECT, related_name="messages", null=True)
    # The released code deletes users, and knows nothing of this table.
    approver = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.DO_NOTHING, "+", null=True, db_constraint=False, db_index=False
    )
    key = models.UUIDField("message id", default=uuid.uuid4, help_text="It is the same on every try.")
    line = models.TextField(help_text="Messages for one booking and one receiver share it, and go in order.")
    state = models.CharField(max_length=16, choices=State, default=State.WAITING)
    due_at = models.DateTimeField(default=timezone.now)
    lease = models.UUIDField(null=True, help_text="Names the try that is under way, which ends by due_at.")
    failures = models.IntegerField(default=0, help_text="Since it was last asked for.")
    tried_at = models.DateTimeField(null=True)
    result = models.TextField("last result", blank=True)
    log = models.JSONField(default=list)

    class Meta:
        indexes = [
            models.Index(fields=["webhook", "due_at"], condition=Q(state="waiting"), name="message_due"),
            models.Index(fields=["line", "id"], condition=Q(state="waiting"), name="message_in_line"),
            models.Index(fields=["scope"], condition=Q(state="failed"), name="message_failed"),
        ]

    def __str__(self) -> str:
        return f"{self.notice} ({self.receiver})"

    @property
    def receiver(self) -> str:
        return str(self.webhook or f"Mail to {'an approver' if self.approver_id else 'the organiser'}")

    @property
    def tries(self) -> list[Try]:
        return msgspec.convert(self.log, list[Try])
