from datetime import date
from functools import cached_property

import msgspec
from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone
from msgspec import Struct

from apps.booking.slots import Margins, Slot
from apps.core.models import Scoped


class RequestedDate(Struct, omit_defaults=True):
    """What one date held when its organiser asked, and what it is to hold. `after` is null to give it up."""

    day: date
    before: Slot | None
    after: Slot | None
    margins: Margins = Margins()
    was: date | None = None  # The old date that it stands for, whose slot is `before`.


class ApprovalRequest(Scoped):
    """A booking or a change that awaits approval. It holds nothing, and names nobody but by their row."""

    class State(models.TextChoices):
        AWAITING = "awaiting", "Awaiting approval"
        APPROVED = "approved", "Approved"
        DECLINED = "declined", "Declined"
        WITHDRAWN = "withdrawn", "Withdrawn"
        REPLACED = "replaced", "Replaced by a later change"
        EXPIRED = "expired", "Not decided in time"

    organiser = models.ForeignKey("booking.Organiser", models.SET_NULL, null=True, related_name="+")
    key = models.CharField(max_length=200, help_text="The id that its booking has, or will have.")
    booking = models.ForeignKey(
        "booking.Booking", models.PROTECT, null=True, related_name="approval_requests"
    )
    is_change = models.BooleanField(help_text="Its booking was there before it.")
    kind = models.CharField(max_length=16, help_text="Which kind of body it has.")
    body = models.JSONField()
    day = models.DateField(null=True, help_text="The one date that it changes.")
    dates = models.JSONField()
    title = models.CharField(max_length=500)
    rooms = ArrayField(models.CharField(max_length=220))
    start = models.DateTimeField(help_text="When the first time that it asks for begins.")
    end = models.DateTimeField(help_text="When the last ends.")
    expires_at = models.DateTimeField(help_text="When the last time that it does not hold yet begins.")
    awaits = ArrayField(models.BigIntegerField(), help_text="The room groups that have yet to approve.")
    state = models.CharField(max_length=16, choices=State, default=State.AWAITING)
    reason = models.CharField("reason for declining", max_length=500, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    decided_at = models.DateTimeField(null=True)
    # No constraint, so that a release which knows nothing of this table can still delete a user.
    decided_by = models.ForeignKey(
        User, models.DO_NOTHING, null=True, related_name="+", db_index=False, db_constraint=False
    )

    class Meta:
        verbose_name = "request for approval"
        verbose_name_plural = "requests for approval"
        indexes = [
            models.Index(fields=["scope", "start"], condition=Q(state="awaiting"), name="approval_awaiting")
        ]

    def __str__(self) -> str:
        return self.title

    @cached_property
    def requested(self) -> list[RequestedDate]:
        return msgspec.convert(self.dates, list[RequestedDate])

    @property
    def slots(self) -> list[Slot]:
        """Give the times that it asks for, with their set-up and clear-down."""
        return [each.after for each in self.requested if each.after]

    @property
    def events(self) -> list[Slot]:
        """Give the same, with the event's own time."""
        return [each.margins.event_in(each.after) for each in self.requested if each.after]

    @property
    def decider(self) -> User | None:
        return User.objects.filter(pk=self.decided_by_id).first() if self.decided_by_id else None

    @property
    def is_awaiting(self) -> bool:
        return self.state == self.State.AWAITING

    @property
    def skips_clashes(self) -> bool:
        return bool(self.body.get("on_clash") == "skip")
