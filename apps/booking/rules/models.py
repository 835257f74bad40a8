from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from apps.core.models import Scoped


class RoomGroup(Scoped):
    """Some rooms, and the rules for booking them by self-service. A limit that is null is not set here."""

    name = models.CharField(max_length=100)
    rooms = ArrayField(models.CharField(max_length=220), default=list)
    buildings = ArrayField(models.CharField(max_length=200), default=list)
    hours = models.JSONField(null=True, help_text="For each open weekday, two counts of minutes from 00:00.")
    notice_hours = models.PositiveIntegerField(null=True)
    horizon_days = models.PositiveIntegerField(null=True)
    longest_minutes = models.PositiveIntegerField(null=True)
    later_dates_from = models.DateField(null=True)
    later_dates_open_on = models.DateField(null=True)
    needs_approval = models.BooleanField(default=False)
    # No constraint, so that a release which knows nothing of this table can still delete a user.
    approvers = models.ManyToManyField(User, related_name="+", db_constraint=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["scope", "name"], name="roomgroup_once"),
            models.CheckConstraint(
                condition=Q(later_dates_from=None, later_dates_open_on=None)
                | Q(later_dates_from__isnull=False, later_dates_open_on__isnull=False),
                name="roomgroup_opening_is_whole",
            ),
        ]

    def __str__(self) -> str:
        return self.name
