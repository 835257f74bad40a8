from django.contrib.postgres.constraints import ExclusionConstraint
from django.contrib.postgres.fields import DateTimeRangeField, RangeOperators
from django.db import models

from apps.core.models import Scoped


class Claimable(Scoped):
    """A resource as the ledger knows it. Whoever would claim it locks this row first."""

    key = models.CharField(max_length=220)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "key"], name="claimable_once")]


class Claim(Scoped):
    """An owner's confirmed right to a resource for a time."""

    resource = models.ForeignKey(Claimable, on_delete=models.PROTECT, related_name="+", db_index=False)
    owner = models.CharField(max_length=240)
    holder = models.CharField(
        max_length=240, help_text="The share key if there is one, and otherwise the owner."
    )
    during = DateTimeRangeField()

    class Meta:
        constraints = [
            ExclusionConstraint(
                name="claims_never_overlap",
                expressions=[
                    ("resource", RangeOperators.EQUAL),
                    ("during", RangeOperators.OVERLAPS),
                    ("holder", RangeOperators.NOT_EQUAL),
                ],
            )
        ]
        indexes = [models.Index(fields=["scope", "owner"], name="claim_by_owner")]
