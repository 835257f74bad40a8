from datetime import date
from functools import cached_property

import msgspec
from django.db import models
from django.db.models import Q
from django.utils import timezone
from msgspec import Struct

from apps.booking.slots import Margins, Slot
from apps.core.models import Scoped


class DateChange(Struct, omit_defaults=True):
    """What one date held, and what it was left with. `taker` is the name of the class that displaced it."""

    day: date
    before: Slot
    after: Slot | None
    taken_by: str = ""
    taker: str = ""
    margins: Margins = Margins()


class Described(Struct, omit_defaults=True):
    """A room or person as it was at the time, since it may be deleted."""

    name: str
    capacity: int | None = None
    building: str = ""
    features: list[str] = []


class Notice(Scoped):
    """It commits with the change that it reports. It reaches the organiser only through the booking."""

    class Kind(models.TextChoices):
        DISPLACED = "displaced", "Displaced by teaching"
        ROOM_LOST = "room_lost", "Lost its room"
        CANCELLED = "cancelled", "Cancelled in Timetabler"
        MOVED = "moved", "Changed in Timetabler"

    booking = models.ForeignKey(
        "booking.Booking", on_delete=models.PROTECT, related_name="notices", db_index=False
    )
    version = models.IntegerField(help_text="The version of the booking that the change used up.")
    kind = models.CharField("what happened", max_length=16, choices=Kind)
    dates = models.JSONField()
    resources = models.JSONField()
    created_at = models.DateTimeField("happened at", default=timezone.now)
    told_at = models.DateTimeField("marked as told at", null=True)
    told_by = models.TextField("marked as told by", blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["booking", "version", "kind"], name="notice_once")]
        indexes = [models.Index(fields=["scope"], condition=Q(told_at=None), name="notice_untold")]

    def __str__(self) -> str:
        return f"{self.changes[0].before.title}: {self.get_kind_display()}"

    @cached_property
    def changes(self) -> list[DateChange]:
        return msgspec.convert(self.dates, list[DateChange])

    @cached_property
    def described(self) -> dict[str, Described]:
        return msgspec.convert(self.resources, dict[str, Described])
